"""The locator's average precision."""

from pathlib import Path

import numpy as np

from edgefas.boxes import BOX, SCORE, overlaps
from edgefas.data.faces import Locate, readable
from edgefas.data.scenes import scene_boxes, scene_samples
from edgefas.errors import InputError
from edgefas.frames import as_frame

_SHORTEST_FACE = 32


def locator_ap(locate: Locate, folder: Path, split: str) -> float:
    """At IoU 0.5, over valid faces at least 32 px high.

    A detection that matches any other box, or is itself lower than that, is ignored.
    """
    boxes = scene_boxes(folder)
    detections, faces = [], 0
    for sample, image in readable(
        [s for s in scene_samples(folder, split) if s.path in boxes], "Locating"
    ):
        truth = boxes[sample.path]
        counts = (truth[:, 3] >= _SHORTEST_FACE) & (truth[:, 4] == 0)
        faces += counts.sum()
        found, unclaimed = locate(as_frame(image)), counts.copy()
        for face, overlap in zip(found, overlaps(found[:, BOX], truth[:, BOX]), strict=True):
            best = overlap.argmax()
            if overlap[best] >= 0.5 and counts[best]:
                detections.append((face[SCORE], unclaimed[best]))
                unclaimed[best] = False
            elif overlap[best] < 0.5 and face[3] >= _SHORTEST_FACE:
                detections.append((face[SCORE], False))
    if not faces:
        raise InputError(f"{folder / 'boxes.csv'} lists no faces in {split}/.")
    hits = np.array([hit for _, hit in sorted(detections, key=lambda d: -d[0])], bool)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / faces)
