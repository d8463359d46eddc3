"""Boxes as rows of x, y, w, h, and faces as the rows of csrc/common/face.h."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgefas._helpers import limits
from edgefas.errors import InputError

FACE_FLOATS = 16
BOX, LANDMARKS, SCORE = slice(0, 4), slice(4, 14), 14
MIRRORED_LANDMARKS = [1, 0, 2, 4, 3]


def faces_from_boxes(boxes: ArrayLike) -> NDArray[np.float32]:
    """A caller's boxes, checked. They have no landmarks."""
    try:
        given = np.asarray(boxes, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"boxes is a list of (x, y, w, h) in pixels: {error}") from error
    if given.shape == (0,):
        given = given.reshape(0, 4)
    if given.ndim != 2 or given.shape[1] != 4:
        raise InputError(
            f"boxes is a list of (x, y, w, h), not of shape {given.shape}. "
            "Put a single box in a list too."
        )
    if len(given) > limits.FACES:
        raise InputError(f"{len(given):,} boxes are past the limit of {limits.FACES:,} a frame.")
    usable = (np.abs(given) < 1e6).all(1) & (given[:, 2:] > 0).all(1)
    if not usable.all():
        index = usable.argmin()
        raise InputError(
            f"Box {index} is {tuple(given[index].tolist())}. A box is (x, y, w, h) in pixels, "
            "finite, with a width and a height above zero."
        )
    faces = np.full((len(given), FACE_FLOATS), np.nan, np.float32)
    faces[:, BOX] = given
    return faces


def overlaps(a: NDArray[np.floating], b: NDArray[np.floating]) -> NDArray[np.floating]:
    """Intersection over union of every box of `a` with every box of `b`."""
    low = np.maximum(a[:, None, :2], b[:, :2])
    high = np.minimum(a[:, None, :2] + a[:, None, 2:], b[:, :2] + b[:, 2:])
    shared = (high - low).clip(0).prod(2)
    union = a[:, None, 2:].prod(2) + b[:, 2:].prod(1) - shared
    return np.asarray(shared / union.clip(1e-9))
