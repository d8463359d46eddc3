"""Declares the types of the CPU kernels, which csrc/bindings/cpu.cpp binds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Bytes = NDArray[np.uint8]
_Floats = NDArray[np.float32]
_Levels = Sequence[tuple[int, int, int]]

class Mahalanobis:
    def __init__(self, means: _Floats, factors: _Floats, threads: int, /) -> None: ...
    def score(
        self, features: NDArray[Any], with_distances: bool, vector_width: int, /
    ) -> tuple[_Floats, NDArray[np.int32], _Floats]: ...

def vector_widths() -> list[int]: ...
def draw_levels(
    pixels: _Bytes, format: int, levels: _Levels, width: int, height: int, /
) -> _Bytes: ...
def find_faces(
    pixels: _Bytes,
    format: int,
    levels: _Levels,
    width: int,
    height: int,
    outputs: Sequence[_Floats],
    threshold: float,
    max_faces: int,
    /,
) -> _Floats: ...
def cut_views(
    pixels: _Bytes,
    format: int,
    faces: _Floats,
    geometry: tuple[int, int, float, bool],
    threads: int,
    /,
) -> tuple[_Bytes, _Floats]: ...
