"""Checks, before an engine is used, that a synthetic frame gives the CPU's results on the GPU.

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
    """How far one quantity is from its reference value, at worst.

    Attributes:
        step: The step of the pipeline that computes it, such as "resize".
        quantity: What was compared, such as "pixels".
        error: The difference that was found.
        limit: The largest difference that passes.
    """

    step: str
    quantity: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        """Whether the error is within the limit."""
        return self.error <= self.limit  # NaN fails

    def __str__(self) -> str:
        return f"{self.quantity} off by {self.error:.2g} (limit {self.limit:.2g})"


def _worst(actual: ArrayLike, expected: ArrayLike, floor: float | None = None) -> float:
    """Return the largest difference. With a `floor`, it is relative to `floor + |expected|`."""
    actual, expected = np.asarray(actual, np.float32), np.asarray(expected, np.float32)
    if actual.shape != expected.shape:
        return np.inf
    with np.errstate(all="ignore"):
        errors = np.abs(actual - expected) / (1 if floor is None else floor + np.abs(expected))
    return float(errors.max(initial=0))


class Check(ABC, Generic[AnyRunner]):
    """The self-check of one engine.

    The constructor computes the CPU's results. That is slow, but needs no lock on the workspace.
    """

    @abstractmethod
    def __call__(self, runner: AnyRunner) -> Iterator[Deviation]:
        """Run the synthetic frame in the same way as a real one, and yield each comparison.

        Args:
            runner: One profile of the engine. The caller must lock its workspace.
        """


class LocatorCheck(Check[LocateRunner]):
    """Checks the resize, the locator's engine and the decoding.

    Args:
        setup: The settings, which give the locator.
        variant: The engine's variant.
        size: The engine's width and height.
    """

    def __init__(self, setup: Setup, variant: Variant, size: Size) -> None:
        width, height = size
        frame, self._threshold = made_up_frame(), setup.locator.threshold
        self._levels = [(0, width - 6, height - 131), (height - 128, 192, 128)]
        self._job = frame.on_host(), frame.format, self._levels, width, height
        self._canvas = _cpu.draw_levels(*self._job)
        self._outputs = reference_outputs(setup.locator.network, variant, self._canvas)

    def __call__(self, runner: LocateRunner) -> Iterator[Deviation]:
        """Compare each step with the CPU's, in the first and the last place of the batch."""
        workspace = runner.workspace
        slots = sorted({0, runner.pixels.shape[0] - 1})
        (frame,) = workspace.uploads.send([made_up_frame()])
        workspace.set_frames(dict.fromkeys(slots, (frame, self._levels)))
        runner.launch()
        for slot in slots:
            canvas, *outputs = (
                workspace.read(
                    part.address + slot * part.strides[0], (1, *part.shape[1:]), part.dtype
                )
                for part in (runner.pixels, *runner.outputs)
            )
            yield Deviation("resize", "pixels", _worst(canvas, self._canvas), MAX_PIXEL_ERROR)
            errors = [_worst(*pair, 1) for pair in zip(outputs, self._outputs, strict=True)]
            yield Deviation("locator", "scores", float(np.max(errors[:6])), 0.02)
            yield Deviation("locator", "boxes", float(np.max(errors[6:])), 0.05)
            yield self._decoded(runner, slot, outputs)

        # A locator need not find any face in the frame, so the decoder is also given some.
        synthetic = self._synthetic_outputs()
        for part, values in zip(runner.outputs, synthetic, strict=True):
            workspace.write(part.address + slots[-1] * part.strides[0], values)
        runner.decode()
        yield self._decoded(runner, slots[-1], synthetic)

    def _synthetic_outputs(self) -> list[NDArray[np.float32]]:
        """Make locator outputs with clusters of overlapping faces at every stride."""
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
        workspace = runner.workspace
        expected = _cpu.find_faces(*self._job, outputs, self._threshold, limits.FACES)
        count = workspace.read(workspace.counts, (cuda().SLOTS,), np.int32)[slot]
        address = workspace.faces.address + slot * workspace.faces.strides[0]
        faces = workspace.read(address, (count.clip(0, limits.FACES), FACE_FLOATS), np.float32)
        error = _worst(faces[:, : SCORE + 1], expected[:, : SCORE + 1])
        return Deviation("decoding", "faces", error, 0.01)


class BackboneCheck(Check[ScoreRunner]):
    """Checks one stage's views, quality, engine and distances.

    Args:
        setup: The settings, with the stage as their bundle.
        variant: The engine's variant.
    """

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
        """Compare each step with the CPU's, on a batch that is full of faces."""
        workspace, variant = runner.workspace, self._variant
        which = np.arange(runner.capacity) % len(self._faces)
        workspace.set_faces(workspace.uploads.send([made_up_frame()])[0], self._faces[which])
        runner.launch()
        view_scores = runner.collect(0)[1]

        expected: NDArray[Any] = self._views[:, which]
        views = workspace.read(runner.pixels.address, expected.shape, np.uint8)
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
        features = workspace.read(runner.features.address, expected.shape, np.float32)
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
        """Compare the engine with the golden outputs that the bundle stored at export.

        The CPU's reference values come from the same derived graph as the engine, so only this
        comparison can show a fault in deriving it.
        """
        bundle, (rows, size, *_) = self._setup.bundle, runner.pixels.shape
        batches = np.split(golden_inputs(size), GOLDEN_COUNT // rows)
        outputs = np.concatenate([golden_outputs(*runner.infer(batch)) for batch in batches])
        error = golden_error(outputs, bundle.golden_outputs)
        limit = bundle.description.corrections[self._variant].golden_tolerance
        return Deviation("backbone", "the bundle's reference outputs", error, limit)
