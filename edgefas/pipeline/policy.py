"""From evidence to a verdict. One policy serves every back end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from edgefas._helpers.schema import Schema
from edgefas.pipeline.boxes import BOX, LANDMARKS
from edgefas.pipeline.scores import FARTHEST, FaceScores
from edgefas.results import Face, Reason, Verdict

MIN_FACE_SIZE = 48
_DOUBTS = (Reason.AMBIGUOUS, Reason.UNFAMILIAR)


class Gates(Schema):
    """A capture past any of these is too poor to call either way."""

    min_visible: float = 0.5
    min_brightness: float = 20
    max_glare: float = 0.5
    max_glare_to_accuse: float = 0.03
    """Burnt-out skin looks like a screen, so past this a would-be spoof is only too bright."""
    min_colour: float = 1.0
    min_sharpness: float = 0.15
    max_noise: float = 4.5

    def for_view(self, size: int) -> "Gates":
        """The defaults suit 128 px. Detail reads as noise in a smaller view, and as blur in a
        larger one, so the limits that were not given are loosened."""
        loosened = {
            "max_noise": self.max_noise * max(128 / size, 1) ** 2,
            "min_sharpness": self.min_sharpness * min(128 / size, 1) ** 2,
        }
        return Gates(**loosened | self.model_dump(exclude_unset=True))


class Thresholds(Schema):
    """For faces that are judged on a given number of views."""

    live_logit: float
    """Live needs at least this."""
    spoof_logit: float
    """Below this is a spoof. Between the two is ambiguous."""
    min_face_logit: float
    """Live needs this of view 0 alone, since a worn mask has a live person's surroundings."""
    max_distance: NonNegativeFloat
    """CA-FAS's confidence threshold, negated."""
    slope: PositiveFloat = 1
    offset: float = 0
    """The live probability is the logistic function of slope * logit + offset."""

    @model_validator(mode="after")
    def _ordered(self) -> "Thresholds":
        if self.spoof_logit > self.live_logit:
            raise ValueError("spoof_logit is above live_logit")
        return self


class GaussianName(Schema):
    name: str
    live: bool


@dataclass(frozen=True)
class Policy:
    """Turns a face's evidence into its verdict.

    With two stages, the first one's thresholds only say which faces are clear. The rest are for
    the second stage to decide, by the same rules and its own thresholds.
    """

    gates: Gates
    thresholds: Sequence[Thresholds]
    """For one view, then for two."""
    gaussians: Sequence[GaussianName]
    min_face_size: float = MIN_FACE_SIZE
    second: "Policy | None" = None
    """The second stage's. Its gates are not used, since quality is measured once."""

    def _by_scores(self, scores: FaceScores) -> Verdict | Reason:
        """What this stage alone makes of its own scores."""
        if not scores.is_finite:
            return Reason.INVALID_SCORE
        limit = self.thresholds[scores.views - 1]
        if scores.distance > limit.max_distance:
            return Reason.UNFAMILIAR
        if (
            scores.logit >= limit.live_logit
            and scores.face_logit >= limit.min_face_logit
            # Otherwise a new attack Gaussian, by raising confidence, could let more in.
            and self.gaussians[scores.nearest].live
        ):
            return Verdict.LIVE
        return Reason.AMBIGUOUS if scores.logit >= limit.spoof_logit else Verdict.SPOOF

    def _decide(self, scores: FaceScores) -> Verdict | Reason:
        if poor := capture_fault(scores, self.gates, self.min_face_size):
            return poor
        outcome = first = self._by_scores(scores)
        if self.second and scores.second:
            outcome = self.second._by_scores(scores.second)
            # Asking about a clear attack must not be a second chance for it.
            if first is Verdict.SPOOF and outcome is Verdict.LIVE:
                return Reason.AMBIGUOUS
        is_burnt = scores.quality.glare > self.gates.max_glare_to_accuse
        return Reason.TOO_BRIGHT if outcome is Verdict.SPOOF and is_burnt else outcome

    def is_confirmed(self, scores: FaceScores) -> bool:
        """Whether the last stage was asked. With one stage, it always was."""
        return self.second is None or scores.second is not None

    def needs_second_stage(self, scores: FaceScores) -> bool:
        """Whether the capture is good enough to judge, but the first stage leaves it in doubt."""
        return not self.is_confirmed(scores) and self._decide(scores) in _DOUBTS

    def _last_stage(self, scores: FaceScores) -> tuple["Policy", FaceScores]:
        if self.second and scores.second:
            return self.second, scores.second
        return self, scores

    def max_distance(self, scores: FaceScores) -> float:
        """The distance past which the last stage that was asked calls this face unfamiliar."""
        stage, last = self._last_stage(scores)
        return stage.thresholds[last.views - 1].max_distance

    def judge(self, scores: FaceScores) -> Face:
        """The verdict, with the scores of the last stage that was asked."""
        outcome = self._decide(scores)
        stage, last = self._last_stage(scores)
        limit = stage.thresholds[last.views - 1]
        odds = limit.slope * last.logit + limit.offset
        x, y, width, height = scores.face[BOX]
        points = scores.face[LANDMARKS]
        return Face(
            verdict=outcome if isinstance(outcome, Verdict) else Verdict.UNCERTAIN,
            reason=outcome if isinstance(outcome, Reason) else None,
            live_probability=(1 + math.tanh(odds / 2)) / 2 if last.is_finite else 0.0,
            confidence=-last.distance,
            nearest=stage.gaussians[last.nearest].name if last.nearest >= 0 else None,
            uncertainty=scores.variance if math.isfinite(scores.variance) else FARTHEST,
            box=(x, y, width, height),
            landmarks=None
            if math.isnan(points[0])
            else tuple(zip(points[::2], points[1::2], strict=True)),
        )


def capture_fault(scores: FaceScores, gates: Gates, min_face_size: float) -> Reason | None:
    """The first reason not to trust the scores at all."""
    quality = scores.quality
    _, _, width, height = scores.face[BOX]
    checks = (
        (quality.visible >= gates.min_visible, Reason.OUT_OF_FRAME),
        (width * height >= min_face_size**2, Reason.TOO_SMALL),
        (quality.brightness >= gates.min_brightness, Reason.TOO_DARK),
        (quality.glare <= gates.max_glare, Reason.TOO_BRIGHT),
        (quality.colour >= gates.min_colour, Reason.MONOCHROME),
        (quality.sharpness >= gates.min_sharpness, Reason.BLURRED),
        (quality.noise <= gates.max_noise, Reason.NOISY),
        (scores.is_finite, Reason.INVALID_SCORE),
    )
    return next((reason for passed, reason in checks if not passed), None)
