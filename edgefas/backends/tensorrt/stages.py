"""The two runs of GPU work that a frame goes through, each replayed as one CUDA graph."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas import limits
from edgefas.backends.base import Setup
from edgefas.backends.tensorrt.engines import library
from edgefas.boxes import FACE_FLOATS
from edgefas.errors import BackendError, ModelError
from edgefas.evidence import Readings
from edgefas.gpu.arrays import DeviceView, pinned_empty
from edgefas.gpu.runtime import capturing, cuda
from edgefas.networks import BACKBONE_OUTPUTS, LOCATOR_OUTPUTS
from edgefas.probes import PROBES, probe_outputs, probe_views
from edgefas.views import Quality

log = logging.getLogger(__name__)
_ALIGNMENT = 256  # TensorRT's, in bytes


def _require(succeeded: object, step: str) -> None:
    """TensorRT reports failure by returning False or None."""
    if not succeeded:
        raise BackendError(f"TensorRT could not {step}; its reason is printed above.")


class Workbench:
    """What the stages share: a stream, the batch of frames, and the faces found in it."""

    def __init__(self) -> None:
        self._stream = cuda().Stream()
        self.stream: int = self._stream.address
        self.host_batch = cuda().Batch()
        self.batch = cuda().DeviceMemory(self.host_batch.size)
        self.faces = DeviceView.empty((cuda().SLOTS, limits.FACES, FACE_FLOATS), np.float32)

    def send_batch(self) -> None:
        cuda().copy(self.batch.address, self.host_batch.address, self.batch.size, self.stream)


class Stage(ABC):
    """One profile of an engine, with the kernels around it."""

    def __init__(self, bench: Workbench, engine: Any, profile: int, outputs: Sequence[str]) -> None:
        self.bench, self._engine = bench, engine
        shape = tuple(engine.get_tensor_profile_shape("pixels", profile)[0])
        self.pixels = DeviceView.empty(shape, np.uint8)
        self._context = context = engine.create_execution_context()
        _require(context, "make an execution context")
        _require(context.set_optimization_profile_async(profile, bench.stream), "set a profile")
        _require(context.set_input_shape("pixels", shape), "set the input's shape")
        self.bind("pixels", self.pixels.address)
        if any(engine.get_tensor_dtype(name) != library().float32 for name in outputs):
            raise ModelError(f"The network must have the float32 outputs {', '.join(outputs)}.")
        self.shapes = [tuple(context.get_tensor_shape(name)) for name in outputs]
        self._graph: Any = None
        self._is_warm = False

    def bind(self, name: str, address: int) -> None:
        _require(self._context.set_tensor_address(name, address), f"bind {name}")

    def run_engine(self) -> None:
        _require(self._context.execute_async_v3(self.bench.stream), "run the engine")

    @abstractmethod
    def enqueue(self) -> None: ...

    def launch(self) -> None:
        stream = self.bench.stream
        if self._graph is not None:
            self._graph.launch(stream)
            return
        self.enqueue()
        if not self._is_warm:  # TensorRT must have run once before it is captured
            self._is_warm = True
            cuda().synchronize(stream)
            try:
                with capturing:
                    self._graph = cuda().Graph(stream, self.enqueue)
            except BackendError as error:
                log.warning("Running without a CUDA graph, which is slower. %s", error)


class Locate(Stage):
    """Frames to faces."""

    def __init__(self, bench: Workbench, engine: Any, profile: int, threshold: float) -> None:
        super().__init__(bench, engine, profile, LOCATOR_OUTPUTS)
        slots, height, width, _ = self.pixels.shape
        cells = [(height // stride) * (width // stride) for stride in (8, 16, 32)]
        if self.shapes != [(slots, count, numbers) for numbers in (1, 1, 4, 10) for count in cells]:
            raise ModelError(f"The locator does not have YuNet's layout: it gives {self.shapes}.")
        self._outputs = [DeviceView.empty(shape, np.float32) for shape in self.shapes]
        for name, output in zip(LOCATOR_OUTPUTS, self._outputs, strict=True):
            self.bind(name, output.address)
        self._canvas, self._threshold = (slots, width, height), threshold
        self._workspace = cuda().DeviceMemory(cuda().find_faces_workspace(*self._canvas))

    def enqueue(self) -> None:
        bench = self.bench
        cuda().draw_levels(bench.batch.address, *self._canvas, self.pixels.address, bench.stream)
        self.run_engine()
        cuda().find_faces(
            bench.batch.address,
            *self._canvas,
            [output.address for output in self._outputs],
            self._threshold,
            limits.FACES,
            bench.faces.address,
            self._workspace.address,
            bench.stream,
        )


class Score(Stage):
    """A fixed number of faces to their readings, which come back in a single copy."""

    def __init__(self, bench: Workbench, engine: Any, profile: int, setup: Setup) -> None:
        super().__init__(bench, engine, profile, BACKBONE_OUTPUTS)
        setup.check_outputs(self.pixels.shape[0], self.shapes)
        self._views = views = setup.bundle.description.views
        self.capacity = faces = self.pixels.shape[0] // views.count
        self._features = DeviceView.empty(self.shapes[0], np.float32)
        self._kernels = [gaussians.on_device for gaussians in setup.bundle.gaussians]
        self._workspace = cuda().DeviceMemory(self._kernels[0].workspace(faces))

        layout = {
            "counts": (cuda().SLOTS,),
            "faces": (faces, FACE_FLOATS),
            "quality": (faces, len(Quality._fields)),
            "heads": (views.count, faces, 2),
            "distances": (views.count, faces, setup.bundle.gaussians[0].count),
            "unused": (2, faces),  # each view's own minimum; the policy adds the views first
        }
        sizes = [-(-4 * math.prod(shape) // _ALIGNMENT) * _ALIGNMENT for shape in layout.values()]
        offsets = dict(zip(layout, np.cumsum([0, *sizes]).tolist(), strict=False))
        self._results = cuda().DeviceMemory(sum(sizes))
        self._landing = pinned_empty((sum(sizes),))
        self._at = {name: self._results.address + offset for name, offset in offsets.items()}
        self._host: dict[str, NDArray[Any]] = {
            name: np.ndarray(
                shape, np.int32 if name == "counts" else np.float32, self._landing, offsets[name]
            )
            for name, shape in layout.items()
        }
        self.bind("features", self._features.address)
        self.bind("head", self._at["heads"])

    def enqueue(self) -> None:
        bench, at, faces = self.bench, self._at, self.capacity
        counts = bench.batch.address + cuda().COUNTS_OFFSET
        cuda().copy(at["counts"], counts, self._host["counts"].nbytes, bench.stream)
        cuda().cut_views(
            bench.batch.address,
            bench.faces.address,
            limits.FACES,
            faces,
            self._views.geometry,
            at["faces"],
            self.pixels.address,
            at["quality"],
            bench.stream,
        )
        self.run_engine()
        for view, kernel in enumerate(self._kernels):
            kernel.score(
                self._features.address + view * faces * self._features.strides[0],
                False,
                faces,
                self._features.shape[1],
                at["unused"],
                at["unused"] + 4 * faces,
                at["distances"] + view * self._host["distances"].strides[0],
                self._workspace.address,
                bench.stream,
            )
        cuda().copy(
            self._landing.ctypes.data, self._results.address, self._results.size, bench.stream
        )

    def probe(self) -> NDArray[np.float32]:
        """The engine's outputs on the probes, each in at least one row."""
        rows, stream, results = self.pixels.shape[0], self.bench.stream, []
        for first in range(0, PROBES, rows):
            pixels = probe_views(self._views.size)[np.arange(first, first + rows) % PROBES]
            cuda().copy(self.pixels.address, pixels.ctypes.data, pixels.nbytes, stream)
            self.run_engine()
            cuda().copy(
                self._landing.ctypes.data, self._results.address, self._results.size, stream
            )
            cuda().synchronize(stream)
            results.append(
                probe_outputs(self._features.to_host(), self._host["heads"].reshape(-1, 2))
            )
        return np.concatenate(results)

    def collect(self, first: int) -> tuple[list[int], Readings]:
        """Waits. Gives the faces in each frame, and the readings of those from `first` on."""
        cuda().synchronize(self.bench.stream)
        host = self._host
        counts = host["counts"].tolist()
        parts = (
            host["faces"],
            host["quality"],
            host["heads"].swapaxes(0, 1),
            host["distances"].swapaxes(0, 1),
        )
        return counts, Readings(*(part[: sum(counts) - first].copy() for part in parts))
