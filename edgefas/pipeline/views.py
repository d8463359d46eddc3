"""Cuts out the views of a face that the network sees, for both training and inference."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edgefas import _cpu
from edgefas._helpers.schema import Schema
from edgefas.pipeline.boxes import rescaled
from edgefas.pipeline.frames import Frame, Photograph

_MIN_DETAIL = 1.5
"""A reduced copy must have this many pixels along each side for one pixel of a face's view.

With only one, the interpolation between them would blur the view.
"""


class Quality(NamedTuple):
    """The quality of a capture, which csrc/quality/quality.h measures on the face view.

    Attributes:
        brightness: The mean luma, from 0 to 255.
        glare: The share of the pixels that are overexposed.
        sharpness: The mean absolute Laplacian, divided by the luma's standard deviation.
        noise: An estimate of the noise's standard deviation, in luma levels.
        colour: The mean difference between neighbouring colour channels, which is 0 for grey.
        visible: The share of the face's box that lies in the frame.
        surroundings: The size of the context view's part that lies in the frame, in face sizes.
    """

    brightness: float
    glare: float
    sharpness: float
    noise: float
    colour: float
    visible: float
    surroundings: float


class Views(Schema):
    """Describes the crops of a face that a network sees.

    View 0, the face view, is the face's box. View 1, the context view, is a wider square around it.
    """

    size: Annotated[int, Field(ge=32, le=512)] = 128
    """The side of each view after resizing, in pixels."""
    context: Annotated[float, Field(gt=1, le=8)] | None = 2.6
    """The side of the context view in face sizes, or None for no context view."""
    align: bool = False
    """Whether the face view is turned and scaled to fit the landmarks."""
    min_surroundings: Annotated[float, Field(ge=1)] = 1.5
    """With less context than this in the frame, in face sizes, only the face view is judged."""

    @property
    def count(self) -> int:
        """The number of views, which is 1 or 2."""
        return 1 if self.context is None else 2

    @property
    def geometry(self) -> tuple[int, int, float, bool]:
        """The size, count, context and alignment, as the kernels take them."""
        return self.size, self.count, self.context or 1.0, self.align

    def seen(self, quality: Quality) -> int:
        """Return how many views a face with this quality is judged on."""
        return self.count if quality.surroundings >= self.min_surroundings else 1

    def cut(
        self, frame: Frame, faces: NDArray[np.float32], threads: int = 1
    ) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """Cut out the views of some faces on the CPU, and measure their quality.

        Args:
            frame: The picture.
            faces: The (N, 16) face rows.
            threads: The largest number of threads to use.

        Returns:
            The (views, N, size, size, 3) BGR pixels, and a row of Quality for each face.
        """
        if isinstance(frame, Photograph):
            # Only the part of a box that lies in the picture is stretched over the view.
            corners = np.clip([faces[:, :2], faces[:, :2] + faces[:, 2:4]], 0, frame.size)
            shortest = (corners[1] - corners[0]).min(initial=np.inf)
            copy = frame.at_scale(_MIN_DETAIL * self.size / max(shortest, 1))
            frame, faces = copy, rescaled(faces, frame.size, copy.size)
        return _cpu.cut_views(frame.on_host(), frame.format, faces, self.geometry, threads)
