"""Holds a training picture together with its labelled faces."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.augmentation.camera import Image


@dataclass(frozen=True)
class Scene:
    """A picture and the N faces in it.

    Attributes:
        image: The picture, uint8 BGR.
        boxes: (N, 4): x, y, w, h.
        landmarks: (N, 5, 2), NaN where they are unknown.
        sure: (N,). A box that is not sure is trained neither as a face nor as background.
    """

    image: Image
    boxes: NDArray[np.float32]
    landmarks: NDArray[np.float32]
    sure: NDArray[np.bool_]

    @cached_property
    def pyramid(self) -> list[Image]:
        """The picture at full, half and quarter size, so that it shrinks without aliasing."""
        levels = [self.image]
        while len(levels) < 3 and min(levels[-1].shape[:2]) >= 2:
            levels.append(
                cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            )
        return levels


def box_centres(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the centre of each x, y, w, h row."""
    return np.asarray(boxes[:, :2] + boxes[:, 2:4] / 2)


def box_sizes(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return for each x, y, w, h row the side of a square of the same area."""
    return np.asarray(np.sqrt(boxes[:, 2] * boxes[:, 3]))
