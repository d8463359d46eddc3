"""Teaches a bundle's last stage a site's faces, by refitting its live logits and Gaussians.

The settings were chosen on the validation cameras and clips, and on degraded copies of them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.calibration.cases import with_last_stage, with_thresholds
from edgefas.calibration.checks import Baseline, count_let_in
from edgefas.calibration.goals import Goals
from edgefas.calibration.screening import scores_as_attack
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.gaussians import widen_gaussian
from edgefas.fitting.heads import Demand, HeadFitter
from edgefas.fitting.known_attacks import known_scores
from edgefas.graphs.networks import NOT_MASK_LOGIT
from edgefas.pipeline.scores import FaceScores

Recapture = Callable[[FeatureTable], FeatureTable]
"""A function that makes one synthetic attack from each face of a table, and scores it."""


class _Step(NamedTuple):
    margin_share: float
    """How much of the full margin beyond the threshold is asked of the site's faces."""
    live_share: float
    attack_share: float
    """How far the live and the attack Gaussians are stretched, as `widen_gaussian` takes it."""
    memory_weight: float


_STEPS = (
    _Step(1, 0.1, 0.03, 1),
    _Step(1, 0.1, 0, 30),
    _Step(0.6, 0.02, 0, 30),
    _Step(0.4, 0, 0, 100),
)
"""The changes to try, boldest first. The first that helps and harms nothing is taken."""
_MIN_MARGIN, _SURE_LOGIT = 2, 3
"""New frames lie nearer to the threshold than fitted ones. So these are asked to lie this far
beyond it, and live ones to reach the logit of a face that the model is sure of."""
_SITE_WEIGHT = 10
_MEMORY_MARGIN = 0.2
_SLACK = 0.5
"""The share of its distance from the threshold that a remembered face may lose."""
_NEAR_MISS = 1
"""A face within this many logits of the threshold shows that other frames will cross it."""
_MAX_DOUBTFUL = 0.01
_FACES, _RECAPTURES = 512, 128
_RECAPTURE_TOLERANCE = 0.05
"""Some recaptures differ too little from the live picture for any model to tell them apart."""
_ROUTING_MARGIN = 0.5


def _has_mask_head(stage: Bundle) -> bool:
    return stage.description.head_width > NOT_MASK_LOGIT


def _is_doubtful(stage: Bundle, item: FaceScores, is_live: bool) -> bool:
    """Say whether a face is wrongly or narrowly judged, in a way that learning can change."""
    limits = stage.description.thresholds[item.views - 1]
    if not is_live:
        return item.logit > limits.live_logit - _NEAR_MISS
    return (
        item.logit < limits.live_logit + _NEAR_MISS
        or item.distance > limits.max_distance
        or not stage.description.gaussians[item.nearest].live
        or (item.face_logit < limits.min_face_logit and not _has_mask_head(stage))
    )


def _doubtful(bundle: Bundle, faces: FeatureTable) -> NDArray[np.bool_]:
    stage, pairs = bundle.stages[-1], zip(faces.scores(bundle), faces.live, strict=True)
    return np.array([_is_doubtful(stage, item.last, is_live) for item, is_live in pairs], bool)


def _count_right(bundle: Bundle, faces: FeatureTable) -> int:
    return int(np.sum(np.equal([face.is_live for face in faces.judge(bundle)], faces.live)))


def _sample(
    rows: NDArray[np.bool_], is_doubtful: NDArray[np.bool_], count: int
) -> NDArray[np.intp]:
    """Pick `count` of the rows, some of them many times, and half of them from the doubtful ones.

    So a few reviewed faces are not drowned by an hour of footage that was fine.
    """
    groups = [g for g in map(np.flatnonzero, (rows, rows & is_doubtful)) if len(g)]
    each = count // max(len(groups), 1)
    picks = [group[np.arange(each) * len(group) // each] for group in groups]
    return np.sort(np.concatenate([np.empty(0, np.intp), *picks]))


def _widened(stage: Bundle, index: int, faces: FeatureTable, share: float) -> Bundle:
    gaussians = (
        widen_gaussian(old, index, faces.of_view(view), share)
        if share and (faces.views > view).any()
        else old
        for view, old in enumerate(stage.gaussians)
    )
    return replace(stage, gaussians=tuple(gaussians))


def _site_demands(bundle: Bundle, faces: FeatureTable, share: float) -> Iterator[Demand]:
    """Ask for each of a sample of faces to lie well on its own side of the threshold."""
    _, firsts, repeats = np.unique(faces.rows, return_index=True, return_counts=True)
    weights, faces = _SITE_WEIGHT * repeats / max(len(faces), 1), faces[firsts]
    stage, scores = bundle.stages[-1], [item.last for item in faces.scores(bundle)]
    columns = scores, faces.stages[-1].features, faces.live, weights
    for item, features, is_live, weight in zip(*columns, strict=True):
        limits, direction = stage.description.thresholds[item.views - 1], 1 if is_live else -1
        margin = share * max(_MIN_MARGIN, _SURE_LOGIT - limits.live_logit if is_live else 0)
        distance = direction * (limits.live_logit - item.logit) + margin
        distance /= 1 - limits.first_stage_share  # That share of the logit does not move.
        yield Demand(features[: item.views], direction, distance, weight)
        if is_live and not _has_mask_head(stage):  # The face view's own logit has a veto.
            yield Demand(features[:1], 1, limits.min_face_logit - item.face_logit + margin, weight)


def _recapture_demands(stage: Bundle, recaptures: FeatureTable) -> Iterator[Demand]:
    """Ask for the recaptures not to rise with the live faces whose room they share."""
    for item, features in zip(recaptures.scores(stage), recaptures.features, strict=True):
        if item.is_finite:
            yield Demand(features[: item.views], -1, 0, _SITE_WEIGHT / len(recaptures))


def _memory_demands(stage: Bundle, weight: float) -> Iterator[Demand]:
    """Ask for each remembered face that is rightly judged to stay so."""
    policy, described = stage.policy(), stage.description
    for direction, known in ((-1, stage.known_attacks), (1, stage.known_live)):
        for views, numbers in enumerate(known, 1):
            limits, scores = (
                described.thresholds[views - 1],
                known_scores(stage, views, direction > 0),
            )
            for item, features in zip(scores, numbers[..., : described.features], strict=True):
                is_right = policy.judge(item).is_live == (direction > 0)
                gaps = [(features, direction * (item.logit - limits.live_logit))]
                if direction > 0 and not _has_mask_head(stage):
                    gaps.append((features[:1], item.face_logit - limits.min_face_logit))
                # An attack that only the Gaussians stop has a gap below 0, and must now fall.
                for seen, gap in gaps if item.is_finite else ():
                    distance = max(_MEMORY_MARGIN - gap, -_SLACK * abs(gap)) if is_right else 0
                    yield Demand(seen, direction, distance, weight)


def count_masked(bundle: Bundle, faces: FeatureTable) -> int:
    """Return how many of `faces` the mask head of `bundle` vetoes, which no refit changes."""
    stage = bundle.stages[-1]
    limits, scores = stage.description.thresholds, faces.stages[-1].scores(stage)
    vetoed = (item.face_logit < limits[item.views - 1].min_face_logit for item in scores)
    return sum(vetoed) if _has_mask_head(stage) else 0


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
    for views, (low, high) in enumerate(zip(lowest, highest, strict=True), 1):
        bundle = with_thresholds(bundle, views, spoof_logit=low, live_logit=high)
    return bundle


@dataclass(frozen=True)
class _Lesson:
    """The samples that the last stage is fitted on."""

    live: FeatureTable
    attacks: FeatureTable
    recaptures: FeatureTable

    def taught(self, bundle: Bundle, fitter: HeadFitter, step: _Step) -> Bundle:
        stage, recaptures = bundle.stages[-1], self.recaptures.stages[-1]
        demands = [
            *_site_demands(bundle, self.live, step.margin_share),
            *_site_demands(bundle, self.attacks, step.margin_share),
            *_recapture_demands(stage, recaptures),
            *_memory_demands(stage, step.memory_weight),
        ]
        names = stage.description.gaussians
        stage = _widened(
            stage, [name.live for name in names].index(True), self.live.stages[-1], step.live_share
        )
        # Otherwise only the live Gaussian would know this camera, and be nearest to its attacks.
        for index, name in enumerate(names):
            own = recaptures[recaptures.labels == name.name]
            stage = _widened(stage, index, own, step.attack_share)
        return with_last_stage(bundle, fitter.refitted(stage, demands))


def learn_site(
    bundle: Bundle, table: FeatureTable, recapture: Recapture, baseline: Baseline
) -> tuple[Bundle, list[str]]:
    """Refit the last stage so that a site's people get in and its attacks do not.

    The result is no worse than `bundle` on these faces or on the remembered ones. If the faces are
    all clearly right already, nothing changes, so a calibration can be repeated.

    Args:
        bundle: The model so far.
        table: The site's faces. Live ones that score as attacks are left out, unless confirmed.
        recapture: Makes the synthetic attacks.
        baseline: What is asked for, and the model that `bundle` is a calibration of.

    Returns:
        The bundle, which is `bundle` itself if nothing was learnt, and sentences on what was done.

    Raises:
        InputError: A picture can no longer be read.
    """
    flags, stage, notes = scores_as_attack(bundle, table), bundle.stages[-1], []
    is_suspect = table.live & (flags == 1) & (not baseline.goals.confirm_live)
    if is_suspect.any():
        notes.append(
            f"{is_suspect.sum():,} faces that were given as live score as attacks, and were not "
            "learnt. If they are live, give --confirm-live."
        )
    faces = table[~np.isnan(flags) & ~is_suspect]
    live, is_doubtful = faces.live, _doubtful(bundle, faces)
    start = _routed(bundle, faces)
    if start.description == bundle.description:
        start = bundle
    else:
        notes.append("The first stage passes more faces on to the second.")
    if all(is_doubtful[rows].sum() <= _MAX_DOUBTFUL * rows.sum() for rows in (live, ~live)):
        return start, [*notes, "The model judges these faces clearly, so it was not refitted."]

    recaptures = faces[_sample(live, is_doubtful, _RECAPTURES)]
    recaptures = recapture(recaptures) if len(recaptures) else recaptures
    people, attacks = (faces[_sample(rows, is_doubtful, _FACES)] for rows in (live, ~live))
    lesson = _Lesson(people, attacks, recaptures)
    fitter, strict = HeadFitter(stage), Baseline(bundle, Goals(), baseline.model)
    before, right = count_let_in(bundle, recaptures), _count_right(start, faces)
    for step in _STEPS:
        result = lesson.taught(start, fitter, step)
        after = count_let_in(result, recaptures)
        # Without a gain, each repeat would take the model a little farther from where it began.
        is_gain = (
            _doubtful(result, faces).sum() < is_doubtful.sum()
            or _count_right(result, faces) > right
        )
        is_safe = after <= before + _RECAPTURE_TOLERANCE * len(recaptures)
        if is_gain and is_safe and strict.allows(result, table):
            notes.append(f"Learnt from {live.sum():,} live faces and {(~live).sum():,} attacks.")
            if len(recaptures):
                notes.append(
                    f"Of {len(recaptures)} synthetic recaptures that it was fitted against, "
                    f"{before} passed before and {after} pass now."
                )
            return result, notes
    return start, [*notes, "No refit was found that helps without doing harm, so none was made."]
