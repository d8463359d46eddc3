"""Runs the two halves of a frame's GPU work, locating and scoring, each as one CUDA graph."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas._helpers import limits
from edgefas.backends.base import Setup
from edgefas.backends.tensorrt.engines import Engine
from edgefas.backends.tensorrt.library import library, require
from edgefas.backends.tensorrt.workspace import Workspace
from edgefas.errors import BackendError, ModelError
from edgefas.gpu.arrays import DeviceView, pinned_empty
from edgefas.gpu.runtime import capturing, cuda
from edgefas.graphs.networks import BACKBONE_OUTPUTS, LOCATOR_OUTPUTS
from edgefas.pipeline.boxes import FACE_FLOATS
from edgefas.pipeline.scores import ViewScores
from edgefas.pipeline.views import Quality

log = logging.getLogger(__name__)
CAPTURE_RETRY_SECONDS = 1.0
"""The wait after a capture has failed. It doubles with each further failure."""
_ALIGNMENT = 256  # TensorRT needs every tensor's address to be a multiple of this.


class Runner(ABC):
    """One profile of an engine, with the kernels before and after it.

    Making one does not use the workspace's stream, so frames can be judged meanwhile.

    Args:
        workspace: Where it runs.
        engine: The engine.
        profile: An index into the engine's shapes.
        outputs: The names of the engine's outputs.

    Attributes:
        pixels: The engine's input, on the GPU.
        shapes: The shape of each output.

    Raises:
        ModelError: An output is not float32.
    """

    def __init__(
        self, workspace: Workspace, engine: Engine, profile: int, outputs: Sequence[str]
    ) -> None:
        stream = cuda().Stream()
        # Python frees attributes in the order they were set. Each of these must go before the next.
        self._graph: Any = None
        self._context = engine.new_context(profile, stream.address)
        self._engine, self.workspace = engine, workspace
        cuda().synchronize(stream.address)
        self._scratch: Any = None
        self._capture_at, self._failures = 0.0, 0
        self.pixels = DeviceView.empty(engine.shapes[profile], np.uint8)
        self._bind("pixels", self.pixels.address)
        if any(engine.native.get_tensor_dtype(name) != library().float32 for name in outputs):
            raise ModelError(f"The network must have the float32 outputs {', '.join(outputs)}.")
        self.shapes = [tuple(self._context.get_tensor_shape(name)) for name in outputs]

    def _bind(self, name: str, address: int) -> None:
        require(self._context.set_tensor_address(name, address), f"bind {name}")

    def _use_scratch(self, scratch: Any) -> None:
        self._graph = None  # It holds the old block's address.
        self._context.set_device_memory(scratch.address, scratch.size)
        self._scratch = scratch

    def warm_up(self, scratch: Any) -> None:
        """Run the engine once on a stream of its own, since a first run may compile for seconds.

        Args:
            scratch: Device memory of the engine's `scratch_bytes`, which nothing else is using.
        """
        stream = cuda().Stream()
        self._use_scratch(scratch)
        self.run_engine(stream.address)
        cuda().synchronize(stream.address)

    def run_engine(self, stream: int) -> None:
        """Queue the engine alone, without the kernels around it.

        Args:
            stream: The address of a CUDA stream.
        """
        require(self._context.execute_async_v3(stream), "run the engine")

    @abstractmethod
    def _enqueue(self) -> None: ...

    @property
    def is_captured(self) -> bool:
        """Whether `launch` will replay a CUDA graph."""
        return self._graph is not None and self._scratch is self.workspace.scratch

    def launch(self) -> None:
        """Queue all of its work on the workspace's batch. The caller must lock the workspace."""
        stream = self.workspace.stream
        if self.is_captured:
            self._graph.launch(stream)
            return
        if self._scratch is not self.workspace.scratch:
            self._use_scratch(self.workspace.scratch)
        self._enqueue()  # TensorRT must run once with these settings before it is captured.
        if time.monotonic() < self._capture_at:
            return
        cuda().synchronize(stream)
        try:
            with capturing:
                self._graph = cuda().Graph(stream, self._enqueue)
        except BackendError as error:
            # Another thread that waits for the whole device breaks a capture, so try again later.
            level = logging.DEBUG if self._failures else logging.WARNING
            log.log(level, "Running without a CUDA graph for now, which is slower. %s", error)
            self._capture_at = time.monotonic() + CAPTURE_RETRY_SECONDS * 2**self._failures
            self._failures += 1


class LocateRunner(Runner):
    """Finds the faces in the workspace's frames, and leaves them in the workspace.

    Args:
        workspace: Where it runs.
        engine: A locator's engine.
        profile: An index into the engine's shapes.
        setup: The settings, which give the locator's threshold.

    Attributes:
        outputs: The engine's twelve outputs, on the GPU.

    Raises:
        ModelError: The outputs do not have YuNet's layout.
    """

    def __init__(self, workspace: Workspace, engine: Engine, profile: int, setup: Setup) -> None:
        super().__init__(workspace, engine, profile, LOCATOR_OUTPUTS)
        slots, height, width, _ = self.pixels.shape
        cells = [(height // stride) * (width // stride) for stride in (8, 16, 32)]
        if self.shapes != [(slots, count, numbers) for numbers in (1, 1, 4, 10) for count in cells]:
            raise ModelError(f"The locator does not have YuNet's layout: it gives {self.shapes}.")
        self.outputs = [DeviceView.empty(shape, np.float32) for shape in self.shapes]
        for name, output in zip(LOCATOR_OUTPUTS, self.outputs, strict=True):
            self._bind(name, output.address)
        self._canvas, self._threshold = (slots, width, height), setup.locator.threshold
        self._candidates = cuda().DeviceMemory(cuda().find_faces_workspace(*self._canvas))

    def _enqueue(self) -> None:
        workspace = self.workspace
        cuda().draw_levels(
            workspace.batch.address, *self._canvas, self.pixels.address, workspace.stream
        )
        self.run_engine(workspace.stream)
        self.decode()

    def decode(self) -> None:
        """Queue only the last step, which turns the engine's outputs into the workspace's faces."""
        workspace = self.workspace
        cuda().find_faces(
            workspace.batch.address,
            *self._canvas,
            [output.address for output in self.outputs],
            self._threshold,
            limits.FACES,
            workspace.faces.address,
            self._candidates.address,
            workspace.stream,
        )


class ScoreRunner(Runner):
    """Scores a fixed number of the workspace's faces, and brings the results back in one copy.

    Args:
        workspace: Where it runs.
        engine: A backbone's engine.
        profile: An index into the engine's shapes.
        setup: The settings, with the stage as their bundle.

    Attributes:
        capacity: How many faces one launch scores.
        features: The engine's features, on the GPU.

    Raises:
        ModelError: The outputs are not as the bundle describes them.
    """

    def __init__(self, workspace: Workspace, engine: Engine, profile: int, setup: Setup) -> None:
        super().__init__(workspace, engine, profile, BACKBONE_OUTPUTS)
        setup.check_outputs(self.pixels.shape[0], self.shapes)
        described, gaussians = setup.bundle.description, setup.bundle.gaussians
        self._views = views = described.views
        self.capacity = faces = self.pixels.shape[0] // views.count
        self.features = DeviceView.empty(self.shapes[0], np.float32)
        self._kernel = cuda().Mahalanobis(
            np.concatenate([view.means for view in gaussians]),
            np.concatenate([view.factors for view in gaussians]),
            views.count,
        )
        self._sums = DeviceView.from_host(np.zeros(self._kernel.workspace(faces), np.uint8))

        layout = {
            "counts": (cuda().SLOTS,),
            "faces": (faces, FACE_FLOATS),
            "quality": (faces, len(Quality._fields)),
            "heads": (views.count, faces, described.head_width),
            "distances": (views.count, faces, gaussians[0].count),
            # The features come back to the host only where a refit needs them.
            "features": (views.count, faces, described.features if setup.bundle.refit else 0),
            # Each view's own minimum is of no use, since the policy adds the views up first.
            "confidence": (views.count, faces),
            "nearest": (views.count, faces),
        }
        sizes = [-(-4 * math.prod(shape) // _ALIGNMENT) * _ALIGNMENT for shape in layout.values()]
        offsets = dict(zip(layout, np.cumsum([0, *sizes]).tolist(), strict=False))
        self._results = cuda().DeviceMemory(sum(sizes))
        self._host_results = pinned_empty((sum(sizes),))
        self._at = {name: self._results.address + offset for name, offset in offsets.items()}
        self._host: dict[str, NDArray[Any]] = {
            name: np.ndarray(
                shape,
                np.int32 if name == "counts" else np.float32,
                self._host_results,
                offsets[name],
            )
            for name, shape in layout.items()
        }
        self._bind("features", self.features.address)
        self._bind("head", self._at["heads"])

    def _enqueue(self) -> None:
        workspace, at, faces = self.workspace, self._at, self.capacity
        cuda().copy(at["counts"], workspace.counts, self._host["counts"].nbytes, workspace.stream)
        cuda().cut_views(
            workspace.batch.address,
            workspace.faces.address,
            limits.FACES,
            faces,
            self._views.geometry,
            at["faces"],
            self.pixels.address,
            at["quality"],
            workspace.stream,
        )
        self.run_engine(workspace.stream)
        self._kernel.score(
            self.features.address,
            False,
            faces,
            self.features.shape[1],
            at["confidence"],
            at["nearest"],
            at["distances"],
            self._sums.address,
            workspace.stream,
        )
        if size := self._host["features"].nbytes:
            cuda().copy(at["features"], self.features.address, size, workspace.stream)
        cuda().copy(
            self._host_results.ctypes.data,
            self._results.address,
            self._results.size,
            workspace.stream,
        )

    def infer(self, pixels: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Run the engine alone, and return its features and its head.

        Args:
            pixels: Pictures that fill the engine's whole input.
        """
        workspace = self.workspace
        workspace.write(self.pixels.address, pixels)
        self.run_engine(workspace.stream)
        return (
            workspace.read(self.features.address, self.shapes[0], np.float32),
            workspace.read(self._at["heads"], self.shapes[1], np.float32),
        )

    def collect(self, first: int) -> tuple[list[int], ViewScores]:
        """Wait for the last launch, and return its results.

        Args:
            first: How many of the batch's faces earlier launches have scored.

        Returns:
            The number of faces in each frame, and the scores of the faces that this launch took.
        """
        cuda().synchronize(self.workspace.stream)
        host = self._host
        counts = host["counts"].tolist()
        parts = (
            host["faces"],
            host["quality"],
            host["heads"].swapaxes(0, 1),
            host["distances"].swapaxes(0, 1),
            host["features"].swapaxes(0, 1),
        )
        return counts, ViewScores(*(part[: sum(counts) - first].copy() for part in parts))
