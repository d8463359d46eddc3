"""The one interface that every back end has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.errors import BackendError, ModelError
from edgefas.graphs.networks import Network, Precision, Variant
from edgefas.pipeline.frames import Frame
from edgefas.pipeline.locator import Locator
from edgefas.pipeline.scores import ViewScores


@dataclass(frozen=True)
class Setup:
    bundle: Bundle
    locator: Locator
    min_face_size: float
    tta: bool = False
    precision: Precision | None = None
    threads: int | None = None

    def of_stage(self, stage: int) -> "Setup":
        """The same settings, with that stage as the bundle."""
        return replace(self, bundle=self.bundle.stages[stage])

    @property
    def backbone(self) -> Network:
        return Network(self.bundle.network, mirror=self.tta)

    def check_outputs(self, views: int, shapes: Iterable[tuple[int, ...]]) -> None:
        """What the backbone gives for so many views must be what the bundle describes."""
        described, found = self.bundle.description, list(shapes)
        wanted = [(views, described.features), (views, described.head_width)]
        if found != wanted:
            raise ModelError(
                f"The bundle's network gives {found} where its description says {wanted}. "
                "Export it again."
            )


class Backend(ABC):
    """Turns frames into readings. Safe to call from several threads."""

    name: ClassVar[str]
    batch: ClassVar[int] = 1
    """How many frames it likes to be given at once."""
    stream: int | None = None
    """The CUDA stream that reads frames on the device."""
    on_lap: Callable[[str], None] | None = None
    """For profiling: told each stage's name when its work is done."""
    device: str
    variants: tuple[Variant, ...]
    """The form that each stage runs in."""

    def candidates(self, setup: Setup, variants: dict[Precision, Variant]) -> list[Variant]:
        """The forms to try, best first: the one that was asked for, or all that the bundle has."""
        offered = {p: f for p, f in variants.items() if f in setup.bundle.description.corrections}
        chosen = [
            variant
            for precision, variant in offered.items()
            if setup.precision in (None, precision)
        ]
        if not chosen:
            raise BackendError(
                f"The {self.name} back end runs this model in {' or '.join(offered)}, "
                f"not {setup.precision!r}."
            )
        return chosen

    def prepare(self, width: int, height: int) -> object:
        """Wait until frames of this size are handled at full speed.

        Raises:
            BackendError: An engine for that size does not build, or fails the self-check.
        """
        return None

    def lap(self, stage: str) -> None:
        if self.on_lap:
            self.on_lap(stage)

    @abstractmethod
    def read(self, frames: Sequence[Frame]) -> list[ViewScores]:
        """Find each frame's faces, and measure them with the first stage."""

    @abstractmethod
    def read_faces(self, frame: Frame, faces: NDArray[np.float32], stage: int = 0) -> ViewScores:
        """Measure the given faces with that stage, in their order."""
