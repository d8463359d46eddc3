"""Before an engine is used, a made-up frame must give on the GPU what it gives on the CPU.

Each step's output is compared by itself, in order, so that a failure names the step at fault.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgefas import _cpu
from edgefas._helpers import limits
from edgefas.backends.base import Setup
from edgefas.backends.tensorrt.references import made_up_faces, made_up_frame, reference_outputs
from edgefas.backends.tensorrt.runners import LocateRunner, Runner, ScoreRunner
from edgefas.backends.tensorrt.shapes import Size
from edgefas.gpu.runtime import cuda
from edgefas.graphs.golden_inputs import GOLDEN_COUNT, golden_error, golden_inputs, golden_outputs
from edgefas.graphs.networks import VARIANCE, Variant, logit_columns
from edgefas.pipeline.boxes import FACE_FLOATS, SCORE

MAX_PIXEL_ERROR = 2
"""In levels of 255. A fused multiply and add can move a filter's weight by one part in 256."""
MAX_LOGIT_ERROR = {"int8-tensorrt": 0.15, "fp16": 0.05, "fp32": 0.05}
MAX_FEATURE_ERROR = {"int8-tensorrt": 0.15, "fp16": 0.03, "fp32": 0.03}
MAX_DISTANCE_ERROR = {"int8-tensorrt": 0.06, "fp16": 0.02, "fp32": 0.02}
"""INT8's limits are wider because one value that rounds the other way changes many after it."""

AnyRunner = TypeVar("AnyRunner", bound=Runner)


class Deviation(NamedTuple):
    """How far one quantity is from its reference value, at worst."""

    step: str
    quantity: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit  # NaN fails

    def __str__(self) -> str:
        return f"{self.quantity} off by {self.error:.2g} (limit {self.limit:.2g})"


def _worst(actual: ArrayLike, expected: ArrayLike, floor: float | None = None) -> float:
    """The largest difference. With a `floor`, it is relative to that plus the expected size."""
    actual, expected = np.asarray(actual, np.float32), np.asarray(expected, np.float32)
    if actual.shape != expected.shape:
        return np.inf
    with np.errstate(all="ignore"):
        errors = np.abs(actual - expected) / (1 if floor is None else floor + np.abs(expected))
    return float(errors.max(initial=0))


class Check(ABC, Generic[AnyRunner]):
    """Making one does the CPU's slow part, which needs no workspace."""

    @abstractmethod
    def __call__(self, runner: AnyRunner) -> Iterator[Deviation]:
        """Run the frame as a real one runs, and compare. The caller holds the workspace."""


class LocatorCheck(Check[LocateRunner]):
    """Checks the resize, the locator's engine and the decoding."""

    def __init__(self, setup: Setup, variant: Variant, size: Size) -> None:
        width, height = size
        frame, self._threshold = made_up_frame(), setup.locator.threshold
        self._levels = [(0, width - 6, height - 131), (height - 128, 192, 128)]
        self._job = frame.on_host(), frame.format, self._levels, width, height
        self._canvas = _cpu.draw_levels(*self._job)
        self._outputs = reference_outputs(setup.locator.network, variant, self._canvas)

    def __call__(self, runner: LocateRunner) -> Iterator[Deviation]:
        shared = runner.workspace
        slots = sorted({0, runner.pixels.shape[0] - 1})
        (frame,) = shared.uploads.send([made_up_frame()])
        shared.set_frames(dict.fromkeys(slots, (frame, self._levels)))
        runner.launch()
        for slot in slots:
            canvas, *outputs = (
                shared.read(part.address + slot * part.strides[0], (1, *part.shape[1:]), part.dtype)
                for part in (runner.pixels, *runner.outputs)
            )
            yield Deviation("resize", "pixels", _worst(canvas, self._canvas), MAX_PIXEL_ERROR)
            errors = [_worst(*pair, 1) for pair in zip(outputs, self._outputs, strict=True)]
            yield Deviation("locator", "scores", float(np.max(errors[:6])), 0.02)
            yield Deviation("locator", "boxes", float(np.max(errors[6:])), 0.05)
            yield self._decoded(runner, slot, outputs)

        # A locator need not find any face in the frame, so the decoder is also given some.
        planted = self._planted()
        for part, values in zip(runner.outputs, planted, strict=True):
            shared.write(part.address + slots[-1] * part.strides[0], values)
        runner.decode()
        yield self._decoded(runner, slots[-1], planted)

    def _planted(self) -> list[NDArray[np.float32]]:
        """Outputs with clusters of faces at every stride, which partly hide one another."""
        random = np.random.default_rng(0)
        outputs = [np.zeros_like(output) for output in self._outputs]
        for head in range(3):
            starts = random.integers(outputs[head].shape[1] - 3, size=(6, 1))
            cells = (starts + np.arange(3)).ravel()
            for part, (low, high) in enumerate(((0.6, 1), (0.6, 1), (0, 1.5), (-1, 2))):
                values = outputs[3 * part + head][0]
                values[cells] = random.uniform(low, high, values[cells].shape)
        return outputs

    def _decoded(
        self, runner: LocateRunner, slot: int, outputs: list[NDArray[np.float32]]
    ) -> Deviation:
        shared = runner.workspace
        expected = _cpu.find_faces(*self._job, outputs, self._threshold, limits.FACES)
        count = shared.read(shared.counts, (cuda().SLOTS,), np.int32)[slot]
        address = shared.faces.address + slot * shared.faces.strides[0]
        faces = shared.read(address, (count.clip(0, limits.FACES), FACE_FLOATS), np.float32)
        error = _worst(faces[:, : SCORE + 1], expected[:, : SCORE + 1])
        return Deviation("decoding", "faces", error, 0.01)


class BackboneCheck(Check[ScoreRunner]):
    """Checks one stage's views, quality, engine and distances."""

    def __init__(self, setup: Setup, variant: Variant) -> None:
        self._setup, self._variant, self._faces = setup, variant, made_up_faces()
        self._views, self._quality = setup.bundle.description.views.cut(
            made_up_frame(), self._faces
        )
        rows = self._views.reshape(-1, *self._views.shape[2:])
        outputs = reference_outputs(setup.backbone, variant, rows)
        setup.check_outputs(len(rows), (output.shape for output in outputs))
        self._features, self._heads = (part.reshape(*self._views.shape[:2], -1) for part in outputs)

    def _distances(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        gaussians = self._setup.bundle.gaussians
        return np.array([g.distances(rows) for g, rows in zip(gaussians, features, strict=True)])

    def __call__(self, runner: ScoreRunner) -> Iterator[Deviation]:
        shared, variant = runner.workspace, self._variant
        which = np.arange(runner.capacity) % len(self._faces)
        shared.set_faces(shared.uploads.send([made_up_frame()])[0], self._faces[which])
        runner.launch()
        view_scores = runner.collect(0)[1]

        expected: NDArray[Any] = self._views[:, which]
        views = shared.read(runner.pixels.address, expected.shape, np.uint8)
        yield Deviation("views", "pixels", _worst(views, expected), MAX_PIXEL_ERROR)
        error = _worst(view_scores.faces[:, :SCORE], self._faces[which, :SCORE])
        yield Deviation("views", "boxes", error, 0)
        error = _worst(view_scores.quality, self._quality[which], 0.2)
        yield Deviation("quality", "measures", error, 0.02)

        heads, expected = view_scores.heads.swapaxes(0, 1), self._heads[:, which]
        logits = logit_columns(heads.shape[2])
        error = _worst(heads[..., logits], expected[..., logits])
        yield Deviation("backbone", "logits", error, MAX_LOGIT_ERROR[variant])
        error = _worst(heads[..., VARIANCE], expected[..., VARIANCE], 1)
        yield Deviation("backbone", "variance", error, MAX_LOGIT_ERROR[variant])
        expected = self._features[:, which]
        features = shared.read(runner.features.address, expected.shape, np.float32)
        with np.errstate(all="ignore"):
            lengths = [np.linalg.norm(rows, axis=2) for rows in (features - expected, expected)]
        error = float(np.max(lengths[0] / lengths[1].clip(1e-6)))
        yield Deviation("backbone", "features", error, MAX_FEATURE_ERROR[variant])
        distances = self._distances(features)
        error = _worst(distances, self._distances(expected), 1)
        yield Deviation("backbone", "distances", error, MAX_DISTANCE_ERROR[variant])

        error = _worst(view_scores.distances.swapaxes(0, 1), distances, 1)
        yield Deviation("distances", "values", error, 0.001)
        if runner.capacity == 1 and not self._setup.tta:  # The stored logits are not averaged.
            yield self._against_export(runner)

    def _against_export(self, runner: ScoreRunner) -> Deviation:
        """The CPU's values come from the same derived graph. These come from before it was made."""
        bundle, (rows, size, *_) = self._setup.bundle, runner.pixels.shape
        batches = np.split(golden_inputs(size), GOLDEN_COUNT // rows)
        outputs = np.concatenate([golden_outputs(*runner.infer(batch)) for batch in batches])
        error = golden_error(outputs, bundle.golden_outputs)
        limit = bundle.description.corrections[self._variant].golden_tolerance
        return Deviation("backbone", "the bundle's reference outputs", error, limit)
