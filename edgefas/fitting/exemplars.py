"""Makes a site's faces into exemplars, each of which reaches no farther than the other class.

The settings were chosen on the validation cameras and clips, and on degraded copies of them.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.fitting.features import FeatureTable
from edgefas.pipeline.refit import LIFTS, Exemplars, Refit, cosine_distances, directions

MARGINS = np.array([1.2, 1, 0.3])
"""How far past each threshold an exemplar is lifted, since new frames will score less well."""
_RECAPTURES_INSIDE = 4
"""Some recaptures differ too little from the live picture for any model to tell them apart."""
_MIN_RADIUS = 1e-3
"""An exemplar with less has its own picture labelled as the other class."""
_MAX_EXEMPLARS = 2048
_SHORT_OF = 0.999
"""Radii end a little short of their bound, so that rounding cannot take it in."""


def shortfalls(bundle: Bundle, faces: FeatureTable, index: int) -> NDArray[np.float64]:
    """Return the (N, LIFTS) least lifts with which a stage would call each face live.

    One that is below zero is the room that the face has to spare.

    Args:
        bundle: The model, whose present refit counts.
        faces: Its outputs on the faces.
        index: 0 for the first stage, and 1 for the second.
    """
    stage, table = bundle.stages[index], faces.stages[index]
    described, live = stage.description, list(stage.description.live_gaussians)
    scores = [item.last if index else item for item in faces.scores(bundle)]
    seen = np.array([item.views for item in scores], int)
    scales = described.corrections[described.precision].distance_scale
    counted = (np.arange(len(scales)) < seen[:, None]) * scales
    totals = np.einsum("nvk,nv->nk", table.distances(stage), counted)
    to_attack = np.delete(totals, live, 1).min(1, initial=np.inf)
    lifted = stage.refit.lifts(table.features, seen.tolist())[:, -1] if stage.refit else 0
    rows = []
    for item, attack in zip(scores, to_attack, strict=True):
        limits = described.thresholds[item.views - 1]
        logit = (limits.live_logit - item.logit) / (1 - index * limits.first_stage_share)
        rows.append(
            (logit, limits.min_face_logit - item.face_logit, min(attack, limits.max_distance))
        )
    found = np.array(rows, float).reshape(-1, LIFTS)
    found[:, -1] = np.log(totals[:, live].min(1).clip(1e-9) / found[:, -1].clip(1e-9)) - lifted
    return found


def _remembered(stage: Bundle, views: int, is_live: bool) -> NDArray[np.float32]:
    """Return the features of one class's remembered faces, or else its Gaussians' means."""
    known, described = stage.known_live if is_live else stage.known_attacks, stage.description
    if known and len(known[views - 1]):
        return known[views - 1][..., : described.features]
    means = np.stack([view.means for view in stage.gaussians[:views]], 1)
    chosen = np.array([gaussian.live == is_live for gaussian in described.gaussians])
    return means[chosen] if chosen.any() else means


def new_exemplars(
    stage: Bundle,
    features: NDArray[np.floating],
    lifts: NDArray[np.floating],
    recaptures: NDArray[np.floating] | None,
    reach: NDArray[np.floating],
) -> Exemplars:
    """Make exemplars that end, in each view, before the other class's nearest remembered face.

    Args:
        stage: The stage.
        features: The (M, V, D) features of the faces, in the views that they are judged on.
        lifts: Their (M, LIFTS) lifts.
        recaptures: For live faces, the features of their synthetic attacks that the stage refuses,
            of which each radius takes in only a few. With None, the faces are attacks.
        reach: For each view, a factor of at most 1 on its radii.
    """
    centres = directions(features)
    others = _remembered(stage, features.shape[1], is_live=recaptures is None)
    radii = np.fmin.reduce(cosine_distances(others, centres), 1)
    if recaptures is not None and len(recaptures):
        ranked = np.sort(cosine_distances(recaptures, centres), 1)
        radii = np.fmin(radii, ranked[:, min(_RECAPTURES_INSIDE, len(recaptures) // 5)])
    radii = radii.T * reach * _SHORT_OF
    kept = radii.min(1) >= _MIN_RADIUS
    return Exemplars.of(centres[kept], radii[kept], lifts[kept])


def _shrunk(exemplars: Exemplars, table: FeatureTable) -> Exemplars:
    """Shrink each exemplar until it holds no face of the other class, or else drop it."""
    faces = table[table.views >= exemplars.views]
    scales, is_live = np.ones(len(exemplars.rows)), exemplars.lifts[:, 0] >= 0
    for part in np.array_split(np.arange(len(faces)), len(faces) // 512 + 1):
        remoteness = exemplars.remoteness(faces[part].features)
        is_inside = (faces[part].live[:, None] != is_live) & (remoteness < 1)
        bounds = np.where(is_inside, remoteness * _SHORT_OF, 1)
        scales = np.minimum(scales, bounds.min(0, initial=1))
    radii = exemplars.radii * scales[:, None]
    kept = radii.min(1) >= _MIN_RADIUS
    return Exemplars.of(exemplars.centres[kept], radii[kept], exemplars.lifts[kept])


def with_exemplars(stage: Bundle, added: list[Exemplars], faces: FeatureTable) -> Bundle:
    """Add exemplars to a stage's refit, and keep all of them clear of the other class's faces.

    Past 2,048 exemplars for one number of views, the oldest are forgotten.

    Args:
        stage: The stage, which may have a refit already.
        added: The new exemplars, for any numbers of views.
        faces: The stage's outputs on the site's labelled faces. They bound older exemplars too, so
            a later label corrects an earlier one.

    Returns:
        The changed stage, or the same one if nothing changed.
    """
    described, cases = stage.description, []
    for views in range(1, described.views.count + 1):
        empty = np.empty((0, views * (described.features + 1) + LIFTS), np.float32)
        old = stage.refit.cases[views - 1].rows if stage.refit else empty
        rows = np.vstack([old, *(part.rows for part in added if part.views == views)])
        new = _shrunk(Exemplars(rows, views), faces).rows[-_MAX_EXEMPLARS:]
        cases.append((Exemplars(new, views), np.array_equal(old, new)))
    if all(is_same for _, is_same in cases):
        return stage
    refit = Refit(tuple(case for case, _ in cases), described.live_gaussians)
    return replace(stage.changed(is_refitted=True), refit=refit)
