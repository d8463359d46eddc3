"""Notices when a track's face is replaced by another from one frame to the next.

This is not face recognition. A face looks much as it did a frame ago, and after a cut it does not,
even if the new face has the same place and size.
"""

from collections import deque
from enum import Enum, auto
from typing import NamedTuple

import cv2

from edgefas.pipeline.frames import Frame
from edgefas.video.tracking.patches import Box, Patch, face_patch

_SIDE, _MARGIN, _WIDE_MARGIN = 24, 2, 4
"""The margins are how far a face may have slipped in its patch, at a first and a second look."""
_MAX_CHANGE, _MAX_SLOW_CHANGE, _SLOW_SECONDS = 0.25, 0.35, 0.09
"""The change is 1 minus the correlation. More is allowed between the frames of a slow camera."""
_MIN_SUDDEN_CHANGE, _SUDDEN_FACTOR = 0.1, 5
"""A smaller change is also a cut, if it is this many times the largest of the recent ones."""
_MIN_RECENT, _MAX_RECENT = 4, 10
_MAX_HIDDEN_SECONDS = 0.25


class Likeness(Enum):
    """How a sighting compares with the face that its track has shown so far."""

    SAME = auto()
    HIDDEN = auto()
    """It looks different, but it may be the same face behind a passing hand."""
    OTHER = auto()


class _Look(NamedTuple):
    patch: Patch
    box: Box
    time: float


def _change(before: Patch, after: Patch) -> float:
    inner = before[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    return 1 - float(cv2.matchTemplate(after, inner, cv2.TM_CCOEFF_NORMED).max())


def _measure(before: _Look, after: _Look, frame: Frame, limit: float) -> float:
    """Return how much the face has changed. Past the limit, allow for a box that slipped."""
    change = _change(before.patch, after.patch)
    if change <= limit:
        return change
    x, y, w, h = before.box
    grown = _WIDE_MARGIN / _SIDE
    wide = x - grown * w, y - grown * h, w + 2 * grown * w, h + 2 * grown * h
    around = face_patch(frame, wide, _SIDE + 2 * _WIDE_MARGIN, is_rough=True)
    return min(change, _change(before.patch, around))


class Appearance:
    """Compares one track's face with how it looked when it was last seen."""

    def __init__(self) -> None:
        self._known: _Look | None = None
        self._hidden: _Look | None = None
        self._recent: deque[float] = deque(maxlen=_MAX_RECENT)

    def _limit(self, is_slow: bool) -> float:
        if is_slow:
            return _MAX_SLOW_CHANGE
        if len(self._recent) < _MIN_RECENT:
            return _MAX_CHANGE
        return min(_MAX_CHANGE, max(_MIN_SUDDEN_CHANGE, _SUDDEN_FACTOR * max(self._recent)))

    def compare(self, frame: Frame, box: Box, now: float, interval: float) -> Likeness:
        """Take the next sighting. After `OTHER`, the new face is the track's own.

        Args:
            frame: The whole frame.
            box: Where the face is in it.
            now: The frame's time, in seconds.
            interval: The usual seconds between this camera's frames.
        """
        look = _Look(face_patch(frame, box, _SIDE, is_rough=True), box, now)
        known, hidden, is_slow = self._known, self._hidden, interval > _SLOW_SECONDS
        self._known, self._hidden = look, None
        if known is None:
            return Likeness.SAME
        limit = self._limit(is_slow)
        if (change := _measure(known, look, frame, limit)) <= limit:
            self._recent.append(change)
            return Likeness.SAME
        # A passing hand looks different in every frame. Another face stays as it is.
        has_settled = hidden is not None and _measure(hidden, look, frame, limit) <= limit
        if is_slow or has_settled or now - known.time > _MAX_HIDDEN_SECONDS:
            self._recent.clear()
            return Likeness.OTHER
        self._known, self._hidden = known, look
        return Likeness.HIDDEN
