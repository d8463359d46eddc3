"""The parity gate: every form of a network against the float one that it came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas._helpers.progress import track
from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.data.faces import FaceViews
from edgefas.errors import InputError, ModelError
from edgefas.fitting.bounds import binomial_quantile
from edgefas.fitting.features import FeatureTable, judge_as_detector
from edgefas.graphs.derive import parse
from edgefas.graphs.golden_inputs import golden_error, golden_inputs, golden_outputs
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT, NOT_MASK_LOGIT, Network, Variant
from edgefas.graphs.transformer import is_transformer
from edgefas.pipeline.policy import capture_fault
from edgefas.pipeline.scores import Correction

MAX_FACES = 800
"""Their views are held in memory while the forms are compared."""
_MAX_CHANGED = 0.02
_MAX_TURNED_LIVE = 0.01
_MAX_ATTACKS_TURNED_LIVE = 0.0025
_MAX_PROBABILITY_ERROR = 0.03
_MAX_DISTANCE_ERROR = 0.15
_MAX_LOGIT_ERROR = 0.1
_SURE_LOGIT = 5
"""A logit's error is relative to its size, or to this if it is smaller."""


def variants_of(stage: Bundle) -> tuple[Variant, ...]:
    """Return the forms that a stage's network has. `int8-arm` gives the very numbers of `int8`."""
    if stage.description.precision == "fp32":
        return "fp16", "fp32"
    if is_transformer(parse(stage.network, "The network").graph):
        return "int8", "fp16", "fp32"
    return "int8", "int8-tensorrt", "fp16", "fp32"


def _rare_share(rate: float, faces: int) -> float:
    """The share that a form with this true rate exceeds once in 40 times, or else one face."""
    return max(binomial_quantile(faces, rate, 0.975), 1) / faces


@dataclass(frozen=True)
class Parity:
    """How one form of one stage differs from its float network."""

    variant: Variant
    faces: int
    same_verdict: float
    probability_error: float
    """The mean, absolute."""
    distance_error: float
    """The median, relative."""
    rejected_change: float
    """In the share of faces that are uncertain."""
    logit_error: float = 0
    """The mean, relative, of whichever of the head's logits is furthest off."""
    turned_live: int = 0
    """How many faces are live in this form alone."""
    attacks: int = 0
    """How many of the faces are labelled as attacks, or are spoofs to the float network."""
    attacks_turned_live: int = 0
    stage: int = 0

    def faults(self) -> list[str]:
        """Describe each limit that this form is past."""
        # On few faces, chance alone carries some across a threshold. One lies right on it, since
        # training sets it at a face's own score.
        changed = max(_MAX_CHANGED + 2 * math.sqrt(_MAX_CHANGED / self.faces), 1.001 / self.faces)
        attacks = max(self.attacks, 1)
        checks = (
            (1 - self.same_verdict, changed, "of its verdicts differ"),
            (abs(self.rejected_change), changed, "more or fewer faces are rejected"),
            (
                self.turned_live / self.faces,
                _rare_share(_MAX_TURNED_LIVE, self.faces),
                "of the faces become live",
            ),
            (
                self.attacks_turned_live / attacks,
                _rare_share(_MAX_ATTACKS_TURNED_LIVE, attacks),
                "of the attacks become live",
            ),
            (
                self.probability_error,
                _MAX_PROBABILITY_ERROR,
                "is the mean error of its probability",
            ),
            (self.logit_error, _MAX_LOGIT_ERROR, "is the mean error of one of its logits"),
            (self.distance_error, _MAX_DISTANCE_ERROR, "is the median error of its distance"),
        )
        return [
            f"{value:.1%} {what} (at most {limit:.1%})"
            for value, limit, what in checks
            if not value <= limit
        ]


def _live_logits(table: FeatureTable) -> NDArray[np.float32]:
    """(N, V): each view's live logit, from the column that serves that view."""
    _, views, width = table.heads.shape
    columns = [LOGIT, CONTEXT_LOGIT if width > CONTEXT_LOGIT else LOGIT][:views]
    return table.heads[:, range(views), columns]


def _logits(table: FeatureTable, correction: Correction) -> NDArray[np.float64]:
    """(N, logits): all that a verdict can rest on."""
    live = _live_logits(table) + np.array(correction.logit_shift)
    return np.hstack([live, table.heads[:, 0, NOT_MASK_LOGIT:]])


class Comparison:
    """One stage's forms beside its float network.

    Corrections are fitted on every other face, and the gate judges the rest.

    Args:
        reference: The float network.
        draft: The stage, with the network that it will store and its Gaussians.
        cuts: The faces, cut to this stage's views.
        base: The correction that the reference needs, if it is not the trained network itself.
    """

    def __init__(
        self,
        reference: bytes,
        draft: Bundle,
        cuts: Sequence[FaceViews],
        base: Correction | None = None,
    ) -> None:
        described = draft.description
        golden = golden_inputs(described.views.size)

        def run(graph: bytes, variant: Variant) -> tuple[FeatureTable, NDArray[np.float32]]:
            session = Session(Network(graph), variant)
            table = FeatureTable.of(track(cuts, f"Comparing {variant}"), session)
            return table, golden_outputs(*session(golden))

        self._draft, self._base = draft, base or Correction.none(described.views.count)
        self._float, self._golden = run(reference, "fp32")
        self._variants = {variant: run(draft.network, variant) for variant in variants_of(draft)}

    @property
    def stored(self) -> FeatureTable:
        """All the faces, as the stage measures them in its stored precision."""
        return self._variants[self._draft.description.precision][0]

    def _correction(self, variant: Variant) -> Correction:
        table, outputs = self._variants[variant]
        ours, theirs = table[::2], self._float[::2]
        shifts = _live_logits(theirs) - _live_logits(ours)
        ratios = theirs.distances(self._draft).min(2) / ours.distances(self._draft).min(2).clip(
            1e-9
        )
        error = golden_error(outputs, self._golden)
        if not np.isfinite([shifts.sum(), ratios.sum(), error]).all():
            raise ModelError(f"Refused: in {variant} the network gives NaN or infinity.")
        return Correction(
            logit_shift=(np.median(shifts, 0) + self._base.logit_shift).tolist(),
            # Held near 1: a correction is for rounding noise, and must not hide a broken form.
            distance_scale=(
                np.median(ratios, 0).clip(0.7, 1.4) * self._base.distance_scale
            ).tolist(),
            # A device rounds otherwise than ONNX Runtime, but by about as much.
            golden_tolerance=min(1.6 * error + 0.03, 0.8),
        )

    def corrected(self) -> Bundle:
        """The draft, with each form's correction and the float network's reference outputs."""
        corrections = {variant: self._correction(variant) for variant in self._variants}
        return replace(self._draft.changed(corrections=corrections), golden_outputs=self._golden)

    def gate(
        self, bundle: Bundle, second: FeatureTable | None = None, stage: int = 0
    ) -> list[Parity]:
        """Compare each form's verdicts and scores with the float network's.

        Args:
            bundle: This stage, with its corrections and its final thresholds.
            second: If `bundle` has a second stage, its measurements of the same faces. The verdicts
                are then those of both stages together, since the first one's thresholds only route.
            stage: This stage's number, for the report.

        Returns:
            A row for each form.

        Raises:
            ModelError: A form is past a limit.
            InputError: Most of the faces fail the quality gates.
        """
        policy = bundle.policy()
        # A face that a quality gate stops is uncertain in every form, and so shows nothing.
        judged = [
            capture_fault(item, policy.gates, policy.min_face_size) is None
            for item in self._float[1::2].scores(bundle)
        ]
        if 2 * sum(judged) < len(judged) or not any(judged):
            raise InputError(
                "Most of the faces are too small, dark, grey or blurred to be judged, so the "
                "forms cannot be compared. Give better pictures."
            )

        def outcomes(table: FeatureTable, correction: Correction) -> list[NDArray[Any]]:
            table = replace(table, second=second)[1::2][judged]
            scores = table.scores(bundle, correction)
            own = [policy.judge(item._replace(second=None)) for item in scores]
            return [
                np.array([face.verdict.value for face in judge_as_detector(policy, scores)]),
                np.array([face.live_probability for face in own]),
                np.array([item.distance for item in scores]),
                _logits(table, correction),
            ]

        verdicts, probabilities, distances, logits = outcomes(self._float, self._base)
        attacks = ~self._float[1::2][judged].live | (verdicts == "spoof")
        results = []
        for variant, (table, _) in self._variants.items():
            ours = outcomes(table, bundle.description.corrections[variant])
            turned_live = (ours[0] == "live") & (verdicts != "live")
            logit_errors = np.abs(ours[3] - logits) / np.abs(logits).clip(_SURE_LOGIT)
            parity = Parity(
                variant,
                len(verdicts),
                float(np.mean(ours[0] == verdicts)),
                float(np.mean(np.abs(ours[1] - probabilities))),
                float(np.median(np.abs(ours[2] - distances) / distances.clip(1e-9))),
                float(np.mean(ours[0] == "uncertain") - np.mean(verdicts == "uncertain")),
                float(logit_errors.mean(0).max()),
                int(turned_live.sum()),
                int(attacks.sum()),
                int(turned_live[attacks].sum()),
                stage,
            )
            if faults := parity.faults():
                name = f"{variant} form of the second stage" if stage else f"{variant} form"
                raise ModelError(
                    f"Refused: the {name} has drifted from FP32: {'; '.join(faults)}. "
                    "Calibrate it on more varied pictures, or keep the precision at fp32."
                )
            results.append(parity)
        return results
