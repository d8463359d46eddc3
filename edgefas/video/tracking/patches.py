"""Cuts the small grey pictures of a face that the checks between frames compare."""

from dataclasses import replace
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.gpu.arrays import DeviceView
from edgefas.pipeline.frames import Frame
from edgefas.video.planar import PlanarFrame

Box = tuple[float, float, float, float]
Patch = NDArray[np.float32]


def _channel(frame: Frame) -> int:
    return int(frame.pixels.shape[2] > 1)  # Green stands in for brightness.


def brightness(frame: Frame) -> NDArray[np.uint8] | None:
    """Return a frame's (H, W) brightness without a copy, or None for a frame on a GPU."""
    if isinstance(frame, PlanarFrame):
        return frame.luma
    if isinstance(frame.pixels, DeviceView):
        return None
    return frame.pixels[: frame.size[1], :, _channel(frame)]


def face_patch(frame: Frame, box: Box, side: int, is_rough: bool = False) -> Patch:
    """Return a box's brightness as a small square. From a GPU, only the box is fetched.

    Args:
        frame: The whole frame.
        box: The x, y, width and height of the part to take.
        side: The square's side, in pixels.
        is_rough: Whether to average only some of the pixels, which is several times faster.
    """
    (x, y, w, h), (width, height) = box, frame.size
    left, top = min(max(int(x), 0), width - 1), min(max(int(y), 0), height - 1)
    right, bottom = min(max(int(x + w), left + 1), width), min(max(int(y + h), top + 1), height)
    if (plane := brightness(frame)) is None:
        pixels = cast(DeviceView, frame.pixels)
        down, across, _ = pixels.strides
        start = pixels.address + top * down + left * across + _channel(frame)
        shape = bottom - top, right - left
        part = replace(pixels, address=start, shape=shape, strides=(down, across)).to_host()
    else:
        part = plane[top:bottom, left:right]
    step = max(min(part.shape) // (2 * side), 1) if is_rough else 1
    small = cv2.resize(part[::step, ::step], (side, side), interpolation=cv2.INTER_AREA)
    return small.astype(np.float32)
