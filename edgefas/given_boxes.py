"""Looks for the face in a caller's box, to check the box's format or to find its landmarks."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgefas.backends.cpu import CpuLocator
from edgefas.errors import InputError
from edgefas.pipeline.boxes import BOX, FACE_FLOATS, LANDMARKS, BoxFormat, as_xywh, overlaps
from edgefas.pipeline.frames import Frame, as_frame
from edgefas.pipeline.locator import Locator

_SEARCHED_FACE = 80
"""The size in pixels that a box is scaled to for the locator."""
_MIN_OVERLAP = 0.35
"""Detectors draw one face's box differently, but their boxes overlap at least this much."""
_MIN_ASPECT, _MAX_ASPECT = 0.55, 1.25
"""A face's box has a width over height between these."""


@lru_cache(maxsize=4)
def _on_cpu(locator: Locator | None) -> CpuLocator:
    """It runs on the CPU with any back end, since a GPU would build an engine for each crop."""
    return CpuLocator(locator or Locator.load(), _SEARCHED_FACE / 2, threads=1)


def locate_in_box(
    frame: Frame, box: Sequence[float], locator: Locator | None
) -> NDArray[np.float32] | None:
    """Run a locator on a box and its surroundings.

    Args:
        frame: The whole picture.
        box: The x, y, width and height of where a face should be.
        locator: None for the built-in one.

    Returns:
        The row of the face that fits the box best, in the frame's pixels, or None if none fits.
    """
    x, y, width, height = box
    size = math.sqrt(width * height)
    part, left, top = frame.around(x + width / 2, y + height / 2, size)
    if part is None:
        return None
    wanted = [max(round(side * _SEARCHED_FACE / max(size, 8)), 1) for side in part.size]
    faces = _on_cpu(locator)(as_frame(part.to_bgr((wanted[0], wanted[1])))).reshape(-1, FACE_FLOATS)
    scale = np.divide(part.size, wanted)
    faces[:, BOX] = faces[:, BOX] * np.tile(scale, 2) + (left, top, 0, 0)
    faces[:, LANDMARKS] = faces[:, LANDMARKS] * np.tile(scale, 5) + (left, top) * 5
    overlap = overlaps(faces[:, BOX], np.array([box], np.float32))[:, 0]
    return faces[overlap.argmax()] if overlap.max(initial=0) >= _MIN_OVERLAP else None


def _holds_corners(frame: Frame, box: list[float], locator: Locator | None) -> bool:
    """Say whether a box that was given as (x, y, w, h) is clearly (left, top, right, bottom).

    The numbers alone cannot tell, since a real box may be wide or reach past the frame. They only
    say when it is worth looking. The box is refused if the face is where its corners say.
    """
    (x, y, width, height), (columns, rows) = box, frame.size
    inner = [x, y, width - x, height - y]
    if min(inner[2:]) <= 0 or not _MIN_ASPECT <= inner[2] / inner[3] <= _MAX_ASPECT:
        return False
    is_usual = _MIN_ASPECT <= width / height <= _MAX_ASPECT
    if is_usual and x + width <= columns and y + height <= rows:
        return False
    if inner[2] * inner[3] >= 0.5 * width * height:  # Both readings are much the same box.
        return False
    face = locate_in_box(frame, inner, locator)
    if face is None:
        return False
    as_given, as_corners = overlaps(face[None, BOX], np.array([box, inner]))[0]
    return as_given < _MIN_OVERLAP and as_corners > 2 * as_given


def checked_boxes(
    frame: Frame, boxes: ArrayLike, box_format: BoxFormat, locator: Locator | None = None
) -> NDArray[np.float64]:
    """Convert a caller's boxes to rows of x, y, w, h, and catch corners that were given as those.

    Args:
        frame: The picture that the boxes are in.
        boxes: Four numbers for each face, in pixels.
        box_format: What the four numbers mean.
        locator: Looks for the face where a box is in doubt. None for the built-in one.

    Raises:
        InputError: A box cannot be used, or is clearly in another format.
    """
    converted = as_xywh(boxes, box_format)
    for index, box in enumerate(converted.tolist() if box_format == "xywh" else ()):
        if _holds_corners(frame, box, locator):
            raise InputError(
                f"Box {index} is {tuple(box)}. It fits a face as (left, top, right, bottom), and "
                "not as (x, y, w, h). Pass box_format='xyxy'."
            )
    return converted
