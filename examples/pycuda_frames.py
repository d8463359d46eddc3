"""Judges a frame that pycuda put on the GPU, in place: python examples/pycuda_frames.py PHOTO"""

import sys

import cv2
import pycuda.autoprimaryctx  # noqa: F401 (not autoinit, whose context edgefas could not share)
from pycuda import driver, gpuarray

import edgefas

detector, stream = edgefas.Detector(backend="tensorrt"), driver.Stream()
frame = gpuarray.to_gpu_async(cv2.imread(sys.argv[1]), stream=stream)
for face in detector.predict(frame, stream=stream):  # The GPU waits for the upload first.
    print(face.verdict, face.reason, face.box)
