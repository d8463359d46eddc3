"""Hard faces and empty rooms, made from ordinary frames.

They share no code with the locator's training effects, so that they test more than those effects.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.pipeline.boxes import BOX, overlaps

Array = NDArray[Any]
Changed = tuple[Array, Array]
"""A BGR picture, and its face as x, y, w, h."""


def moved(image: Array, box: Array, degrees: float = 0, scale: Array | float = 1) -> Changed:
    """Turn a picture clockwise about its face, scale it along x and y, and centre the face."""
    turn = cv2.getRotationMatrix2D((0, 0), -degrees, 1)[:, :2]
    linear, middle = np.reshape(scale, (-1, 1)) * turn, np.divide(image.shape[1::-1], 2)
    matrix = np.column_stack([linear, middle - linear @ (box[:2] + box[2:] / 2)])
    extent = np.linalg.norm(linear * box[2:], axis=1)  # of the box around the face's oval
    picture = cv2.warpAffine(image, matrix, image.shape[1::-1])
    return picture, np.concatenate([middle - extent / 2, extent])


def _masked(image: Array, box: Array, side: int) -> Changed:
    colour = (210, 180, 120) if side > 0 else (20, 20, 20)
    oval = (box[:2] + box[2:] * (0.5, 0.76)).tolist(), (box[2:] * (0.98, 0.52)).tolist(), 0
    return cv2.ellipse(image.copy(), oval, colour, -1), box


def _side_lit(image: Array, box: Array, side: int) -> Changed:
    across = side * ((np.arange(image.shape[1]) - box[0]) / box[2] - 0.5)
    gain = np.interp(across, (-0.4, 0.05), (0.55, 0.1))[:, None]
    return (255 * (image / 255) ** 1.4 * gain).astype(np.uint8), box


CONDITIONS: dict[str, Callable[[Array, Array, int], Changed]] = {
    "plain": lambda image, box, side: (image, box),
    "tilted 30 degrees": lambda image, box, side: moved(image, box, 30 * side),
    "tilted 45 degrees": lambda image, box, side: moved(image, box, 45 * side),
    "squeezed 2:1": lambda image, box, side: moved(image, box, 0, np.array([0.5, 1])[::side]),
    "medical mask": _masked,
    "dark in side light": _side_lit,
    "close-up": lambda image, box, side: moved(image, box, 0, min(image.shape[:2]) / box[3]),
}
"""Each takes a picture, its face's box, and 1 or -1 for the direction or the colour."""


def is_found(faces: Array, box: Array) -> bool:
    """Whether one of a locator's faces overlaps `box` by an IoU of more than 0.5."""
    return bool((overlaps(faces[:, BOX], box[None]) > 0.5).any())


def empty_rooms(image: Array, boxes: Array) -> list[Array]:
    """Paint over the heads in a picture, and return it upright, upside down and on its side."""
    room = image.copy()
    for x, y, width, height in boxes:
        corners = np.array([(x - 0.4 * width, y - height / 2), (x + 1.4 * width, y + 1.2 * height)])
        first, last = corners.astype(int).tolist()
        cv2.rectangle(room, first, last, cv2.mean(image), -1)
    return [room, cv2.flip(room, 0), cv2.rotate(room, cv2.ROTATE_90_CLOCKWISE)]
