"""Bringing a camera's frames upright and to square pixels, and noticing one that is on its side."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.boxes import SCORE
from edgefas.detector import Detector
from edgefas.frames import Format, Frame, as_frame
from edgefas.images import check_size

_MAX_ASPECT = 4
"""No camera's pixels are further from square, so a flag past this is damaged."""
_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
_LOOK_SECONDS = 0.25, 5.0
"""Between two looks for a turned face: at the start, and at the most."""
_MIN_SCORE, _MIN_LEAD = 0.7, 0.1
_LOOKS_IN_A_ROW = 2


def _square_size(size: tuple[int, int], pixel_aspect: float) -> tuple[int, int]:
    """One side is stretched and none is shrunk, so that no detail is lost."""
    width, height = size
    if not 1 / _MAX_ASPECT <= pixel_aspect <= _MAX_ASPECT or abs(pixel_aspect - 1) < 0.01:
        return size
    if pixel_aspect > 1:
        return 2 * round(width * pixel_aspect / 2), height
    return width, 2 * round(height / pixel_aspect / 2)


def upright(frame: Frame, pixel_aspect: float = 1, rotate: int = 0) -> Frame:
    """Stretch a frame to square pixels, and then turn it. YUV stays YUV.

    Args:
        frame: The frame as it was decoded.
        pixel_aspect: A pixel's width over its height.
        rotate: Degrees clockwise: 0, 90, 180 or 270.

    Returns:
        The same frame if nothing has to change, and otherwise a new one on the host.

    Raises:
        LimitError: The stretched frame would be too large.
    """
    width, height = size = _square_size(frame.size, pixel_aspect)
    if size == frame.size and not rotate:
        return frame
    check_size(width, height)

    def changed(plane: NDArray[np.uint8], wanted: tuple[int, int]) -> NDArray[np.uint8]:
        if plane.shape[1::-1] != wanted:
            plane = np.asarray(cv2.resize(plane, wanted, interpolation=cv2.INTER_CUBIC), np.uint8)
        return np.atleast_3d(cv2.rotate(plane, _TURNS[rotate]) if rotate else plane)

    pixels, (columns, rows) = frame.on_host(), frame.size
    if frame.format < Format.NV12:
        return Frame(changed(pixels, size), frame.format)
    luma = changed(pixels[:rows], size)
    chroma = changed(pixels[rows:].reshape(-1, columns // 2, 2), (width // 2, height // 2))
    return Frame(np.concatenate([luma, chroma.reshape(-1, luma.shape[1], 1)]), frame.format)


def _turned_in_place(image: NDArray[np.uint8], rotate: int) -> Frame:
    """It keeps the image's size, since a GPU would stop to build an engine for another."""
    height, width = image.shape[:2]
    scale = 1 if rotate == 180 else min(width, height) / max(width, height)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), -rotate, scale)
    return as_frame(cv2.warpAffine(image, matrix, (width, height)))


class RotationCheck:
    """Now and then looks for faces in turned frames, until the camera has shown a live face."""

    def __init__(self) -> None:
        self._due: float | None = None
        self._wait = _LOOK_SECONDS[0]
        self._candidate = self._streak = 0

    def finish(self) -> None:
        """Stop looking, since the camera is upright."""
        self._due = math.inf

    def look(self, detector: Detector, frame: Frame, now: float) -> int | None:
        """Take the next frame.

        Args:
            detector: Its locator is used.
            frame: The frame as it was judged.
            now: Its time, in seconds.

        Returns:
            Once, the degrees clockwise that would bring the faces upright. Otherwise None.
        """
        if self._due is None:
            self._due = now + self._wait
        if now < self._due:
            return None
        image = frame.to_bgr()
        frames = [frame, *(_turned_in_place(image, rotate) for rotate in _TURNS)]
        scores = [found.faces[:, SCORE].max(initial=0) for found in detector.runner.read(frames)]
        best = int(np.argmax(scores))
        rotate = 90 * best if scores[best] >= max(_MIN_SCORE, scores[0] + _MIN_LEAD) else 0
        self._streak = self._streak + 1 if rotate == self._candidate else 1
        self._candidate = rotate
        if rotate and self._streak >= _LOOKS_IN_A_ROW:
            self.finish()
            return rotate
        self._wait = _LOOK_SECONDS[0] if rotate else min(2 * self._wait, _LOOK_SECONDS[1])
        self._due = now + self._wait
        return None
