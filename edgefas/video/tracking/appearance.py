"""Notices when a track's face is replaced by another from one frame to the next.

This is not face recognition. A face looks much as it did a frame ago, and after a cut it does not,
even if the new face has the same place and size.
"""

from collections import deque

import cv2

from edgefas.pipeline.frames import Frame
from edgefas.video.tracking.patches import Box, Patch, face_patch

_SIDE, _MARGIN = 24, 2
"""The margin is how far the two patches may be shifted to fit, since boxes jitter."""
_MAX_CHANGE, _MAX_SLOW_CHANGE, _SLOW_SECONDS = 0.25, 0.4, 0.11
"""The change is 1 minus the correlation. More is allowed between the frames of a slow camera."""
_MIN_SUDDEN_CHANGE, _SUDDEN_FACTOR = 0.1, 5
"""A smaller change is also a cut, if it is this many times the largest of the recent ones."""
_MIN_RECENT, _MAX_RECENT = 4, 10


class Appearance:
    """Compares one track's face with how it looked when it was last seen."""

    def __init__(self) -> None:
        self._last: Patch | None = None
        self._recent: deque[float] = deque(maxlen=_MAX_RECENT)

    def has_changed(self, frame: Frame, box: Box, interval: float) -> bool:
        """Take the next sighting, and return whether it seems to be another face.

        Args:
            frame: The whole frame.
            box: Where the face is in it.
            interval: The usual seconds between this camera's frames.
        """
        last, self._last = self._last, face_patch(frame, box, _SIDE, is_rough=True)
        if last is None:
            return False
        inner = last[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        change = 1 - float(cv2.matchTemplate(self._last, inner, cv2.TM_CCOEFF_NORMED).max())
        limit = _MAX_SLOW_CHANGE if interval > _SLOW_SECONDS else _MAX_CHANGE
        if interval <= _SLOW_SECONDS and len(self._recent) >= _MIN_RECENT:
            limit = min(limit, max(_MIN_SUDDEN_CHANGE, _SUDDEN_FACTOR * max(self._recent)))
        self._recent.append(change)
        return change > limit
