"""Decides a face's verdict from its scores. Every back end uses this one policy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from edgefas._helpers.schema import Schema
from edgefas.pipeline.boxes import BOX, LANDMARKS
from edgefas.pipeline.hints import choose_hint, describe_quality
from edgefas.pipeline.scores import FARTHEST, FaceScores
from edgefas.results import Face, Reason, Verdict

Strictness = Literal["lenient", "balanced", "strict"]
MIN_FACE_SIZE = 48
_SECOND_STAGE_REASONS = (Reason.AMBIGUOUS, Reason.UNFAMILIAR)


class Gates(Schema):
    """The limits on a capture's quality. A face past any of them is uncertain.

    Each limit applies to the field of `Quality` that has the same name.
    """

    min_visible: float = 0.5
    min_brightness: float = 20
    max_glare: float = 0.5
    max_glare_to_accuse: float = 0.03
    """Overexposed skin looks like a screen, so past this glare `spoof` becomes `too_bright`."""
    min_colour: float = 1.0
    min_sharpness: float = 0.15
    min_sharpness_to_accuse: float = 0
    """A blurred face looks like a print, so below this sharpness `spoof` becomes `blurred`."""
    max_noise: float = 4.5

    def for_view(self, size: int) -> "Gates":
        """Return these gates, adapted to a view of another size than 128 pixels.

        Detail looks like noise in a smaller view, and like blur in a larger one. So those two
        limits are loosened, unless they were set explicitly.

        Args:
            size: The side of the view, in pixels.
        """
        loosened = {
            "max_noise": self.max_noise * max(128 / size, 1) ** 2,
            "min_sharpness": self.min_sharpness * min(128 / size, 1) ** 2,
        }
        return Gates(**loosened | self.model_dump(exclude_unset=True))


class Thresholds(Schema):
    """The decision thresholds for faces that are judged on a given number of views."""

    live_logit: float
    """A live face needs at least this mean logit."""
    spoof_logit: float
    """A mean logit below this is a spoof. One between the two thresholds is ambiguous."""
    min_face_logit: float
    """A live face needs this logit from the face view, since a worn mask has real surroundings."""
    max_distance: NonNegativeFloat
    """A face farther than this from every Gaussian is unfamiliar. It is minus CA-FAS's limit."""
    slope: PositiveFloat = 1
    offset: float = 0
    """The live probability is the logistic function of slope * logit + offset."""
    first_stage_share: Annotated[float, Field(ge=0, lt=1)] = 0
    """For a second stage: the first stage's weight in the logit that these thresholds apply to."""
    lenient_margin: NonNegativeFloat = 0.5
    strict_margin: NonNegativeFloat = 1.0
    """How far below and above `live_logit` the other two levels of strictness put the threshold.
    They are margins, so that a calibration moves all three levels together."""

    def live_logit_at(self, strictness: Strictness) -> float:
        """Return the mean logit that a live face needs at this level. A spoof never reaches it."""
        if strictness == "lenient":
            return max(self.live_logit - self.lenient_margin, self.spoof_logit)
        return self.live_logit + (self.strict_margin if strictness == "strict" else 0)

    @model_validator(mode="after")
    def _ordered(self) -> "Thresholds":
        if self.spoof_logit > self.live_logit:
            raise ValueError("spoof_logit is above live_logit")
        return self


class GaussianName(Schema):
    """Says which class one of the model's Gaussians stands for.

    Attributes:
        name: What `Face.nearest` reports, such as "live" or "replay".
        live: True for a Gaussian of live faces, and False for one of attacks.
    """

    name: str
    live: bool


@dataclass(frozen=True)
class Policy:
    """Turns a face's scores into its verdict.

    With two stages, the first stage's thresholds only say which faces are clear. The second stage
    decides the other faces, by the same rules and its own thresholds.

    Attributes:
        gates: The limits on a capture's quality.
        thresholds: The thresholds for faces that are judged on one view, then on two.
        gaussians: The class of each Gaussian, in the order of the distances.
        min_face_size: A face is too small if sqrt(w * h) is below this many pixels.
        second: The second stage's policy. Its gates are not used: quality is measured once.
        strictness: Moves the last stage's live threshold. "strict" also has the second stage judge
            every face that the first would pass.
    """

    gates: Gates
    thresholds: Sequence[Thresholds]
    gaussians: Sequence[GaussianName]
    min_face_size: float = MIN_FACE_SIZE
    second: "Policy | None" = None
    strictness: Strictness = "balanced"

    def _by_scores(self, scores: FaceScores) -> Verdict | Reason:
        """Apply this stage's thresholds to its own scores, without the quality gates."""
        if not scores.is_finite:
            return Reason.INVALID_SCORE
        limit = self.thresholds[scores.views - 1]
        if scores.distance > limit.max_distance:
            return Reason.UNFAMILIAR
        # A first stage's threshold only says which faces are clear, whatever the strictness.
        live_logit = limit.live_logit if self.second else limit.live_logit_at(self.strictness)
        if (
            scores.logit >= live_logit
            and scores.face_logit >= limit.min_face_logit
            # Without this check, adding an attack Gaussian could make an unfamiliar face live.
            and self.gaussians[scores.nearest].live
        ):
            return Verdict.LIVE
        return Reason.AMBIGUOUS if scores.logit >= limit.spoof_logit else Verdict.SPOOF

    def _decide(self, scores: FaceScores) -> Verdict | Reason:
        if fault := capture_fault(scores, self.gates, self.min_face_size):
            return fault
        outcome = first = self._by_scores(scores)
        if self.second and scores.second:
            outcome = self.second._by_scores(scores.second)
            # The second stage must not turn an attack that the first found clear into live.
            if first is Verdict.SPOOF and outcome is Verdict.LIVE:
                return Reason.AMBIGUOUS
        elif self.second and self.strictness == "strict" and first is Verdict.LIVE:
            return Reason.AMBIGUOUS  # At this level only the second stage may call a face live.
        if outcome is Verdict.SPOOF:
            if scores.quality.glare > self.gates.max_glare_to_accuse:
                return Reason.TOO_BRIGHT
            if scores.quality.sharpness < self.gates.min_sharpness_to_accuse:
                return Reason.BLURRED
        return outcome

    def with_second(self, scores: FaceScores, second: FaceScores) -> FaceScores:
        """Add the second stage's scores to a face's, with their logit as the policy will judge it.

        Args:
            scores: The first stage's scores.
            second: The second stage's own scores for the same face.
        """
        if self.second and (share := self.second.thresholds[second.views - 1].first_stage_share):
            second = second._replace(logit=share * scores.logit + (1 - share) * second.logit)
        return scores._replace(second=second)

    def is_confirmed(self, scores: FaceScores) -> bool:
        """Say whether the model's last stage has scored this face. One stage alone always has."""
        return self.second is None or scores.second is not None

    def needs_second_stage(self, scores: FaceScores) -> bool:
        """Say whether the capture is good enough to judge, but the first stage is unsure of it."""
        return not self.is_confirmed(scores) and self._decide(scores) in _SECOND_STAGE_REASONS

    def _last_stage(self, scores: FaceScores) -> tuple["Policy", FaceScores]:
        if self.second and scores.second:
            return self.second, scores.second
        return self, scores

    def max_distance(self, scores: FaceScores) -> float:
        """Return the distance past which the last stage that scored a face calls it unfamiliar."""
        stage, last = self._last_stage(scores)
        return stage.thresholds[last.views - 1].max_distance

    def judge(self, scores: FaceScores) -> Face:
        """Decide one face.

        Args:
            scores: The first stage's scores, which hold the second stage's if it ran.

        Returns:
            The face with its verdict. Its probability, confidence and nearest Gaussian come from
            the last stage that ran.
        """
        outcome = self._decide(scores)
        stage, last = self._last_stage(scores)
        limit = stage.thresholds[last.views - 1]
        log_odds = limit.slope * last.logit + limit.offset
        x, y, width, height = scores.face[BOX]
        points, quality = scores.face[LANDMARKS], describe_quality(scores)
        reason = outcome if isinstance(outcome, Reason) else None
        # The face view vetoes a face that the mean logit would pass when it looks like a mask.
        may_be_covered = last.face_logit < limit.min_face_logit and last.logit >= limit.live_logit
        return Face(
            verdict=outcome if isinstance(outcome, Verdict) else Verdict.UNCERTAIN,
            reason=reason,
            live_probability=(1 + math.tanh(log_odds / 2)) / 2 if last.is_finite else 0.0,
            confidence=-last.distance,
            nearest=stage.gaussians[last.nearest].name if last.nearest >= 0 else None,
            uncertainty=scores.variance if math.isfinite(scores.variance) else FARTHEST,
            box=(x, y, width, height),
            landmarks=None
            if math.isnan(points[0])
            else tuple(zip(points[::2], points[1::2], strict=True)),
            hint=choose_hint(reason, quality, may_be_covered) if reason else None,
            quality=quality,
        )


def capture_fault(scores: FaceScores, gates: Gates, min_face_size: float) -> Reason | None:
    """Check whether a capture is good enough for its scores to be trusted.

    Args:
        scores: The first stage's scores, which hold the box and the quality.
        gates: The limits on the quality.
        min_face_size: The smallest usable sqrt(w * h) of the box, in pixels.

    Returns:
        The reason of the first check that fails, or None if all pass.
    """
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
