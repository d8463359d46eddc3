"""Fits Gaussians to features, adapts them and adds new ones, all in closed form."""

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
# How much a new attack's own spread widens its Gaussian, and the share of live faces that it may
# take. Both were chosen on silicone masks that were left out of training, against validation faces.
_OWN_SPREAD = 0.5
_MAX_LIVE_TAKEN = 0.01


def fit_gaussians(
    features: NDArray[np.floating], members: NDArray[np.integer], count: int
) -> Gaussians:
    """Fit a Gaussian to each class.

    A Gaussian with no members is fitted to all rows, so it favours no face. This happens to the
    context view of an attack that was only recorded as crops.

    Args:
        features: (N, D), with a row for each face.
        members: The index of each row's Gaussian.
        count: The number of Gaussians.
    """
    rows = features.astype(np.float64)
    groups = [rows[members == k] if np.any(members == k) else rows for k in range(count)]
    means = np.array([group.mean(0) for group in groups])
    residuals = rows - means[members]
    pooled = residuals.T @ residuals / len(rows)
    floor = np.eye(rows.shape[1]) * max(_FLOOR * pooled.diagonal().mean(), 1e-8)
    own = ((g - mean).T @ (g - mean) / len(g) for g, mean in zip(groups, means, strict=True))
    return Gaussians(means, [(1 - _POOLED_SHARE) * c + _POOLED_SHARE * pooled + floor for c in own])


def _covariance(gaussians: Gaussians, index: int) -> NDArray[np.float64]:
    root = np.linalg.inv(gaussians.factors[index].astype(np.float64))
    return np.asarray(root @ root.T)


def _with_gaussian(
    gaussians: Gaussians, index: int, mean: NDArray[Any], factor: NDArray[Any]
) -> Gaussians:
    """Replace or append the Gaussian at `index`. The others keep their exact numbers."""
    means, factors = list(gaussians.means), list(gaussians.factors)
    means[index : index + 1], factors[index : index + 1] = [mean], [factor]
    return Gaussians.from_factors(means, factors)


def adapt_gaussian(
    gaussians: Gaussians,
    index: int,
    features: NDArray[np.floating],
    tracks: int,
    strength: float = 1,
) -> Gaussians:
    """Move one Gaussian towards a site's faces, and return the whole set.

    No direction becomes narrower than the narrowest one was. A few faces span few directions, so
    adapting again and again would otherwise leave no spread in the rest.

    Args:
        gaussians: One view's Gaussians.
        index: The one to move.
        features: (N, D) features of the site's faces of that class.
        tracks: How many tracks they come from. With more tracks, the faces count more.
        strength: Below 1, they count for less.
    """
    worth = strength * min(len(features), _FACES_PER_TRACK * tracks)
    share = worth / (worth + _PRIOR_FACES)
    old, site = gaussians.means[index], features.mean(0, dtype=np.float64)
    before = _covariance(gaussians, index)
    covariance = (
        (1 - share) * before
        + share * (features - site).T @ (features - site) / len(features)
        + share * (1 - share) * np.outer(site - old, site - old)
    )
    spreads, axes = np.linalg.eigh(covariance)
    covariance = axes * spreads.clip(np.linalg.eigvalsh(before)[0]) @ axes.T
    return _with_gaussian(
        gaussians, index, old + share * (site - old), whitening_factor(covariance)
    )


def add_gaussian(
    gaussians: Gaussians,
    live: int,
    features: NDArray[np.floating],
    live_features: NDArray[np.floating],
) -> Gaussians:
    """Append a Gaussian for a new kind of attack, and return the whole set.

    A few dozen faces are too few to estimate a covariance, so the live Gaussian's is widened by
    their own spread. The examples also show their camera and room, so the result is narrowed until
    it takes at most 1% of the live faces from the same place.

    Args:
        gaussians: One view's Gaussians.
        live: The index of the live Gaussian.
        features: (N, D) features of the attack. With none, the new Gaussian is a copy of the live
            one and changes nothing.
        live_features: The features of live faces from the same place. There may be none.
    """
    if not len(features):
        return _with_gaussian(
            gaussians, gaussians.count, gaussians.means[live], gaussians.factors[live]
        )
    mean = features.mean(0, dtype=np.float64)
    spread = (features - mean).T @ (features - mean) / len(features)
    factor = whitening_factor(_covariance(gaussians, live) + _OWN_SPREAD * spread)
    if len(live_features):
        to_new = np.square((live_features - mean) @ factor.T).sum(1).clip(1e-9)
        distances = gaussians.distances(live_features)
        ratios = np.where(distances.argmin(1) == live, distances[:, live] / to_new, 0)
        factor *= np.sqrt(max(1, np.quantile(ratios, 1 - _MAX_LIVE_TAKEN, method="higher") * 1.001))
    return _with_gaussian(gaussians, gaussians.count, mean, factor)
