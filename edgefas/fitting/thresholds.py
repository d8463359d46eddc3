"""Thresholds from the evidence on held-out faces."""

from collections.abc import Sequence

import numpy as np

from edgefas.errors import InputError
from edgefas.pipeline.policy import Thresholds
from edgefas.pipeline.scores import FaceScores

_TO_ACCUSE = -1
"""Blur alone can take a live face a little below even odds."""


def fit_thresholds(
    live: Sequence[FaceScores], attacks: Sequence[FaceScores], apcer: float, reject_rate: float
) -> Thresholds:
    """Pass at most `apcer` of the attacks, and call `reject_rate` of the live faces unfamiliar.

    Live never needs less than even odds, and spoof starts well below them, however well a small
    validation set separates.
    """
    # Midway between the last attack that may pass and the first that may not.
    ranked, allowed = sorted((e.logit for e in attacks), reverse=True), int(apcer * len(attacks))
    attack_logit = np.mean(ranked[max(allowed - 1, 0) : allowed + 1])
    lowest_live_logit, lowest_face_logit = np.quantile(
        [(e.logit, e.face_logit) for e in live], reject_rate, axis=0, method="lower"
    )
    return Thresholds(
        live_logit=max(float(attack_logit) + 1e-6, 0),
        spoof_logit=min(float(lowest_live_logit), _TO_ACCUSE),
        min_face_logit=min(float(lowest_face_logit), 0),
        max_distance=float(
            np.quantile([e.distance for e in live], 1 - reject_rate, method="higher")
        ),
    )


def fit_probability(live: Sequence[float], attacks: Sequence[float]) -> tuple[float, float]:
    """Platt's slope and offset for these logits, with both classes equally likely.

    His softened targets keep the slope finite where the classes do not overlap.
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
    if not line[0] > 0:
        raise InputError("The attacks score no lower than the live faces. Check the labels.")
    return float(line[0]), float(line[1])
