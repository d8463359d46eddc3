"""Runs batches of frames through the stages. Only the scores come back from the device."""

import itertools
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.base import Backend, Setup
from edgefas.backends.tensorrt.engines import Shapes, library, load_engine
from edgefas.backends.tensorrt.stages import Locate, Score, Workbench
from edgefas.backends.tensorrt.uploads import Uploads
from edgefas.errors import BackendError
from edgefas.evidence import Readings
from edgefas.frames import Frame
from edgefas.gpu.arrays import DeviceView
from edgefas.gpu.runtime import cuda
from edgefas.locator import Canvas, plan_canvas
from edgefas.networks import Form
from edgefas.probes import probe_error
from edgefas.views import Views

log = logging.getLogger(__name__)
_BATCHES = (1, 4, 16)
"""Of frames, and of faces. Others are padded to one of these."""
_BATCH_PIXELS = 16 << 20
_LOCATOR_ENGINES = 4


def backbone_shapes(views: Views) -> Shapes:
    return [(faces * views.count, views.size, views.size, 3) for faces in _BATCHES]


def locator_shapes(width: int, height: int) -> Shapes:
    return [
        (n, height, width, 3) for n in _BATCHES if n == 1 or n * width * height <= _BATCH_PIXELS
    ]


def engine_size(canvas: Canvas) -> tuple[int, int]:
    """An engine has a fixed size, so a few sizes must serve all frames: 384, 640, 1280, ..."""
    width, height = (
        384 if side <= 384 else 640 << ((side - 1) // 640).bit_length() for side in canvas[:2]
    )
    return max(width, 640), height


def _profile_for(count: int) -> int:
    return min(sum(size < count for size in _BATCHES), len(_BATCHES) - 1)


class TensorRtBackend(Backend):
    name = "tensorrt"
    batch = 4 * _BATCHES[-1]  # several, so that uploads overlap with work

    def __init__(self, setup: Setup) -> None:
        self.device = cuda().describe_device()["name"]
        library()
        forms = self.candidates(setup, {"int8": "int8-tensorrt", "fp16": "fp16", "fp32": "fp32"})
        self._setup = setup
        self._lock = threading.Lock()
        self._bench = Workbench()
        self._uploads = Uploads()
        # Not the stages' stream: another thread may be capturing that while a frame is handed in.
        self.stream = self._uploads.stream
        self._locate_stages = lru_cache(_LOCATOR_ENGINES)(self._make_locate_stages)
        self._faces_per_frame = 1.0
        with self._exclusive():
            self.form, self._score_stages = self._first_working(forms)
            # Capture now, so that faults show at once and no crowd has to wait for it.
            self._bench.send_batch()
            for stage in self._score_stages:
                stage.launch()
            self._locate_stages(640, 384)[0].launch()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        extension = cuda()  # after a fork this raises, where the lock might hang
        with self._lock:
            scope = extension.DeviceScope()
            try:
                extension.order_streams(self.stream, self._bench.stream)
                yield
            finally:
                # After an error too, nothing may still be reading the caller's frames.
                extension.synchronize(self._bench.stream)
                del scope

    def lap(self, stage: str) -> None:
        if self.on_lap:
            cuda().synchronize(self._bench.stream)
            self.on_lap(stage)

    def _first_working(self, forms: Sequence[Form]) -> tuple[Form, list[Score]]:
        """An engine can build and still be wrong, so each must first reproduce the probes."""
        setup, (form, *fallbacks) = self._setup, forms
        shapes = backbone_shapes(setup.bundle.description.views)
        try:
            engine = load_engine(setup.backbone, form, shapes)
            stages = [Score(self._bench, engine, i, setup) for i in range(len(shapes))]
            tolerance = setup.bundle.description.corrections[form].probe_tolerance
            for stage in stages:
                error = probe_error(stage.probe(), setup.bundle.probe_outputs)
                if not error <= tolerance:
                    raise BackendError(
                        f"On this GPU the {form} engine is {error:.0%} off the model's reference "
                        f"outputs, and {tolerance:.0%} is allowed. Use another precision."
                    )
        except BackendError as error:
            if not fallbacks:
                raise
            log.warning("Using %s in place of %s. %s", fallbacks[0], form, error)
            return self._first_working(fallbacks)
        return form, stages

    def _make_locate_stages(self, width: int, height: int) -> list[Locate]:
        locator, shapes = self._setup.locator, locator_shapes(width, height)
        engine = load_engine(locator.network, "fp32" if self.form == "fp32" else "fp16", shapes)
        return [Locate(self._bench, engine, i, locator.threshold) for i in range(len(shapes))]

    def _canvas(self, frame: Frame) -> Canvas:
        return plan_canvas(*frame.size, self._setup.min_face_size)

    def _describe(self, frames: Sequence[Frame]) -> None:
        self._bench.host_batch.clear()
        for slot, frame in enumerate(frames):
            pixels, levels = frame.pixels, self._canvas(frame).levels
            assert isinstance(pixels, DeviceView)
            self._bench.host_batch.set_frame(
                slot, pixels.address, pixels.shape, pixels.strides, frame.format, levels
            )

    def _start_scoring(self, faces: int) -> Score:
        stage = self._score_stages[_profile_for(faces)]
        stage.launch()
        self.lap("score")
        return stage

    def _finish(self, stage: Score, frames: int) -> list[Readings]:
        """Collect, and score whatever faces the first launch had no room for."""
        counts, readings = stage.collect(0)
        parts, done, total = [readings], len(readings.faces), sum(counts)
        while done < total:
            self._bench.host_batch.set_faces(done, counts)
            self._bench.send_batch()
            parts.append(self._start_scoring(total - done).collect(done)[1])
            done += len(parts[-1].faces)
        if len(parts) > 1:
            readings = Readings(*map(np.concatenate, zip(*parts, strict=True)))
        edges = itertools.pairwise(itertools.accumulate(counts[:frames], initial=0))
        return [Readings(*(part[start:end] for part in readings)) for start, end in edges]

    def _batches(self, frames: Sequence[Frame]) -> Iterator[tuple[tuple[int, int], list[Frame]]]:
        """Runs of frames that one engine takes together."""
        for size, run in itertools.groupby(frames, lambda frame: engine_size(self._canvas(frame))):
            while batch := list(itertools.islice(run, locator_shapes(*size)[-1][0])):
                yield size, batch

    def read(self, frames: Sequence[Frame]) -> list[Readings]:
        readings: list[Readings] = []
        in_flight: tuple[Score, int] | None = None
        with self._exclusive():
            for size, batch in self._batches(frames):
                on_device = self._uploads.send(batch)  # while the batch before is being worked on
                self.lap("upload")
                if in_flight:
                    readings += self._finish(*in_flight)
                self._describe(on_device)
                self._bench.send_batch()
                self._locate_stages(*size)[_profile_for(len(batch))].launch()
                self.lap("locate")
                # Asking for the number of faces would stall the stream: guess as many as last time.
                in_flight = (
                    self._start_scoring(round(self._faces_per_frame * len(batch))),
                    len(batch),
                )
            if in_flight:
                readings += self._finish(*in_flight)
                self._faces_per_frame = sum(len(r.faces) for r in readings) / len(readings)
        return readings

    def read_faces(self, frame: Frame, faces: NDArray[np.float32]) -> Readings:
        bench = self._bench
        with self._exclusive():
            self._describe(self._uploads.send([frame]))
            bench.host_batch.set_faces(0, [len(faces)])
            bench.send_batch()
            cuda().copy(bench.faces.address, faces.ctypes.data, faces.nbytes, bench.stream)
            return self._finish(self._start_scoring(len(faces)), 1)[0]
