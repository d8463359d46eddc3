"""Gaussians from features, in closed form."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas.gaussians import Gaussians, whitening_factor

# A class's covariance is part its own and part that of all classes, with a floor under every
# direction. 512 features are too many for a few thousand near-duplicate faces to fix unaided.
_POOLED_SHARE = 0.5
_FLOOR = 0.05
# When adapting, what was trained counts as much as this many independent faces.
_PRIOR_FACES = 100
_FACES_PER_TRACK = 10
# Chosen on silicone masks that were left out of training, against validation faces.
_OWN_SPREAD = 0.5
_MAX_TAKEN = 0.01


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


def _covariances(gaussians: Gaussians) -> NDArray[np.float64]:
    roots = np.linalg.inv(gaussians.factors.astype(np.float64))
    return roots @ roots.swapaxes(1, 2)


def _with(gaussians: Gaussians, index: int, mean: NDArray[Any], factor: NDArray[Any]) -> Gaussians:
    """The others keep their exact numbers."""
    means, factors = list(gaussians.means), list(gaussians.factors)
    means[index : index + 1], factors[index : index + 1] = [mean], [factor]
    return Gaussians.from_factors(means, factors)


def adapt_gaussian(
    gaussians: Gaussians, index: int, features: NDArray[np.floating], tracks: int
) -> Gaussians:
    """Mix the site's faces in. The more tracks they come from, the more they count.

    No direction becomes narrower than the narrowest one was. A few faces span few directions, so
    adapting again and again would otherwise leave no spread in the rest.
    """
    worth = min(len(features), _FACES_PER_TRACK * tracks)
    share = worth / (worth + _PRIOR_FACES)
    old, site = gaussians.means[index], features.mean(0, dtype=np.float64)
    before = _covariances(gaussians)[index]
    covariance = (
        (1 - share) * before
        + share * (features - site).T @ (features - site) / len(features)
        + share * (1 - share) * np.outer(site - old, site - old)
    )
    spreads, axes = np.linalg.eigh(covariance)
    covariance = axes * spreads.clip(np.linalg.eigvalsh(before)[0]) @ axes.T
    return _with(gaussians, index, old + share * (site - old), whitening_factor(covariance))


def add_gaussian(
    gaussians: Gaussians, live: int, features: NDArray[np.floating], people: NDArray[np.floating]
) -> Gaussians:
    """One for a new attack. A few dozen faces cannot fix a covariance, so it borrows the live
    one and widens it by their own spread. With no faces it is the live one, and changes nothing.

    The examples also show their camera and room. So it is narrowed until it leaves `people`, the
    live faces from the same place, to the live Gaussian.
    """
    if not len(features):
        return _with(gaussians, gaussians.count, gaussians.means[live], gaussians.factors[live])
    mean = features.mean(0, dtype=np.float64)
    spread = (features - mean).T @ (features - mean) / len(features)
    factor = whitening_factor(_covariances(gaussians)[live] + _OWN_SPREAD * spread)
    if len(people):
        to_new = np.square((people - mean) @ factor.T).sum(1).clip(1e-9)
        distances = gaussians.distances(people)
        ratios = np.where(distances.argmin(1) == live, distances[:, live] / to_new, 0)
        factor *= np.sqrt(max(1, np.quantile(ratios, 1 - _MAX_TAKEN, method="higher") * 1.001))
    return _with(gaussians, gaussians.count, mean, factor)
