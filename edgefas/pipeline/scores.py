"""From a back end's numbers for each view to one body of evidence for each face."""

import math
from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from edgefas._helpers.schema import Schema
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT, NOT_MASK_LOGIT, VARIANCE
from edgefas.pipeline.views import Quality, Views

FARTHEST = float(np.finfo(np.float32).max)


class ViewScores(NamedTuple):
    """What a back end measured on N faces in V views."""

    faces: NDArray[np.float32]
    """(N, 16), as in edgefas.pipeline.boxes."""
    quality: NDArray[np.float32]
    """(N, 7)."""
    heads: NDArray[np.float32]
    """(N, V, the head's width)."""
    distances: NDArray[np.float32]
    """(N, V, K)."""


class FaceScores(NamedTuple):
    """What one stage's network says about one face."""

    face: list[float]
    """A row of edgefas.pipeline.boxes."""
    quality: Quality
    views: int
    """How many views count."""
    logit: float
    """Their mean."""
    face_logit: float
    """What view 0 says against a mask: the mask head's logit, or without one its live logit."""
    variance: float
    distance: float
    nearest: int
    second: "FaceScores | None" = None
    """The second stage's evidence, if it was asked."""

    @property
    def last(self) -> "FaceScores":
        """The evidence of the last stage that was asked."""
        return self.second or self

    @property
    def is_finite(self) -> bool:
        total = self.logit + self.face_logit + self.variance + sum(self.quality)
        return math.isfinite(total) and self.distance < FARTHEST


class Correction(Schema):
    """Brings one form's scores back to those of the float network, for each view.

    That refits every threshold for the form, and lets one calibration serve all back ends.
    """

    model_config = {"populate_by_name": True}  # noqa: RUF012

    logit_shift: tuple[float, ...]
    distance_scale: tuple[PositiveFloat, ...]
    golden_tolerance: PositiveFloat = Field(
        validation_alias="probe_tolerance", serialization_alias="probe_tolerance"
    )
    """The relative error that an engine's features may have on the bundle's probes."""

    @classmethod
    def none(cls, views: int) -> "Correction":
        return cls(logit_shift=(0,) * views, distance_scale=(1,) * views, golden_tolerance=1)


def combine_views(
    view_scores: ViewScores, views: Views, correction: Correction
) -> list[FaceScores]:
    """Distances add up over the views, as for one Gaussian with a block for each view."""
    scores, shifts, scales = [], correction.logit_shift, correction.distance_scale
    # Plain floats: for a handful of faces they are several times faster than arrays.
    for face, row, heads, distances in zip(*(part.tolist() for part in view_scores), strict=True):
        quality = Quality(*row)
        seen = views.seen(quality)
        has_own_heads = len(heads[0]) > NOT_MASK_LOGIT
        columns = LOGIT, CONTEXT_LOGIT if has_own_heads else LOGIT
        logits = [heads[view][columns[view]] + shifts[view] for view in range(seen)]
        face_logit = heads[0][NOT_MASK_LOGIT] if has_own_heads else logits[0]
        variance = sum(head[VARIANCE] for head in heads[:seen]) / seen
        totals: list[float] = [
            sum(map(mul, column, scales)) for column in zip(*distances[:seen], strict=True)
        ]
        distance = min(totals)
        nearest = totals.index(distance)
        if not 0 <= distance < FARTHEST * min(1, *scales) or math.isnan(sum(totals)):
            distance, nearest = FARTHEST, -1
        scores.append(
            FaceScores(
                face, quality, seen, sum(logits) / seen, face_logit, variance, distance, nearest
            )
        )
    return scores
