"""Defines the interface that every back end has, and the settings that start one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.sharing import SharedNetworks, networks_in_use
from edgefas.bundle import Bundle
from edgefas.errors import BackendError, ModelError
from edgefas.graphs.networks import Network, Precision, Variant
from edgefas.pipeline.frames import Frame
from edgefas.pipeline.locator import Locator
from edgefas.pipeline.scores import ViewScores
from edgefas.pipeline.views import Quality

IsUsable = Callable[[list[float], Quality], bool]
"""Takes a face's row and its quality, and says whether the face passes the gates."""


@dataclass(frozen=True)
class Setup:
    """The model and the settings that a back end is started with.

    Attributes:
        bundle: The anti-spoofing model.
        locator: The network that finds faces.
        min_face_size: The smallest face to look for, in pixels.
        tta: Whether to use test-time augmentation, which averages each view with its mirror image.
        precision: The precision that the user asked for, or None to let the back end choose.
        threads: How many CPU threads to use, or None for the default.
        shared: Where to look for a network that another detector has loaded already.
    """

    bundle: Bundle
    locator: Locator
    min_face_size: float
    tta: bool = False
    precision: Precision | None = None
    threads: int | None = None
    shared: SharedNetworks = field(default_factory=networks_in_use, repr=False, compare=False)

    def of_stage(self, stage: int) -> "Setup":
        """Return the same settings with one of the stages as the bundle.

        Args:
            stage: 0 for the first stage, and 1 for the second.
        """
        return replace(self, bundle=self.bundle.stages[stage])

    @property
    def backbone(self) -> Network:
        """The bundle's network, with test-time augmentation if that was asked for."""
        return Network(self.bundle.network, mirror=self.tta)

    def check_outputs(self, views: int, shapes: Iterable[tuple[int, ...]]) -> None:
        """Check that the backbone's outputs have the shapes that the bundle describes.

        Args:
            views: How many views were in the batch.
            shapes: The shapes of `features` and `head`.

        Raises:
            ModelError: They differ from the description.
        """
        described, found = self.bundle.description, list(shapes)
        wanted = [(views, described.features), (views, described.head_width)]
        if found != wanted:
            raise ModelError(
                f"The bundle's network gives {found} where its description says {wanted}. "
                "Export it again."
            )


class Search(NamedTuple):
    """A frame in which a tracker wants faces found.

    Attributes:
        frame: The frame.
        near: The x, y, width and height of where each tracked face should be. If all of them are
            found there, the rest of the frame need not be searched. With none, it is.
        is_wanted: Takes a face's box, and says whether the face counts. With None, all do.
    """

    frame: Frame
    near: Sequence[Sequence[float]] = ()
    is_wanted: Callable[[Sequence[float]], bool] | None = None


class Backend(ABC):
    """Finds the faces in frames and scores their views. Several threads may call it at once.

    Attributes:
        name: What the `backend` setting calls it.
        batch: How many frames to give it at once, for the most frames a second.
        reads_reduced: Whether it reads a `Photograph`'s smaller copies, and not all its pixels.
        stream: The address of the CUDA stream that reads frames on the GPU, if there is one.
        on_lap: For profiling. If set, it is called with each step's name when that has finished.
        device: The name of the processor or GPU.
        variants: The variant that each stage runs in.
    """

    name: ClassVar[str]
    batch: ClassVar[int] = 1
    reads_reduced: ClassVar[bool] = False
    stream: int | None = None
    on_lap: Callable[[str], None] | None = None
    device: str
    variants: tuple[Variant, ...]

    def candidates(self, setup: Setup, variants: dict[Precision, Variant]) -> list[Variant]:
        """Return the variants to try, best first: the one asked for, or all that the bundle has.

        Args:
            setup: The settings, with the stage to run as their bundle.
            variants: The variant that this back end runs for each precision, best first.

        Raises:
            BackendError: The stage cannot run here in the precision that was asked for.
        """
        offered = {p: v for p, v in variants.items() if v in setup.bundle.description.corrections}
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
        """Wait until frames of one size are handled at full speed.

        Args:
            width: The frames' width, in pixels.
            height: The frames' height, in pixels.

        Raises:
            BackendError: An engine for that size does not build, or fails the self-check.
        """
        return None

    def lap(self, stage: str) -> None:
        """Tell `on_lap`, if it is set, that a step of the pipeline has finished.

        Args:
            stage: The step's name, such as "resize".
        """
        if self.on_lap:
            self.on_lap(stage)

    @abstractmethod
    def read(self, frames: Sequence[Frame]) -> list[ViewScores]:
        """Find each frame's faces, and score their views with the first stage.

        Args:
            frames: Frames of any sizes, on the host or on the GPU.

        Returns:
            The scores of each frame's faces, in the order of the frames.
        """

    def search(self, searches: Sequence[Search], is_usable: IsUsable) -> list[ViewScores]:
        """Do as `read` does, but leave out as much of the work as pays on this back end.

        Args:
            searches: The frames, and what is needed of each. Unwanted faces may be left out.
            is_usable: A face that it turns down need not be scored.

        Returns:
            The scores of each frame's faces, in the order of the searches.
        """
        return self.read([search.frame for search in searches])

    @abstractmethod
    def read_faces(self, frame: Frame, faces: NDArray[np.float32], stage: int = 0) -> ViewScores:
        """Score the views of faces whose boxes are known.

        Args:
            frame: The frame that shows them.
            faces: One row for each face, as in `edgefas.pipeline.boxes`.
            stage: 0 for the first stage, and 1 for the second.

        Returns:
            The scores, in the order of `faces`.
        """
