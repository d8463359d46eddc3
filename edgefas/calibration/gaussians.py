"""Gaussians from features, in closed form."""

import numpy as np
from numpy.typing import NDArray

from edgefas.gaussians import Gaussians

# A class's covariance is part its own and part that of all classes, with a floor under every
# direction. 512 features are too many for a few thousand near-duplicate faces to fix unaided.
_POOLED_SHARE = 0.5
_FLOOR = 0.05


def fit_gaussians(
    features: NDArray[np.floating], members: NDArray[np.integer], count: int
) -> Gaussians:
    """`members` gives each row's Gaussian.

    One with no members takes the spread of all rows, so it neither attracts nor repels. That is
    the case for the surroundings of an attack that was only ever recorded as crops.
    """
    rows = features.astype(np.float64)
    groups = [rows[members == k] if np.any(members == k) else rows for k in range(count)]
    means = np.array([group.mean(0) for group in groups])
    residuals = rows - means[members]
    pooled = residuals.T @ residuals / len(rows)
    floor = np.eye(rows.shape[1]) * max(_FLOOR * pooled.diagonal().mean(), 1e-8)
    own = ((g - mean).T @ (g - mean) / len(g) for g, mean in zip(groups, means, strict=True))
    return Gaussians(means, [(1 - _POOLED_SHARE) * c + _POOLED_SHARE * pooled + floor for c in own])
