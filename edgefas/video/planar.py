"""Holds a decoder's YUV planes, and converts them only if a network is going to read them."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.pipeline.frames import Format, Frame


class PlanarFrame(Frame):
    """A frame in three planes, which becomes NV12 at the first use of its `pixels`.

    Args:
        planes: The luma, and then both chroma planes at half its width and height.
        format: The NV12 format with the planes' colour matrix and range.

    Attributes:
        luma: The (H, W) brightness, which is all that the checks between frames need.
    """

    def __init__(self, planes: list[NDArray[np.uint8]], format: Format) -> None:
        self.luma, *self._chroma = planes
        object.__setattr__(self, "format", format)

    @cached_property
    def pixels(self) -> NDArray[np.uint8]:  # type: ignore[override]
        """The frame in NV12."""
        width, height = self.size
        pixels = np.empty((height * 3 // 2, width, 1), np.uint8)
        pixels[:height, :, 0] = self.luma
        cv2.merge(self._chroma, pixels[height:].reshape(height // 2, width // 2, 2))
        return pixels

    @property
    def size(self) -> tuple[int, int]:
        """The picture's width and height, in pixels."""
        return self.luma.shape[1], self.luma.shape[0]
