"""From a back end's numbers for each view to one body of evidence for each face."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas.views import Quality, Views

FARTHEST = float(np.finfo(np.float32).max)


class Readings(NamedTuple):
    """What a back end measured on N faces in V views."""

    faces: NDArray[np.float32]
    """(N, 16), as in edgefas.boxes."""
    quality: NDArray[np.float32]
    """(N, 7)."""
    heads: NDArray[np.float32]
    """(N, V, 2): the live logit and the variance."""
    distances: NDArray[np.float32]
    """(N, V, K)."""


class Evidence(NamedTuple):
    face: list[float]
    """A row of edgefas.boxes."""
    quality: Quality
    views: int
    """How many views count."""
    logit: float
    """Their mean."""
    face_logit: float
    """View 0's alone."""
    variance: float
    distance: float
    nearest: int

    @property
    def is_finite(self) -> bool:
        total = self.logit + self.face_logit + self.variance + sum(self.quality)
        return math.isfinite(total) and self.distance < FARTHEST

    @property
    def live_probability(self) -> float:
        return (1 + math.tanh(self.logit / 2)) / 2 if self.is_finite else 0.0


def weigh(readings: Readings, views: Views) -> list[Evidence]:
    """Distances add up over the views, as for one Gaussian with a block for each view."""
    evidence = []
    # Plain floats: for a handful of faces they are several times faster than arrays.
    for face, row, heads, distances in zip(*(part.tolist() for part in readings), strict=True):
        quality = Quality(*row)
        seen = views.seen(quality)
        logit, variance = (sum(column) / seen for column in zip(*heads[:seen], strict=True))
        totals: list[float] = [sum(column) for column in zip(*distances[:seen], strict=True)]
        distance = min(totals)
        nearest = totals.index(distance)
        if not 0 <= distance < FARTHEST or math.isnan(sum(totals)):
            distance, nearest = FARTHEST, -1
        evidence.append(
            Evidence(face, quality, seen, logit, heads[0][0], variance, distance, nearest)
        )
    return evidence
