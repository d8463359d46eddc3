"""Tells whether anything in an empty scene has moved, so that the locator can rest."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.pipeline.frames import Frame
from edgefas.video.tracking.patches import brightness

_SAMPLES = 4
"""A cell is the mean of this many pixels along each side, which quarters the sensor's noise."""
_CELLS_PER_FACE = 2
_MIN_CHANGE, _MAX_CHANGE, _NOISE_FACTOR = 4, 20, 8
"""A cell has moved if it changed by this many times the mean change, within these luma levels."""


class MotionCheck:
    """Compares a camera's frames with the last one that moved, as grids of coarse cells."""

    def __init__(self) -> None:
        self._reference: NDArray[np.uint8] | None = None

    def has_moved(self, frame: Frame, min_face_size: float) -> bool:
        """Return whether a face may have come. For a frame on a GPU, the answer is always yes.

        Args:
            frame: The next frame.
            min_face_size: The smallest face to notice, in pixels.
        """
        if (plane := brightness(frame)) is None:
            return True
        step = max(int(min_face_size / (_CELLS_PER_FACE * _SAMPLES)), 1)
        columns, rows = (side // (step * _SAMPLES) for side in frame.size)
        if not (columns and rows):
            return True
        samples = plane[::step, ::step][: rows * _SAMPLES, : columns * _SAMPLES]
        cells = cv2.resize(samples, (columns, rows), interpolation=cv2.INTER_AREA)
        if self._reference is not None and self._reference.shape == cells.shape:
            change = cv2.absdiff(cells, self._reference)
            limit = min(max(_NOISE_FACTOR * cv2.mean(change)[0], _MIN_CHANGE), _MAX_CHANGE)
            if change.max() <= limit:
                return False
        self._reference = np.asarray(cells, np.uint8)
        return True
