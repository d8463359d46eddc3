"""Applies what a calibration has learnt, which is a local correction around a site's own faces.

A refit keeps the features of some of those faces, its exemplars. A face near one of them has its
scores lifted, and any other face keeps exactly the scores that the network gave it. The refit is
not in the ONNX graph, so a calibrated bundle shares its sessions and TensorRT engines with the
model that it came from.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LIFTS = 3
"""A lift is added to the live logit, is added to the face view's veto, and is taken from the
logarithm of the distance to each live Gaussian, in this order."""
FADE = 0.15
"""The outer share of an exemplar's radius, over which its lift falls to nothing."""
_FACES_FOR_BLAS = 16
"""Fewer faces do not use BLAS, whose idle threads would compete with the networks'."""
_FACES_AT_ONCE = 512


def directions(features: NDArray[np.floating]) -> NDArray[np.float32]:
    """Scale each view's `features` to a length of 1. One that is zero or not finite becomes NaN."""
    rows = features.astype(np.float32)
    with np.errstate(all="ignore"):
        return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True))


def cosine_distances(
    features: NDArray[np.floating], centres: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return the (V, N, M) cosine distances from N faces to M others.

    Args:
        features: The faces' features, as (N, V or more views, D).
        centres: The `directions` of the others, as (M, V, D).
    """
    rows, is_large = directions(features), len(features) >= _FACES_FOR_BLAS
    products = [
        np.einsum("nd,md->nm", rows[:, view], centres[:, view], optimize=is_large)
        for view in range(centres.shape[1])
    ]
    return np.asarray(1 - np.array(products), np.float32)


@dataclass(frozen=True)
class Exemplars:
    """The site's faces that correct the scores of faces that are judged on V views.

    Attributes:
        rows: A row for each of M exemplars, which holds its `centres`, `radii` and `lifts`.
        views: V.
    """

    rows: NDArray[np.float32]
    views: int

    @classmethod
    def of(
        cls, centres: NDArray[np.floating], radii: NDArray[np.floating], lifts: NDArray[np.floating]
    ) -> "Exemplars":
        """Make exemplars from arrays like the properties `centres`, `radii` and `lifts`."""
        count, views, width = centres.shape
        rows = np.hstack([centres.reshape(count, views * width), radii, lifts])
        return cls(rows.astype(np.float32), views)

    @property
    def centres(self) -> NDArray[np.float32]:
        """The (M, V, D) `directions` of the exemplars' features."""
        width = (self.rows.shape[1] - LIFTS) // self.views - 1
        return self.rows[:, : self.views * width].reshape(len(self.rows), self.views, width)

    @property
    def radii(self) -> NDArray[np.float32]:
        """The (M, V) cosine distances at which their effect ends."""
        return self.rows[:, -LIFTS - self.views : -LIFTS]

    @property
    def lifts(self) -> NDArray[np.float32]:
        """Their (M, LIFTS) full lifts. An attack's lift of the live logit is negative."""
        return self.rows[:, -LIFTS:]

    def remoteness(self, features: NDArray[np.floating]) -> NDArray[np.float32]:
        """Return how many radii each face's `features` lie from each exemplar, as (N, M).

        The farther view counts. So a mask or a screen gains nothing from the room around it.
        """
        distances = cosine_distances(features, self.centres)
        return np.asarray((distances / self.radii.T[:, None]).max(0))

    def lift(self, features: NDArray[np.floating]) -> NDArray[np.float32]:
        """Return the (N, LIFTS) lifts of faces with these `features`. NaN in them gives NaN."""
        weights = ((1 - self.remoteness(features)) / FADE).clip(0, 1)
        each = weights[:, None] * self.lifts.T
        return np.asarray(each.max(2, initial=0) + each.min(2, initial=0))


@dataclass(frozen=True)
class Refit:
    """All that calibrations have taught one stage.

    Attributes:
        cases: The exemplars for faces that are judged on one view, and then on two.
        live_gaussians: The indices of the stage's live Gaussians.

    Raises:
        ValueError: A number is not finite, or a radius or a lift is out of range.
    """

    cases: tuple[Exemplars, ...]
    live_gaussians: tuple[int, ...]

    def __post_init__(self) -> None:
        for case in self.cases:
            if not np.isfinite(case.rows).all():
                raise ValueError("the refit holds NaN or infinity")
            if (case.radii <= 0).any() or (case.lifts[:, 1:] < 0).any():
                raise ValueError("the refit holds a radius or a lift that is out of range")

    def lifts(self, features: NDArray[np.floating], seen: Sequence[int]) -> NDArray[np.float32]:
        """Return each face's lifts, as (N, LIFTS).

        Args:
            features: The faces' (N, V, D) features.
            seen: How many views each face is judged on.
        """
        lifts = np.zeros((len(seen), LIFTS), np.float32)
        for case in self.cases:
            rows = [row for row, views in enumerate(seen) if views == case.views]
            for start in range(0, len(rows) if len(case.rows) else 0, _FACES_AT_ONCE):
                part = rows[start : start + _FACES_AT_ONCE]
                lifts[part] = case.lift(features[part])
        return lifts
