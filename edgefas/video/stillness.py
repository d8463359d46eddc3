"""Telling a frozen feed from a living face, which no camera shows twice alike."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgefas.frames import Frame
from edgefas.gpu.arrays import DeviceView

_ROWS = (0.35, 0.55, 0.75)  # through the eyes, the nose and the mouth
_LEAST_CHANGE = 0.5  # in levels; a codec stirs a still picture by less, but for key frames
Box = tuple[float, float, float, float]


def _lines(frame: Frame, box: Box) -> NDArray[np.int16]:
    """Only these few pixels of a frame on the GPU are fetched."""
    (x, y, w, h), (width, height), pixels = box, frame.size, frame.pixels
    left = min(max(int(x), 0), width - 1)
    count = min(max(int(w), 1), width - left)
    rows = [min(max(int(y + share * h), 0), height - 1) for share in _ROWS]
    if isinstance(pixels, DeviceView):
        down, across, _ = pixels.strides
        starts = (pixels.address + row * down + left * across for row in rows)
        views = (replace(pixels, address=at, shape=(count,), strides=(across,)) for at in starts)
        return np.array([view.to_host() for view in views], np.int16)
    return pixels[rows, left : left + count, 0].astype(np.int16)


class Stillness:
    """Looks at fixed pixels, since a box that jitters would make a still picture seem to change."""

    def __init__(self) -> None:
        self._last_new: tuple[Box, NDArray[np.int16]] | None = None

    def repeats(self, frame: Frame, box: Box) -> bool:
        if self._last_new:
            place, before = self._last_new
            now = _lines(frame, place)
            if now.shape == before.shape and np.abs(now - before).mean() < _LEAST_CHANGE:
                return True
        self._last_new = box, _lines(frame, box)
        return False
