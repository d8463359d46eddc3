"""Fits thresholds and a calibrated probability to the scores of held-out faces."""

from collections.abc import Sequence

import numpy as np

from edgefas.pipeline.policy import Thresholds
from edgefas.pipeline.scores import FaceScores

_MAX_SPOOF_LOGIT = -1
"""The spoof threshold is never higher, since blur alone can take a live face a little below 0."""


def threshold_above(values: Sequence[float], share: float) -> float:
    """Return a threshold midway between the last value that may reach it and the next.

    Args:
        values: At least one number.
        share: The largest share of them that may reach the threshold.
    """
    ranked, allowed = sorted(values, reverse=True), int(share * len(values))
    return float(np.mean(ranked[max(allowed - 1, 0) : allowed + 1])) + 1e-6


def fit_thresholds(
    live: Sequence[FaceScores], attacks: Sequence[FaceScores], apcer: float, reject_rate: float
) -> Thresholds:
    """Set one stage's thresholds for the given error rates.

    Live never needs less than even odds, and spoof starts well below them, however well a small
    validation set separates.

    Args:
        live: The scores of live faces.
        attacks: The scores of attacks.
        apcer: The share of attacks that may pass (attack presentation classification error rate).
        reject_rate: The share of live faces that may be called unfamiliar.
    """
    lowest_live_logit, lowest_face_logit = np.quantile(
        [(s.logit, s.face_logit) for s in live], reject_rate, axis=0, method="lower"
    )
    return Thresholds(
        live_logit=max(threshold_above([s.logit for s in attacks], apcer), 0),
        spoof_logit=min(float(lowest_live_logit), _MAX_SPOOF_LOGIT),
        min_face_logit=min(float(lowest_face_logit), 0),
        max_distance=float(
            np.quantile([s.distance for s in live], 1 - reject_rate, method="higher")
        ),
    )


def fit_probability(live: Sequence[float], attacks: Sequence[float]) -> tuple[float, float] | None:
    """Fit Platt scaling, which turns a logit into a probability, for equally likely classes.

    Platt's softened targets keep the slope finite where the classes do not overlap.

    Args:
        live: The logits of live faces.
        attacks: The logits of attacks.

    Returns:
        The slope and the offset, or None if the attacks score no lower than the live faces.
    """
    design = np.column_stack([[*live, *attacks], np.ones(len(live) + len(attacks))])
    counts = len(live), len(attacks)
    targets = np.repeat([(len(live) + 1) / (len(live) + 2), 1 / (len(attacks) + 2)], counts)
    weights = np.repeat(np.reciprocal(counts, dtype=float), counts)
    line = np.zeros(2)
    for _ in range(50):  # Newton's method
        p = (1 + np.tanh(design @ line / 2)) / 2
        curvature = design.T @ (design * (weights * p * (1 - p))[:, None]) + 1e-6 * np.eye(2)
        line -= np.linalg.solve(curvature, design.T @ (weights * (p - targets)))
    return (float(line[0]), float(line[1])) if line[0] > 0 else None
