"""The views of a face that the network sees. Training and inference cut them with this code."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edgefas import _cpu
from edgefas._helpers.schema import Schema
from edgefas.pipeline.frames import Frame


class Quality(NamedTuple):
    """Measured on the face view; see csrc/quality/quality.h."""

    brightness: float
    glare: float
    sharpness: float
    noise: float
    colour: float
    visible: float
    surroundings: float


class Views(Schema):
    """View 0 is the face box. View 1, if there is one, is a square around it."""

    size: Annotated[int, Field(ge=32, le=512)] = 128
    context: Annotated[float, Field(gt=1, le=8)] | None = 2.6
    """The side of view 1, in face sizes."""
    align: bool = False
    """Turn and scale view 0 to fit the landmarks."""
    min_surroundings: Annotated[float, Field(ge=1)] = 1.5
    """With less than this in the picture, in face sizes, view 0 is judged alone."""

    @property
    def count(self) -> int:
        return 1 if self.context is None else 2

    @property
    def geometry(self) -> tuple[int, int, float, bool]:
        """As the kernels take it."""
        return self.size, self.count, self.context or 1.0, self.align

    def seen(self, quality: Quality) -> int:
        """How many views this face is judged on."""
        return self.count if quality.surroundings >= self.min_surroundings else 1

    def cut(
        self, frame: Frame, faces: NDArray[np.float32], threads: int = 1
    ) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """(views, N, size, size, 3) BGR pixels, and a row of Quality for each face."""
        return _cpu.cut_views(frame.on_host(), frame.format, faces, self.geometry, threads)
