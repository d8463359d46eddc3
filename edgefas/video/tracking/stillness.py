"""Tells a living face from a frozen feed, by whether the face moves.

How much the pixels change says little: a codec repeats most of a living face at a low bit rate, and
redraws a still picture at every key frame. But a codec does not move what it draws.
"""

import math
from collections import deque

import cv2
import numpy as np

from edgefas.pipeline.frames import Frame
from edgefas.video.tracking.patches import Box as Box
from edgefas.video.tracking.patches import Patch, face_patch

STILL_SECONDS = 1.0
"""A face that has not moved for this long is frozen."""

_SIDE = 32
_MIN_SHIFT, _MIN_EXPLAINED = 0.003, 0.4
"""A shift of this many face sizes is a movement if it explains this share of the change."""
_CLEAR_SHIFT = 0.02
"""A shift this large is a movement whatever else changed."""
_PAIR_SECONDS = 3.5
"""One movement alone may be a cut to a still picture, so another must come this soon before it."""
_REST_SECONDS = 0.09
_REFERENCES, _REFERENCE_SECONDS = 4, 0.4
_DOWN, _ACROSS = np.meshgrid(*[np.linspace(-1, 1, _SIDE)] * 2, indexing="ij")


def _patch(frame: Frame, box: Box) -> Patch:
    """Return the box's brightness, small and smoothed."""
    small = face_patch(frame, box, _SIDE)
    return np.asarray(cv2.GaussianBlur(small, (0, 0), 1), np.float32)


def _has_moved(before: Patch, after: Patch) -> bool:
    """Fit an affine motion and a change of exposure to the difference, as Lucas and Kanade do."""
    mean, change = (before + after) / 2, (after - before).ravel()
    dy, dx = np.gradient(mean)
    motions = dx, dy, dx * _ACROSS, dx * _DOWN, dy * _ACROSS, dy * _DOWN
    terms = np.stack([*motions, mean - mean.mean(), np.ones_like(mean)]).reshape(8, -1)
    fit = np.linalg.solve(terms @ terms.T + 1e-3 * np.eye(8), terms @ change)
    # The shift is the root mean square of the motion over the patch, in face sizes.
    shift = math.sqrt(fit[:2] @ fit[:2] + fit[2:6] @ fit[2:6] / 3) / _SIDE
    explained, rest = (fit[:6] @ terms[:6]).var(), (change - fit @ terms).var()
    is_explained = explained >= _MIN_EXPLAINED * (explained + rest)
    return shift >= (_MIN_SHIFT if is_explained else _CLEAR_SHIFT)


class Stillness:
    """Watches one face for movement.

    It looks at fixed pixels, since a box that jitters would make a still picture seem to move.

    Attributes:
        moved_at: When the face was last seen to move.
    """

    def __init__(self) -> None:
        self.moved_at = self._changed_at = -math.inf
        self._box: Box = (0, 0, 0, 0)
        self._frame_size = 0, 0
        self._references: deque[tuple[float, Patch]] = deque(maxlen=_REFERENCES)

    def is_moving(self, now: float) -> bool:
        """Return whether the face has moved within the last second.

        Args:
            now: The present time, on the clock that `update` is given.
        """
        return now - self.moved_at < STILL_SECONDS

    def update(self, frame: Frame, box: Box, now: float) -> None:
        """Compare a frame with those of the last second or so.

        Args:
            frame: The whole frame.
            box: Where the face is in it.
            now: The frame's time, in seconds.
        """
        if frame.size == self._frame_size:
            if now - self._changed_at < _REST_SECONDS:
                return
            patch = _patch(frame, self._box)
            if not any(_has_moved(reference, patch) for _, reference in self._references):
                if now - self._references[-1][0] >= _REFERENCE_SECONDS:
                    self._references.append((now, patch))
                return
            if now - self._changed_at <= _PAIR_SECONDS:
                self.moved_at = now
            self._changed_at = now
        self._box, self._frame_size = box, frame.size
        self._references.clear()
        self._references.append((now, _patch(frame, box)))
