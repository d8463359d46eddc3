"""Applies the parity gate, which compares every variant of a network with the float network."""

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
"""The most faces to compare the variants on, since all their views are held in memory."""
_MAX_CHANGED = 0.02
_MAX_TURNED_LIVE = 0.01
_MAX_ATTACKS_TURNED_LIVE = 0.0025
_MAX_PROBABILITY_ERROR = 0.03
_MAX_DISTANCE_ERROR = 0.15
_MAX_LOGIT_ERROR = 0.1
_SURE_LOGIT = 5
"""A logit's error is relative to its size, or to this if it is smaller."""


def variants_of(stage: Bundle) -> tuple[Variant, ...]:
    """Return the variants that the gate compares for a stage.

    `int8-arm` is left out, since it gives the same numbers as `int8`.

    Args:
        stage: The stage, with the network that it stores.
    """
    if stage.description.precision == "fp32":
        return "fp16", "fp32"
    if is_transformer(parse(stage.network, "The network").graph):
        return "int8", "fp16", "fp32"
    return "int8", "int8-tensorrt", "fp16", "fp32"


def _rare_share(rate: float, faces: int) -> float:
    """Return the share of faces that an event of this true rate exceeds only once in 40 trials.

    The share is never less than one face.
    """
    return max(binomial_quantile(faces, rate, 0.975), 1) / faces


@dataclass(frozen=True)
class Parity:
    """How one variant of one stage differs from its float network.

    Attributes:
        variant: The variant that was compared.
        faces: How many faces were judged.
        same_verdict: The share of them that get the float network's verdict.
        probability_error: The mean absolute error of the live probability.
        distance_error: The median relative error of the distance.
        rejected_change: How much the share of uncertain faces rises. It is negative if it falls.
        logit_error: The mean relative error of whichever of the head's logits is furthest off.
        turned_live: How many faces are live in this variant but not in the float network.
        attacks: How many faces are labelled as attacks, or are spoofs to the float network.
        attacks_turned_live: How many of the faces that turned live are such attacks.
        stage: 0 for the first stage, and 1 for the second.

    Example:
        for row in edgefas.export("footage/", "door.edgefas").parity:
            print(row.variant, f"{row.same_verdict:.1%}", row.faults())
    """

    variant: Variant
    faces: int
    same_verdict: float
    probability_error: float
    distance_error: float
    rejected_change: float
    logit_error: float = 0
    turned_live: int = 0
    attacks: int = 0
    attacks_turned_live: int = 0
    stage: int = 0

    def faults(self) -> list[str]:
        """Return a description of each limit that this variant exceeds. An empty list is a pass."""
        # With few faces, chance alone moves some across a threshold. One face may always change,
        # since training sets each threshold exactly at a face's own score.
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
    """Return each view's live logit as (N, V), from the column that serves that view."""
    _, views, width = table.heads.shape
    columns = [LOGIT, CONTEXT_LOGIT if width > CONTEXT_LOGIT else LOGIT][:views]
    return table.heads[:, range(views), columns]


def _logits(table: FeatureTable, correction: Correction) -> NDArray[np.float64]:
    """Return every logit that a verdict can depend on, as (N, logits)."""
    live = _live_logits(table) + np.array(correction.logit_shift)
    return np.hstack([live, table.heads[:, 0, NOT_MASK_LOGIT:]])


class Comparison:
    """Runs one stage's variants and its float network on the same faces.

    Corrections are fitted on every other face, and the gate judges the rest.

    Args:
        reference: The serialised float network.
        draft: The stage, with the network that it will store and its Gaussians.
        face_views: The faces, cut to this stage's views.
        base: The correction that the reference needs, if it is not the trained network itself.
    """

    def __init__(
        self,
        reference: bytes,
        draft: Bundle,
        face_views: Sequence[FaceViews],
        base: Correction | None = None,
    ) -> None:
        described = draft.description
        golden = golden_inputs(described.views.size)

        def run(graph: bytes, variant: Variant) -> tuple[FeatureTable, NDArray[np.float32]]:
            session = Session(Network(graph), variant)
            table = FeatureTable.of(track(face_views, f"Comparing {variant}"), session)
            return table, golden_outputs(*session(golden))

        self._draft, self._base = draft, base or Correction.none(described.views.count)
        self._float, self._golden = run(reference, "fp32")
        self._variants = {variant: run(draft.network, variant) for variant in variants_of(draft)}

    @property
    def stored(self) -> FeatureTable:
        """The features and heads of all the faces, in the precision that the stage stores."""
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
            # The scale is kept near 1: it is for rounding noise, and must not hide a broken graph.
            distance_scale=(
                np.median(ratios, 0).clip(0.7, 1.4) * self._base.distance_scale
            ).tolist(),
            # A GPU rounds differently from ONNX Runtime, but its error is about as large.
            golden_tolerance=min(1.6 * error + 0.03, 0.8),
        )

    def corrected(self) -> Bundle:
        """Return the draft with each variant's correction and the float network's golden outputs.

        Raises:
            ModelError: A variant gives NaN or infinity.
        """
        corrections = {variant: self._correction(variant) for variant in self._variants}
        return replace(self._draft.changed(corrections=corrections), golden_outputs=self._golden)

    def gate(
        self, bundle: Bundle, second: FeatureTable | None = None, stage: int = 0
    ) -> list[Parity]:
        """Compare each variant's verdicts and scores with the float network's.

        Args:
            bundle: This stage, with its corrections and its final thresholds.
            second: If `bundle` has a second stage, that stage's table of the same faces. The
                verdicts are then those of both stages together, since the first stage's thresholds
                only choose which faces go on to the second.
            stage: This stage's index, for the report.

        Returns:
            A row for each variant.

        Raises:
            ModelError: A variant exceeds a limit.
            InputError: Most of the faces fail the quality gates.
        """
        policy = bundle.policy()
        # A face that a quality gate stops is uncertain in every variant, and so shows nothing.
        judged = [
            capture_fault(item, policy.gates, policy.min_face_size) is None
            for item in self._float[1::2].scores(bundle)
        ]
        if 2 * sum(judged) < len(judged) or not any(judged):
            raise InputError(
                "Most of the faces are too small, dark, grey or blurred to be judged, so the "
                "variants cannot be compared. Give better pictures."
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
                name = f"{variant} variant" + (" of the second stage" if stage else "")
                raise ModelError(
                    f"Refused: the {name} has drifted from FP32: {'; '.join(faults)}. "
                    "Calibrate it on more varied pictures, or keep the precision at fp32."
                )
            results.append(parity)
        return results
