"""Turns a frame upright, and stretches it to square pixels."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.pipeline.frames import Format, Frame
from edgefas.pipeline.images import check_size

_MAX_ASPECT = 4
"""No camera's pixels are further from square, so a flag beyond this must be damaged."""
_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


def _square_size(size: tuple[int, int], pixel_aspect: float) -> tuple[int, int]:
    """Return the size with square pixels. No side is shrunk, so that no detail is lost."""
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
