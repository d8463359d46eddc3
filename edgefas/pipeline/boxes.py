"""Handles boxes, which are rows of x, y, w, h, and the face rows that the kernels use.

A face row has 16 floats, as in csrc/common/face.h: the box, five (x, y) landmarks, the locator's
score, and the index of the face's frame in its batch.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgefas._helpers import limits
from edgefas.errors import InputError

BoxFormat = Literal["xywh", "xyxy", "trbl"]
_LAYOUTS = {
    "xywh": "(x, y, w, h)",
    "xyxy": "(left, top, right, bottom)",
    "trbl": "(top, right, bottom, left)",
}
FACE_FLOATS = 16
BOX, LANDMARKS, SCORE = slice(0, 4), slice(4, 14), 14
MIRRORED_LANDMARKS = [1, 0, 2, 4, 3]
"""The order of the landmarks in a mirror image, where left and right change places."""


def as_xywh(boxes: ArrayLike, box_format: BoxFormat = "xywh") -> NDArray[np.float64]:
    """Check a caller's boxes, and convert them to rows of x, y, w, h.

    Args:
        boxes: Four numbers for each face, in pixels.
        box_format: What the four numbers mean.

    Raises:
        InputError: The format is unknown, the boxes have the wrong shape or are too many, or one
            is empty or not finite.
    """
    check_box_format(box_format)
    layout = _LAYOUTS[box_format]
    try:
        given = np.asarray(boxes, np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"boxes is a list of {layout} in pixels: {error}") from error
    if given.shape == (0,):
        given = given.reshape(0, 4)
    if given.ndim != 2 or given.shape[1] != 4:
        raise InputError(
            f"boxes is a list of {layout}, not of shape {given.shape}. "
            "Put a single box in a list too."
        )
    if len(given) > limits.FACES:
        raise InputError(f"{len(given):,} boxes are past the limit of {limits.FACES:,} a frame.")
    is_finite = np.asarray((np.abs(given) < 1e6).all(1))
    converted = np.where(is_finite[:, None], given, 0)
    if box_format == "trbl":
        converted = np.roll(converted, 1, axis=1)
    if box_format != "xywh":
        converted[:, 2:] -= converted[:, :2]
    usable = (converted[:, 2:] > 0).all(1)
    if not usable.all():
        index = usable.argmin()
        raise InputError(
            f"Box {index} is {tuple(given[index].tolist())}. A box is {layout} in pixels, finite, "
            "with a width and a height above zero. For another order, set box_format."
        )
    return converted


def check_box_format(box_format: object) -> None:
    """Raise an InputError unless this names a format of boxes."""
    if not isinstance(box_format, str) or box_format not in _LAYOUTS:
        raise InputError(f"box_format is one of {', '.join(_LAYOUTS)}, not {box_format!r}.")


def faces_from_boxes(boxes: ArrayLike) -> NDArray[np.float32]:
    """Check a caller's boxes, and turn them into face rows.

    Args:
        boxes: (x, y, w, h) in pixels for each face.

    Returns:
        An (N, 16) array, in which everything but the box is NaN.

    Raises:
        InputError: As for `as_xywh`.
    """
    given = as_xywh(boxes)
    faces = np.full((len(given), FACE_FLOATS), np.nan, np.float32)
    faces[:, BOX] = given
    return faces


def rescaled(
    faces: NDArray[np.float32], old: tuple[int, int], new: tuple[int, int]
) -> NDArray[np.float32]:
    """Convert face rows to the pixels of a resized copy of their picture.

    Args:
        faces: The (N, 16) rows. They stay as they are.
        old: The width and height of the picture that the rows refer to.
        new: The width and height of the copy.
    """
    if old == new:
        return faces
    factors = np.ones(FACE_FLOATS, np.float32)
    factors[: LANDMARKS.stop] = np.tile(np.divide(new, old), LANDMARKS.stop // 2)
    return faces * factors


def overlaps(a: NDArray[np.floating], b: NDArray[np.floating]) -> NDArray[np.floating]:
    """Compute the intersection over union (IoU) of every pair of boxes.

    Args:
        a: N boxes, as rows of x, y, w, h.
        b: M boxes in the same form.

    Returns:
        An (N, M) array.
    """
    low = np.maximum(a[:, None, :2], b[:, :2])
    high = np.minimum(a[:, None, :2] + a[:, None, 2:], b[:, :2] + b[:, 2:])
    shared = (high - low).clip(0).prod(2)
    union = a[:, None, 2:].prod(2) + b[:, 2:].prod(1) - shared
    return np.asarray(shared / union.clip(1e-9))
