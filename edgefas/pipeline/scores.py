"""Combines a back end's scores for each view into one set of scores for each face."""

import math
from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from edgefas._helpers.schema import Schema
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT, NOT_MASK_LOGIT, VARIANCE
from edgefas.pipeline.refit import Refit
from edgefas.pipeline.views import Quality, Views

FARTHEST = float(np.finfo(np.float32).max)
"""Stands in for a distance that is not finite, so that results stay valid JSON."""


class ViewScores(NamedTuple):
    """What a back end computed for N faces in V views, against K Gaussians.

    The heads and the distances are NaN for a view that the network did not run on.

    Attributes:
        faces: The (N, 16) face rows, whose columns edgefas.pipeline.boxes names.
        quality: The (N, 7) rows of `Quality`.
        heads: The (N, V, width) outputs of the head, whose columns edgefas.graphs.networks names.
        distances: The (N, V, K) squared Mahalanobis distances.
        features: The (N, V, D) features. Only a refit needs them, so D may be 0 without one.
    """

    faces: NDArray[np.float32]
    quality: NDArray[np.float32]
    heads: NDArray[np.float32]
    distances: NDArray[np.float32]
    features: NDArray[np.floating] = np.empty((0, 0, 0), np.float32)


class FaceScores(NamedTuple):
    """The scores that one stage gives one face.

    Attributes:
        face: The face's row of 16 numbers, whose columns edgefas.pipeline.boxes names.
        quality: The quality of the capture.
        views: How many views the face is judged on, which is 1 or 2.
        logit: The mean live logit of those views.
        face_logit: The face view's logit for "not a mask". For a network that has no such
            output, it is the face view's live logit.
        variance: The mean of DisE's variance over the views.
        distance: The smallest squared Mahalanobis distance, summed over the views.
        nearest: The index of the Gaussian at that distance, or -1 if the distance is not valid.
        second: The second stage's scores, or None if it did not run on this face.
    """

    face: list[float]
    quality: Quality
    views: int
    logit: float
    face_logit: float
    variance: float
    distance: float
    nearest: int
    second: "FaceScores | None" = None

    @property
    def last(self) -> "FaceScores":
        """The scores of the last stage that ran on this face."""
        return self.second or self

    @property
    def is_finite(self) -> bool:
        """Whether this stage's scores and the quality are all free of NaN and infinity."""
        total = self.logit + self.face_logit + self.variance + sum(self.quality)
        return math.isfinite(total) and self.distance < FARTHEST


class Correction(Schema):
    """Maps the scores of one precision variant back to those of the float network.

    So one set of thresholds, and one calibration, serves every variant on every back end.

    Attributes:
        logit_shift: For each view, what is added to its logit.
        distance_scale: For each view, what its distances are multiplied by.
        golden_tolerance: The relative error that an engine's features may have on the golden
            inputs. Bundles store it as `probe_tolerance`.
    """

    model_config = {"populate_by_name": True}  # noqa: RUF012

    logit_shift: tuple[float, ...]
    distance_scale: tuple[PositiveFloat, ...]
    golden_tolerance: PositiveFloat = Field(
        validation_alias="probe_tolerance", serialization_alias="probe_tolerance"
    )

    @classmethod
    def none(cls, views: int) -> "Correction":
        """Return the correction that changes no score, for this number of views."""
        return cls(logit_shift=(0,) * views, distance_scale=(1,) * views, golden_tolerance=1)


def combine_views(
    view_scores: ViewScores, views: Views, correction: Correction, refit: Refit | None = None
) -> list[FaceScores]:
    """Combine the scores of each face's views.

    Logits are averaged. Distances are added, as for one Gaussian whose covariance has a block for
    each view. A face with too little of its surroundings in the frame uses only its face view.

    Args:
        view_scores: What the back end computed.
        views: The stage's view settings, which say how many views each face is judged on.
        correction: The correction of the precision variant that ran.
        refit: What calibrations have taught the stage, if anything.

    Returns:
        The scores of each face, in the same order.
    """
    scores, shifts, scales = [], correction.logit_shift, correction.distance_scale
    parts = [part.tolist() for part in view_scores[:-1]]
    if refit:
        counts = [views.seen(Quality(*row)) for row in parts[1]]
        lifts = iter(refit.lifts(view_scores.features, counts).tolist())
    # For a handful of faces, plain floats are several times faster than arrays.
    for face, row, heads, distances in zip(*parts, strict=True):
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
        logit = sum(logits) / seen
        if refit:
            logit_lift, veto_lift, distance_lift = next(lifts)
            logit, face_logit = logit + logit_lift, face_logit + veto_lift
            for index in refit.live_gaussians:
                totals[index] *= math.exp(-distance_lift)
        distance = min(totals)
        nearest = totals.index(distance)
        if not 0 <= distance < FARTHEST * min(1, *scales) or math.isnan(sum(totals)):
            distance, nearest = FARTHEST, -1
        scores.append(
            FaceScores(face, quality, seen, logit, face_logit, variance, distance, nearest)
        )
    return scores
