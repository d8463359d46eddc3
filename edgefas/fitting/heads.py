"""Finds the smallest change to a stage's live logits that puts given faces on the right side."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.fitting.gaussians import pooled_gaussian
from edgefas.pipeline.refit import Refit

_MAX_STEPS, _MAX_HALVINGS = 30, 20


class Demand(NamedTuple):
    """How far one face's logit should move.

    Attributes:
        features: (views, D). The logit is the mean of these views' logits.
        direction: 1 if it should rise, or -1 if it should fall.
        distance: The least that it should move that way. Below 0, it may move back by that much.
        weight: The cost of missing by one logit. Moving typical attacks by one logit costs 1.
    """

    features: NDArray[np.floating]
    direction: int
    distance: float
    weight: float


def _solve(
    rows: NDArray[np.float64], targets: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Minimise |x|^2 + sum(weights * max(targets - rows @ x, 0)^2) by Newton's method."""

    def cost(x: NDArray[np.float64]) -> float:
        return float(x @ x + weights @ np.square((targets - rows @ x).clip(0)))

    x = np.zeros(rows.shape[1])
    for _ in range(_MAX_STEPS):
        missed = rows @ x < targets
        active = rows[missed]
        # Few demands are missed, so the system is solved for them and not for the features.
        gram = active @ active.T + np.diag(1 / weights[missed])
        step = np.linalg.solve(gram, targets[missed]) @ active - x
        limit = cost(x) * (1 - 1e-6)
        trials = (x + step / 2**halvings for halvings in range(_MAX_HALVINGS))
        if (better := next((trial for trial in trials if cost(trial) < limit), None)) is None:
            break
        x = better
    return x


class HeadFitter:
    """Refits a stage's live logits, held near the present ones.

    A change's size is its mean square over the stage's attack Gaussians. They describe the training
    attacks, so the cheapest change is one that such attacks do not notice.

    Args:
        stage: The stage whose Gaussians measure the change.
    """

    def __init__(self, stage: Bundle) -> None:
        names = stage.description.gaussians
        attacks = [k for k, name in enumerate(names) if not name.live] or range(len(names))
        self._views = [pooled_gaussian(view, attacks) for view in stage.gaussians]

    def refitted(self, stage: Bundle, demands: Sequence[Demand]) -> Bundle:
        """Add the change that best meets some demands to a stage's refit.

        Args:
            stage: The stage, which may have a refit already.
            demands: How the logits of faces should move.

        Returns:
            The stage with its new refit, or the same stage if every demand is met already.
        """
        if all(demand.distance <= 0 for demand in demands):
            return stage
        rows = np.zeros((len(demands), len(self._views), stage.description.features))
        for view, (mean, factor) in enumerate(self._views):
            seen = [row for row, demand in enumerate(demands) if len(demand.features) > view]
            if seen:
                features = np.array([demands[row].features[view] for row in seen], float)
                rows[seen, view] = (features - mean) @ factor.T
        rows *= np.array([d.direction / len(d.features) for d in demands])[:, None, None]
        targets, weights = np.array([(d.distance, d.weight) for d in demands], float).T
        solved = _solve(rows.reshape(len(rows), -1), targets, weights).reshape(rows.shape[1:])
        changes = [
            np.append(x @ factor, -x @ factor @ mean)
            for x, (mean, factor) in zip(solved, self._views, strict=True)
        ]
        numbers = np.add(changes, stage.refit.numbers if stage.refit else 0).astype(np.float32)
        return replace(stage.changed(is_refitted=True), refit=Refit(numbers))
