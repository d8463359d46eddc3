"""Runs the pipeline on the CPU: the networks on ONNX Runtime, and the rest in our own kernels."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from edgefas import _cpu
from edgefas._helpers import limits
from edgefas._helpers.processor import describe_cpu
from edgefas.backends.base import Backend, Setup
from edgefas.backends.session import Session
from edgefas.backends.sharing import SharedNetworks
from edgefas.errors import ModelError
from edgefas.graphs.networks import Precision
from edgefas.pipeline.boxes import rescaled
from edgefas.pipeline.frames import Frame
from edgefas.pipeline.locator import Locator, plan_canvas
from edgefas.pipeline.scores import ViewScores
from edgefas.pipeline.views import Quality

# Larger batches are no faster, and need more memory.
_FACES_PER_RUN = 8


class CpuLocator:
    """Finds the faces in a frame, on the CPU.

    Args:
        locator: The network and its score threshold.
        min_face_size: The smallest face to look for, in pixels.
        precision: The precision that the network runs in.
        threads: How many threads to use, or None for the default.
        shared: Where to look for the network, in case it is loaded already.
    """

    def __init__(
        self,
        locator: Locator,
        min_face_size: float,
        precision: Precision = "int8",
        threads: int | None = None,
        shared: SharedNetworks | None = None,
    ) -> None:
        self._session = (shared or SharedNetworks()).get(
            Session, locator.network, precision, threads
        )
        self._threshold, self._min_face_size = locator.threshold, min_face_size

    def __call__(
        self, frame: Frame, lap: Callable[[str], None] = lambda stage: None
    ) -> NDArray[np.float32]:
        """Find the faces in one frame.

        Args:
            frame: The frame to search.
            lap: Is called with each step's name when it has finished, for profiling.

        Returns:
            One row for each face, as in `edgefas.pipeline.boxes`, with the highest score first.

        Raises:
            ModelError: The locator's outputs do not have YuNet's layout.
        """
        width, height, levels = plan_canvas(*frame.size, self._min_face_size)
        copy = frame.at_scale(levels[0][1] / frame.size[0])
        job = copy.on_host(), copy.format, levels, width, height
        canvas = _cpu.draw_levels(*job)
        lap("resize")
        outputs = self._session(canvas)
        lap("locator")
        try:
            faces = _cpu.find_faces(*job, outputs, self._threshold, limits.FACES)
        except ValueError as error:
            raise ModelError(f"The locator does not have YuNet's layout: {error}.") from error
        return rescaled(faces, copy.size, frame.size)


class CpuBackend(Backend):
    """The back end that needs no GPU.

    Args:
        setup: The model and the settings to run it with.

    Raises:
        BackendError: The model cannot run on the CPU in the precision that was asked for.
        ModelError: ONNX Runtime cannot load a network.
    """

    name = "cpu"
    reads_reduced = True

    def __init__(self, setup: Setup) -> None:
        self._setups = [setup.of_stage(stage) for stage in range(len(setup.bundle.stages))]
        self.variants = tuple(
            self.candidates(stage, {"int8": "int8", "fp32": "fp32"})[0] for stage in self._setups
        )
        self.device = describe_cpu()
        self._locate = CpuLocator(
            setup.locator,
            setup.min_face_size,
            setup.precision or "int8",
            setup.threads,
            setup.shared,
        )
        self._backbones = [
            setup.shared.get(Session, stage.backbone, variant, setup.threads)
            for stage, variant in zip(self._setups, self.variants, strict=True)
        ]

    def read(self, frames: Sequence[Frame]) -> list[ViewScores]:
        """Find and score the faces of one frame after another."""
        on_host = (frame.moved_to_host() for frame in frames)
        return [self.read_faces(frame, self._locate(frame, self.lap)) for frame in on_host]

    def read_faces(self, frame: Frame, faces: NDArray[np.float32], stage: int = 0) -> ViewScores:
        """Score known faces with one stage, a few faces at a time."""
        frame = frame.moved_to_host()
        setup, backbone = self._setups[stage], self._backbones[stage]
        described, gaussians = setup.bundle.description, setup.bundle.gaussians
        views = described.views
        quality = np.empty((len(faces), len(Quality._fields)), np.float32)
        heads = np.empty((len(faces), views.count, described.head_width), np.float32)
        distances = np.empty((len(faces), views.count, gaussians[0].count), np.float32)
        kept = np.empty((len(faces), views.count, described.features), np.float32)
        for start in range(0, len(faces), _FACES_PER_RUN):
            run = slice(start, start + _FACES_PER_RUN)
            pixels, quality[run] = views.cut(frame, faces[run], backbone.threads)
            self.lap("views")
            count = pixels.shape[1]
            features, head = backbone(pixels.reshape(-1, *pixels.shape[2:]))
            self.lap("second stage" if stage else "backbone")
            setup.check_outputs(views.count * count, (features.shape, head.shape))
            for view in range(views.count):
                rows = slice(view * count, (view + 1) * count)
                heads[run, view], kept[run, view] = head[rows], features[rows]
                distances[run, view] = gaussians[view].distances(features[rows])
            self.lap("mahalanobis")
        return ViewScores(faces, quality, heads, distances, kept)
