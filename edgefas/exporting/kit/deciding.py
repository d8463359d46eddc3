"""Decides faces in ONNX, by the rules of pipeline/policy.py and csrc/quality.

Each test is written so that a NaN fails it. Codes are floats until they leave the graph.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgefas.bundle import Bundle
from edgefas.exporting.formulas import FLOAT, INT32, Shape, Tensor
from edgefas.exporting.kit.resampling import Region
from edgefas.exporting.standalone import ScoreTensors
from edgefas.pipeline.policy import Policy, Thresholds
from edgefas.pipeline.scores import FARTHEST
from edgefas.pipeline.views import Quality, Views
from edgefas.results import Reason, Verdict

VERDICTS = (Verdict.UNCERTAIN, Verdict.LIVE, Verdict.SPOOF)
"""The verdict of each code. A buffer of zeros that was never written reads as uncertain."""
REASONS = (None, *Reason)
"""The reason of each code."""
_LIVE, _SPOOF = -VERDICTS.index(Verdict.LIVE), -VERDICTS.index(Verdict.SPOOF)
"""An outcome is minus a verdict's code, or else a reason's code."""
_code = REASONS.index


def _filters() -> np.ndarray[Any, Any]:
    """Return three 5 x 5 kernels: the pixel itself, a wide Laplacian, and Immerkaer's mask."""
    kernels = np.zeros((3, 1, 5, 5), np.float32)
    kernels[0, 0, 2, 2] = 1
    kernels[1, 0, ::2, ::2] = [[0, 1, 0], [1, -4, 1], [0, 1, 0]]
    kernels[2, 0, 1:4, 1:4] = np.outer([1, -2, 1], [1, -2, 1])
    return kernels


class Place(NamedTuple):
    """Where N faces lie.

    Attributes:
        box: Their boxes.
        width: The width of each one's frame.
        height: Its height.
    """

    box: Region
    width: Tensor
    height: Tensor

    def share(self, region: Region) -> Tensor:
        """Return a region's area divided by the box's."""
        return region.area() / self.box.area().at_least(1e-6)

    def surroundings(self, views: Views) -> Tensor:
        """Return the size of the context view's part that lies in the frame, in face sizes."""
        if views.count == 1:
            return self.box.width * 0
        return self.share(self.box.context(views, self.width, self.height)).then("Sqrt")


def measure_quality(face: Tensor, place: Place, views: Views) -> Tensor:
    """Return the (N, 7) rows of `Quality`.

    Args:
        face: The uint8 face views.
        place: Where the faces lie.
        views: The stage's view settings.
    """
    pixels = face.to(FLOAT).then("Transpose", perm=[0, 3, 1, 2])
    weights = np.array([29, 150, 77], np.float32).reshape(3, 1, 1)
    lumas = (((pixels * weights).reduce("Sum", 1) + 128) / 256).then("Floor").with_axes(1)
    filtered = lumas.then("Conv", _filters()).then("Abs")
    luma = filtered.take(0, 1)
    brightness, laplacian, residual = filtered.reduce("Mean", 2, 3).columns(3)
    contrast = ((luma * luma).reduce("Mean", 1, 2) - brightness * brightness).at_least(1)
    inner = pixels.then("Slice", [2, 2], [-2, -2], [2, 3])
    measures = {
        "brightness": brightness,
        "glare": (luma >= 245).to(FLOAT).reduce("Mean", 1, 2),
        "sharpness": laplacian / contrast.then("Sqrt"),
        "noise": residual * 0.2089,
        "colour": (inner.take([0, 1], 1) - inner.take([1, 2], 1))
        .then("Abs")
        .reduce("Mean", 1, 2, 3),
        "visible": place.share(place.box.clipped(place.width, place.height)),
        "surroundings": place.surroundings(views),
    }
    return face.graph.stack([measures[name] for name in Quality._fields])


class State(NamedTuple):
    """What is known of N faces after a stage. The first stage hands it to the second.

    Attributes:
        outcome: Minus the verdict's code, or the reason's code if the face is uncertain.
        live_probability: As for a Face.
        confidence: As for a Face.
        nearest: An index into `gaussian_names`, or -1.
        uncertainty: As for a Face.
        logit: The logit that the stage's thresholds were applied to.
        if_spoof: The outcome that a spoof gets, which a poor capture can make uncertain.
    """

    outcome: Tensor
    live_probability: Tensor
    confidence: Tensor
    nearest: Tensor
    uncertainty: Tensor
    logit: Tensor
    if_spoof: Tensor

    @classmethod
    def unpack(cls, rows: Tensor) -> "State":
        """Read what `pack` wrote. More columns may follow."""
        return cls(*rows.columns(len(cls._fields)))

    def pack(self) -> Tensor:
        """Return one row of floats for each face."""
        return self.outcome.graph.stack(self)

    def is_in_doubt(self) -> Tensor:
        """Tell which faces a second stage decides."""
        return self.outcome.equals(_code(Reason.AMBIGUOUS)) | self.outcome.equals(
            _code(Reason.UNFAMILIAR)
        )

    def outputs(self) -> dict[str, tuple[Tensor, Shape]]:
        """Return the outputs that every graph of the kit with a verdict has."""
        cases = ((self.outcome.equals(outcome), -outcome) for outcome in (_LIVE, _SPOOF))
        verdict = self.outcome.graph.select(*cases, otherwise=VERDICTS.index(Verdict.UNCERTAIN))
        values = {
            "verdict": verdict.to(INT32),
            "reason": self.outcome.at_least(0).to(INT32),
            "live_probability": self.live_probability,
            "confidence": self.confidence,
            "nearest": self.nearest.to(INT32),
            "uncertainty": self.uncertainty,
        }
        return {name: (value, ["faces"]) for name, value in values.items()}


def gaussian_names(bundle: Bundle) -> list[str]:
    """Return the names of the Gaussians of all a bundle's stages, each once."""
    return list(dict.fromkeys(g.name for s in bundle.stages for g in s.description.gaussians))


def _apply_thresholds(
    policy: Policy,
    views: Views,
    scores: Sequence[ScoreTensors],
    place: Place,
    names: Sequence[str],
    if_spoof: Tensor,
    first: State | None = None,
) -> State:
    """Apply one stage's thresholds to the views that each face is judged on."""
    graph, surroundings = if_spoof.graph, place.surroundings(views)
    has_context = surroundings >= views.min_surroundings

    def choose(values: Sequence[Any], condition: Tensor = has_context) -> Tensor:
        if len(values) == 1:
            return graph.constant(values[0])
        return graph.select((condition, values[1]), otherwise=values[0])

    def limit(read: Callable[[Thresholds], float]) -> Tensor:
        return choose([read(thresholds) for thresholds in policy.thresholds])

    logit, variance = choose([s.logit for s in scores]), choose([s.variance for s in scores])
    face_logit = choose([s.face_logit for s in scores])
    distances = choose([s.distances for s in scores], has_context.with_axes(1))
    if first is not None:
        share = limit(lambda t: t.first_stage_share)
        logit = share * first.logit + (1 - share) * logit
    distance, index = distances.reduce("Min", 1), distances.then("ArgMin", axis=1, keepdims=0)
    is_measured = (distances.reduce("Sum", 1) >= 0) & (distance < FARTHEST)
    is_valid = is_measured & (logit + face_logit + variance + surroundings).is_finite()

    def of_nearest(values: Sequence[float]) -> Tensor:
        return graph.constant(np.array(values, np.float32)).take(index)

    is_live = (
        (
            logit
            >= limit(
                lambda t: t.live_logit if policy.second else t.live_logit_at(policy.strictness)
            )
        )
        & (face_logit >= limit(lambda t: t.min_face_logit))
        & (of_nearest([g.live for g in policy.gaussians]) > 0)
    )
    must_ask = policy.second and policy.strictness == "strict"
    outcome = graph.select(
        (~is_valid, _code(Reason.INVALID_SCORE)),
        (distance > limit(lambda t: t.max_distance), _code(Reason.UNFAMILIAR)),
        (is_live, _code(Reason.AMBIGUOUS) if must_ask else _LIVE),
        (logit >= limit(lambda t: t.spoof_logit), _code(Reason.AMBIGUOUS)),
        otherwise=if_spoof,
    )
    probability = (limit(lambda t: t.slope) * logit + limit(lambda t: t.offset)).then("Sigmoid")
    nearest = of_nearest([names.index(g.name) for g in policy.gaussians])
    return State(
        outcome,
        graph.select((is_valid, probability), otherwise=0),
        graph.select((is_measured, distance.then("Neg")), otherwise=-FARTHEST),
        graph.select((is_measured, nearest), otherwise=-1),
        graph.select((variance.is_finite(), variance), otherwise=FARTHEST)
        if first is None
        else first.uncertainty,
        logit,
        if_spoof,
    )


def decide_first(
    bundle: Bundle, policy: Policy, scores: Sequence[ScoreTensors], place: Place, quality: Tensor
) -> State:
    """Apply the gates and the first stage's thresholds.

    Args:
        bundle: The model.
        policy: Its policy.
        scores: The first stage's scores, on one view and on two.
        place: Where the faces lie.
        quality: The result of `measure_quality`.
    """
    graph, gates = quality.graph, policy.gates
    measured = dict(zip(Quality._fields, quality.columns(len(Quality._fields)), strict=True))
    if_spoof = graph.select(
        (measured["glare"] > gates.max_glare_to_accuse, _code(Reason.TOO_BRIGHT)),
        (measured["sharpness"] < gates.min_sharpness_to_accuse, _code(Reason.BLURRED)),
        otherwise=_SPOOF,
    )
    views = bundle.description.views
    state = _apply_thresholds(policy, views, scores, place, gaussian_names(bundle), if_spoof)
    # A caller's box may hold a NaN, which Min and Max do not pass on in every runtime.
    is_finite = (quality.reduce("Sum", 1) + sum(place.box) + place.width + place.height).is_finite()
    checks = (
        (measured["visible"] >= gates.min_visible, Reason.OUT_OF_FRAME),
        (place.box.area() >= policy.min_face_size**2, Reason.TOO_SMALL),
        (measured["brightness"] >= gates.min_brightness, Reason.TOO_DARK),
        (measured["glare"] <= gates.max_glare, Reason.TOO_BRIGHT),
        (measured["colour"] >= gates.min_colour, Reason.MONOCHROME),
        (measured["sharpness"] >= gates.min_sharpness, Reason.BLURRED),
        (measured["noise"] <= gates.max_noise, Reason.NOISY),
        (is_finite, Reason.INVALID_SCORE),
    )
    faults = ((~passed, _code(reason)) for passed, reason in checks)
    return state._replace(outcome=graph.select(*faults, otherwise=state.outcome))


def decide_second(
    bundle: Bundle, policy: Policy, scores: Sequence[ScoreTensors], place: Place, first: State
) -> State:
    """Let the second stage decide the faces that are in doubt. The others stay as they are.

    Args:
        bundle: The model, with both stages.
        policy: The second stage's policy.
        scores: The second stage's scores, on one view and on two.
        place: Where the faces lie.
        first: The result of `decide_first`.
    """
    views, is_asked = bundle.stages[1].description.views, first.is_in_doubt()
    second = _apply_thresholds(
        policy, views, scores, place, gaussian_names(bundle), first.if_spoof, first
    )
    select = is_asked.graph.select
    return State(
        *(select((is_asked, new), otherwise=old) for new, old in zip(second, first, strict=True))
    )
