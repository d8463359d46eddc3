"""Notices a camera that is mounted on its side or upside down."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.backends.base import Search
from edgefas.detector import Detector
from edgefas.pipeline.boxes import SCORE
from edgefas.pipeline.frames import Frame, as_frame
from edgefas.pipeline.locator import SMALL_FRAME
from edgefas.video.sources.upright import upright
from edgefas.video.tracking.motion import MotionCheck

_LOOK_SECONDS = 0.25, 5.0
"""The first and the longest wait between two looks for a turned face, in seconds."""
_MIN_SCORE, _MIN_LEAD = 0.7, 0.1
_LOOKS_IN_A_ROW = 2


def _turned_in_place(image: NDArray[np.uint8], rotate: int) -> Frame:
    """Turn an image within its own size, since a GPU would build an engine for a new size."""
    height, width = image.shape[:2]
    scale = 1 if rotate == 180 else min(width, height) / max(width, height)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), -rotate, scale)
    return as_frame(cv2.warpAffine(image, matrix, (width, height)))


def _four_ways(frame: Frame, keeps_size: bool) -> list[Frame]:
    """Return the frame as it is, and turned clockwise by one, two and three quarters."""
    if keeps_size:
        image = frame.to_bgr()
        return [frame, *(_turned_in_place(image, rotate) for rotate in (90, 180, 270))]
    scale = min(SMALL_FRAME / max(frame.size), 1)
    width, height = (math.ceil(side * scale) for side in frame.size)
    small = as_frame(frame.to_bgr((width, height)))
    return [upright(small, rotate=rotate) for rotate in (0, 90, 180, 270)]


class RotationCheck:
    """Looks for faces in turned frames now and then, until a live face has proved upright."""

    def __init__(self) -> None:
        self._due: float | None = None
        self._wait = _LOOK_SECONDS[0]
        self._candidate = self._streak = 0
        self._motion = MotionCheck()

    def finish(self) -> None:
        """Stop looking, since the camera is upright."""
        self._due = math.inf

    def look(self, detector: Detector, frame: Frame, now: float, is_live: bool) -> int | None:
        """Take the next frame.

        Args:
            detector: Its locator is used.
            frame: The frame as it was judged.
            now: Its time, in seconds.
            is_live: Whether it shows a live face. Even one that is upside down can pass.

        Returns:
            Once, the degrees clockwise that would bring the faces upright. Otherwise None.
        """
        if self._due is None:
            self._due = now + self._wait
        if now < self._due:
            return None
        has_moved = self._motion.has_moved(frame, detector.policy.min_face_size)
        if not (has_moved or self._candidate or is_live):  # The last look's answer still stands.
            self._due = now + self._wait
            return None
        searches = list(map(Search, _four_ways(frame, detector.runner.stream is not None)))
        all_found = detector.runner.search(searches, lambda face, quality: False)
        scores = [found.faces[:, SCORE].max(initial=0) for found in all_found]
        best = int(np.argmax(scores))
        rotate = 90 * best if scores[best] >= max(_MIN_SCORE, scores[0] + _MIN_LEAD) else 0
        self._streak = self._streak + 1 if rotate == self._candidate else 1
        self._candidate = rotate
        if rotate and self._streak >= _LOOKS_IN_A_ROW:
            self.finish()
            return rotate
        if is_live and best == 0:
            self.finish()
            return None
        self._wait = _LOOK_SECONDS[0] if rotate else min(2 * self._wait, _LOOK_SECONDS[1])
        self._due = now + self._wait
        return None
