"""Teaches a bundle a site's faces, by making exemplars of those that a stage is in doubt about."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.calibration.cases import with_thresholds
from edgefas.calibration.checks import Baseline, count_let_in
from edgefas.calibration.screening import scores_as_attack
from edgefas.fitting.exemplars import MARGINS, new_exemplars, shortfalls, with_exemplars
from edgefas.fitting.features import FeatureTable, spread_rows

Recapture = Callable[[FeatureTable], FeatureTable]
"""A function that makes one synthetic attack from each face of a table, and scores it."""

_NEAR_MISS = 0.5
"""A face within this share of the margins shows that other frames will cross a threshold."""
_MAX_NEW_EXEMPLARS = 256
_MIN_RECAPTURES, _MAX_RECAPTURES = 32, 64
_ROUTING_REACH, _MAX_ROUTING_LIFT = (0.7, 0.85), 5
"""The first of two stages learns only to save time, so its radii are these shares of the full ones.
The face view's is the smaller, since a face that this stage finds clear skips the mask head."""
_ROUTING_MARGIN = 0.5


def _doubtful(bundle: Bundle, faces: FeatureTable, index: int) -> NDArray[np.intp]:
    """Choose the rows that a stage judges wrongly or narrowly.

    The wrong ones come first, so a few reviewed faces are not drowned by an hour of footage.
    """
    short, live = shortfalls(bundle, faces, index), faces.live
    is_wrong = (short > 0).any(1) == live
    is_narrow = np.where(
        live, (short > -_NEAR_MISS * MARGINS).any(1), short[:, 0] < _NEAR_MISS * MARGINS[0]
    )
    is_narrow &= np.isfinite(short).all(1)
    if index < len(bundle.stages) - 1:  # Its attacks are passed on by `_routed` instead.
        is_narrow &= live & (short[:, 0] < _MAX_ROUTING_LIFT)
    chosen = np.empty(0, np.intp)
    for rows in map(np.flatnonzero, (is_narrow & is_wrong, is_narrow & ~is_wrong)):
        chosen = np.r_[chosen, spread_rows(rows, min(len(rows), _MAX_NEW_EXEMPLARS - len(chosen)))]
    return np.sort(chosen)


def _with_stage(bundle: Bundle, index: int, stage: Bundle) -> Bundle:
    return replace(bundle, second=stage) if index else stage


def _taught(
    bundle: Bundle, index: int, chosen: FeatureTable, faces: FeatureTable, recaptures: FeatureTable
) -> Bundle:
    """Make the `chosen` faces exemplars of one stage, clear of the other `faces` and recaptures."""
    stage = bundle.stages[index]
    # Lifts do not add up, since the largest counts. So each is measured from the plain scores.
    plain = _with_stage(bundle, index, replace(stage, refit=None))
    short = shortfalls(plain, chosen, index)
    lifts = np.where(
        chosen.live[:, None], (short + MARGINS).clip(0), (short - MARGINS).clip(max=0) * (1, 0, 0)
    )
    refused = recaptures[(shortfalls(plain, recaptures, index) > 0).any(1)].stages[index]
    reach = np.array(_ROUTING_REACH if stage.second else (1, 1))
    seen = np.array([(s.last if index else s).views for s in chosen.scores(plain)], int)
    features, added = chosen.stages[index].features, []
    for views in np.unique(seen).tolist():
        bounds = refused[refused.views >= views].features
        for is_live in (True, False):
            rows = (seen == views) & (chosen.live == is_live)
            parts = features[rows, :views], lifts[rows]
            added.append(new_exemplars(stage, *parts, bounds if is_live else None, reach[:views]))
    return _with_stage(bundle, index, with_exemplars(stage, added, faces.stages[index]))


def _routed(bundle: Bundle, faces: FeatureTable) -> Bundle:
    """Make the first of two stages pass on the faces that it would wrongly find clear."""
    if bundle.second is None:
        return bundle
    policy, old = bundle.policy(), bundle.description.thresholds
    lowest, highest = [t.spoof_logit for t in old], [t.live_logit for t in old]
    for item, is_live in zip(replace(faces, second=None).scores(bundle), faces.live, strict=True):
        case = item.views - 1
        if is_live and item.logit < old[case].spoof_logit:
            lowest[case] = min(lowest[case], item.logit - _ROUTING_MARGIN)
        if not is_live and policy.judge(item).is_live:
            highest[case] = max(highest[case], item.logit + _ROUTING_MARGIN)
    routed = bundle
    for views, (low, high) in enumerate(zip(lowest, highest, strict=True), 1):
        routed = with_thresholds(routed, views, spoof_logit=low, live_logit=high)
    return bundle if routed.description == bundle.description else routed


def _fenced(bundle: Bundle, faces: FeatureTable) -> Bundle:
    """Take back whatever an earlier calibration taught that these faces contradict."""
    for index, table in enumerate(faces.stages):
        stage = bundle.stages[index]
        if (shrunk := with_exemplars(stage, [], table)) is not stage:
            bundle = _with_stage(bundle, index, shrunk)
    return bundle


def learn_site(
    bundle: Bundle, table: FeatureTable, recapture: Recapture, baseline: Baseline
) -> tuple[Bundle, list[str]]:
    """Refit each stage so that a site's people get in and its attacks do not.

    No exemplar reaches a face of the other class, among these faces or the remembered ones. If the
    faces are all clearly right already, nothing changes, so a calibration can be repeated.

    Args:
        bundle: The model so far.
        table: The site's faces. Live ones that score as attacks are left out, unless confirmed.
        recapture: Makes the synthetic attacks.
        baseline: What is asked for.

    Returns:
        The bundle, which is `bundle` itself if nothing was learnt, and sentences on what was done.

    Raises:
        InputError: A picture can no longer be read.
    """
    flags, notes = scores_as_attack(bundle, table), []
    is_suspect = table.live & (flags == 1) & (not baseline.goals.confirm_live)
    if is_suspect.any():
        notes.append(
            f"{is_suspect.sum():,} faces that were given as live score as attacks, and were not "
            "learnt. If they are live, give --confirm-live."
        )
    faces = table[~np.isnan(flags) & ~is_suspect]
    fenced = _fenced(bundle, faces)
    if fenced is not bundle:
        notes.append("These labels contradict some of what it learnt before, which it took back.")
    start = result = _routed(fenced, faces)
    if start is not fenced:
        notes.append("The first stage passes more faces on to the second.")
    doubtful = [_doubtful(start, faces, index) for index in range(len(start.stages))]
    rows = np.unique(np.concatenate(doubtful))
    if not len(rows):
        return start, [*notes, "The model judges these faces clearly, so it was not refitted."]

    people = rows[faces.live[rows]]
    count = min(max(len(people), _MIN_RECAPTURES), _MAX_RECAPTURES)
    recaptures = recapture(faces[spread_rows(people, count)]) if len(people) else faces[:0]
    for index, chosen in enumerate(doubtful):
        result = _taught(result, index, faces[chosen], faces, recaptures)
    if all(new.refit is old.refit for new, old in zip(result.stages, start.stages, strict=True)):
        return start, [*notes, "The doubtful faces are too like the other class to be learnt."]
    notes.append(
        f"Learnt from {faces.live.sum():,} live faces and {(~faces.live).sum():,} attacks. "
        "The bundle holds features of these faces, so guard it as you would the footage."
    )
    if len(recaptures):
        before, after = (count_let_in(each, recaptures) for each in (bundle, result))
        notes.append(
            f"Of {len(recaptures)} synthetic recaptures that it was fitted against, "
            f"{before} passed before and {after} pass now."
        )
    return result, notes
