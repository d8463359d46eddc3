"""Notices when a track's face is replaced by another from one frame to the next.

This is not face recognition. A face's fine detail is much as it was a frame ago, wherever the face
has moved to. A hand changes a part of that detail. A cut changes all of it, even if the new face
has the same place, size and light.
"""

import math
from collections import deque
from enum import Enum, auto
from typing import NamedTuple

import cv2

from edgefas.pipeline.frames import Frame
from edgefas.video.tracking.patches import Box, Patch, face_patch

_SIDE, _MARGIN = 32, 8
"""The face's side in its patch, and how far it may have moved in that patch."""
_DETAIL = 2
"""What a Gaussian blur of this width keeps is shading, which all faces in one light share."""
_MIN_LIMIT, _MAX_LIMIT, _SUDDEN_FACTOR = 0.18, 0.35, 3
"""A change is 1 minus a correlation. Its limit is a multiple of the largest recent change."""
_MIN_RECENT, _MAX_RECENT = 4, 10
_SLOW_SECONDS = 0.09
"""Sightings that are further apart than this always have the largest limit."""
_SHARE = 0.85
"""Halves and earlier looks are more chances to fit another face, so they get less of the limit."""
_MAX_GREY_CHANGE = 0.1
_MAX_HIDDEN_SECONDS = 0.19
_EARLIER_LOOKS, _EARLIER_SECONDS = 8, 0.25
_HALF, _INNER = _SIDE // 2, slice(_MARGIN, -_MARGIN)
_HALVES = (slice(0, _HALF), slice(0, -_HALF)), (slice(_HALF, None), slice(_HALF, None))
"""Each half's rows or columns in the face, and those of the patch in which it is looked for."""


class Likeness(Enum):
    """How a sighting compares with the face that its track has shown so far."""

    SAME = auto()
    HIDDEN = auto()
    """It looks different, but it may be the same face behind a hand."""
    OTHER = auto()


class _Look(NamedTuple):
    """A box and its margin at one time, in plain grey and as fine detail."""

    grey: Patch
    detail: Patch
    box: Box
    time: float

    @property
    def face(self) -> Patch:
        return self.detail[_INNER, _INNER]


def _look(frame: Frame, box: Box, now: float) -> _Look:
    (x, y, w, h), grown = box, _MARGIN / _SIDE
    wide = x - grown * w, y - grown * h, w + 2 * grown * w, h + 2 * grown * h
    grey = face_patch(frame, wide, _SIDE + 2 * _MARGIN, is_rough=True)
    return _Look(grey, grey - cv2.GaussianBlur(grey, (0, 0), _DETAIL), box, now)


def _change(part: Patch, patch: Patch) -> float:
    """Return how much a part differs from the place in a patch that is most like it."""
    return 1 - float(cv2.matchTemplate(patch, part, cv2.TM_CCOEFF_NORMED).max())


def _least_change_of_a_half(before: _Look, after: _Look) -> float:
    return min(
        _change(face[half], patch[around])
        for face, patch in ((before.face, after.detail), (before.face.T, after.detail.T))
        for half, around in _HALVES
    )


class Appearance:
    """Compares one track's face with how it looked when it was last seen."""

    def __init__(self) -> None:
        self._known: _Look | None = None
        self._earlier: deque[_Look] = deque(maxlen=_EARLIER_LOOKS)
        self._recent: deque[float] = deque(maxlen=_MAX_RECENT)
        self._unlike_since = math.inf

    def _limit(self, seconds: float) -> float:
        if seconds > _SLOW_SECONDS or len(self._recent) < _MIN_RECENT:
            return _MAX_LIMIT
        return min(max(_SUDDEN_FACTOR * max(self._recent), _MIN_LIMIT), _MAX_LIMIT)

    def _keep(self, look: _Look) -> None:
        self._known, self._unlike_since = look, math.inf
        if not self._earlier or look.time - self._earlier[-1].time >= _EARLIER_SECONDS:
            self._earlier.append(look)

    def is_unchanged(self, frame: Frame, now: float) -> bool:
        """Check cheaply that the face is as it was, at much the same pixels.

        Args:
            frame: The next frame, in which the face has not been located.
            now: Its time, in seconds.

        Returns:
            Whether it is. If so, this counts as a sighting. If not, call `compare` with the frame.
        """
        if (known := self._known) is None or self._unlike_since < math.inf:
            return False
        look = _look(frame, known.box, now)
        if (change := _change(known.face, look.detail)) > self._limit(now - known.time):
            return False
        self._recent.append(change)
        self._keep(look)
        return True

    def compare(self, frame: Frame, box: Box, now: float) -> Likeness:
        """Take the next sighting. After `OTHER`, the new face is the track's own.

        Args:
            frame: The whole frame.
            box: Where the face is in it.
            now: The frame's time, in seconds.
        """
        look = _look(frame, box, now)
        likeness = self._likeness(self._known, look, frame) if self._known else Likeness.SAME
        if likeness is None:
            self._unlike_since = min(self._unlike_since, now)
            if now - self._unlike_since < _MAX_HIDDEN_SECONDS:
                return Likeness.HIDDEN
            likeness = Likeness.OTHER
            self._recent.clear()
            self._earlier.clear()
        self._keep(look)
        return likeness

    def _likeness(self, known: _Look, look: _Look, frame: Frame) -> Likeness | None:
        """Return None if nothing shows that it is the same face."""
        limit = self._limit(min(look.time, self._unlike_since) - known.time)
        # A box may jitter or change its size while the pixels stay, so try the old box too.
        in_place = _look(frame, known.box, look.time)
        change = min(_change(known.face, after.detail) for after in (in_place, look))
        if change > limit:
            return Likeness.HIDDEN if self._is_familiar(known, in_place, look, limit) else None
        self._recent.append(change)
        return Likeness.SAME

    def _is_familiar(self, known: _Look, in_place: _Look, look: _Look, limit: float) -> bool:
        """Return whether a face that has changed still shows something of the known one."""
        if _least_change_of_a_half(known, in_place) <= _SHARE * limit:
            return True
        # A face that is uncovered stays where it was. Only one that was unseen may be elsewhere.
        now = look if min(look.time, self._unlike_since) - known.time > _SLOW_SECONDS else in_place
        if any(_change(earlier.face, now.detail) <= _SHARE * limit for earlier in self._earlier):
            return True
        # A hazy face has so little detail that a quick turn changes all of it. A turn does not
        # start from rest within one frame, so the limit is at its largest by then.
        grey = known.grey[_INNER, _INNER]
        return limit == _MAX_LIMIT and _change(grey, in_place.grey) <= _MAX_GREY_CHANGE
