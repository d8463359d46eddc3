"""Verdicts with no edgefas installed: python examples/onnx_kit.py KIT PHOTO...

KIT is the folder that `edgefas export --kit KIT` wrote.
"""

import json
import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it when it is imported.

import cv2
import onnxruntime

session = onnxruntime.InferenceSession(f"{sys.argv[1]}/pipeline.onnx")
kit = json.loads(session.get_modelmeta().custom_metadata_map["kit"])

for path in sys.argv[2:]:
    frame = cv2.imread(path)  # uint8 BGR, of any size
    if frame is None:
        sys.exit(f"Cannot read {path}.")
    # Each output has a row for each face, largest first.
    verdicts, reasons, boxes = session.run(["verdict", "reason", "box"], {"frame": frame})
    for verdict, reason, box in zip(verdicts, reasons, boxes, strict=True):
        print(path, kit["verdicts"][verdict], kit["reasons"][reason], box.round().tolist())
