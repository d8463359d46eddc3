"""Changes a bundle's logits, Gaussians and thresholds to suit a site's faces."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.calibration.cases import CASES, MIN_FACES, Case, require_faces, with_last_stage
from edgefas.calibration.checks import Baseline
from edgefas.calibration.learning import Recapture, learn_site
from edgefas.calibration.screening import scores_as_attack
from edgefas.calibration.tracks import set_aside
from edgefas.data.samples import LIVE, UNKNOWN_ATTACK, label_named
from edgefas.errors import InputError
from edgefas.fitting.exemplars import with_exemplars
from edgefas.fitting.features import FeatureTable, judge_as_detector
from edgefas.fitting.gaussians import adapt_gaussian, add_gaussian
from edgefas.fitting.lineage import ADDED, added_attacks
from edgefas.pipeline.policy import GaussianName

_STRENGTHS = (1, 0.3, 0.1, 0.03)
_MIN_TO_LEARN = 3
_MIN_CLAIMED = 0.9
"""A kind that was added before gets no new Gaussian if its own are nearest to this share of it."""


def _with_new_attack(stage: Bundle, table: FeatureTable, label: str) -> Bundle:
    """Add a Gaussian for `label`, unless those that were added for it cover its examples."""
    names, examples = stage.description.gaussians, table[table.labels == label]
    require_faces(len(examples), f"faces labelled {label!r}")
    nearest = [item.nearest for item in examples.scores(replace(stage, second=None))]
    if np.mean([names[index].name == label for index in nearest]) >= _MIN_CLAIMED:
        return stage
    live, live_faces = [gaussian.live for gaussian in names].index(True), table[table.live]
    gaussians = tuple(
        add_gaussian(old, live, examples.of_view(view), live_faces.of_view(view))
        for view, old in enumerate(stage.gaussians)
    )
    named = (*names, GaussianName(name=label, live=False))
    # A live exemplar that reached the examples would make the live Gaussian their nearest.
    stage = with_exemplars(stage, [], examples)
    return replace(stage.changed(gaussians=named), gaussians=gaussians)


def _adapted(
    stage: Bundle, table: FeatureTable, tracks: NDArray[np.intp], strength: float
) -> Bundle:
    gaussians, labels = list(stage.gaussians), table.labels
    for index, name in enumerate(stage.description.gaussians):
        for view in range(len(gaussians)):
            rows = (labels == (LIVE if name.live else name.name)) & (table.views > view)
            if rows.any():
                count = len(np.unique(tracks[rows]))
                gaussians[view] = adapt_gaussian(
                    gaussians[view], index, table[rows].of_view(view), count, strength
                )
    return replace(stage, gaussians=tuple(gaussians))


def _adapted_safely(
    bundle: Bundle, table: FeatureTable, tracks: NDArray[np.intp], baseline: Baseline
) -> tuple[Bundle, str]:
    """Move the Gaussians as far towards the site as harms no verdict."""
    # Only the last stage moves, since a first stage that moved could let more in unchecked.
    stage, faces = bundle.stages[-1], table.stages[-1]
    for strength in _STRENGTHS:
        moved = with_last_stage(bundle, _adapted(stage, faces, tracks, strength))
        if replace(baseline, original=bundle).allows(moved, table):
            return moved, f"Adapted the Gaussians to {len(table)} faces."
    return bundle, "The Gaussians were not adapted, since that made the verdicts worse."


def _needs_learning(bundle: Bundle, table: FeatureTable, apcer: float | None) -> bool:
    """Say whether a threshold alone would leave most of the site's people outside."""
    if not apcer or table.live.all() or not table.live.any():
        return False
    scores, live = table.scores(bundle), table.live
    logits = np.array([item.last.logit for item in scores])
    passes = np.array([face.is_live for face in judge_as_detector(bundle.policy(), scores)])
    passes &= logits > np.quantile(logits[~live], 1 - apcer)
    return bool(passes[live].mean() < 0.5)


def fit_site(
    baseline: Baseline, table: FeatureTable, tracks: NDArray[np.intp], recapture: Recapture
) -> tuple[Bundle, list[str]]:
    """Fit a bundle's logits, Gaussians and thresholds to a site.

    Args:
        baseline: The bundle to build on, and what is asked for.
        table: The outputs of each of its stages on the site's faces.
        tracks: Each face's track.
        recapture: Makes synthetic attacks from live faces.

    Returns:
        The changed bundle, and sentences on what was changed and which rates hold.

    Raises:
        InputError: The data is too little for a goal, or an added attack is one of the model's.
    """
    original, goals = baseline.original, baseline.goals
    bundle, notes = original, []
    for label in dict.fromkeys(map(label_named, goals.add_attacks)):
        known = (gaussian.name for gaussian in original.description.gaussians)
        if label in (LIVE, UNKNOWN_ATTACK, *known) and label not in added_attacks(original):
            raise InputError(f"The model already knows {label!r}. Give the new kind another name.")
        pairs = zip(bundle.stages, table.stages, strict=True)
        first, *second = (_with_new_attack(stage, faces, label) for stage, faces in pairs)
        is_new = any(
            new is not old for new, old in zip((first, *second), bundle.stages, strict=True)
        )
        bundle = replace(first, second=second[0] if second else None)
        notes.append(ADDED.format(label) if is_new else f"It knew {label} already.")
    is_new_data = True
    if goals.learns or _needs_learning(bundle, table, goals.apcer):
        usable = ~np.isnan(scores_as_attack(bundle, table))
        if (usable & ~table.live).sum() < _MIN_TO_LEARN:
            require_faces((usable & table.live).sum(), "live faces", _MIN_TO_LEARN)
        # Faces that a stage was fitted on score too well, so a rate is set on others.
        has_rate = goals.reject_rate or goals.apcer
        used = set_aside(table.labels, tracks, 0.5) if has_rate else np.ones(len(table), bool)
        unfitted = bundle.stages[-1]
        if goals.adapt:
            bundle, note = _adapted_safely(bundle, table[used], tracks[used], baseline)
            notes.append(note)
        bundle, learnt = learn_site(bundle, table[used], recapture, baseline)
        notes += learnt
        if has_rate:
            table, tracks = table[~used], tracks[~used]
        else:
            last = bundle.stages[-1]
            is_new_data = last.gaussians is unfitted.gaussians and last.refit is unfitted.refit

    for views, name in enumerate(CASES[: original.description.views.count], 1):
        case = Case(bundle, table, tracks, views, baseline.known_to_pass(views))
        # Crops fit only the first case, and that is no reason to refuse them.
        counts = case.live.sum(), (~case.live).sum()
        live, attacks = (views == 1 or count >= MIN_FACES for count in counts)
        if live or goals.min_confidence or goals.uses_default_rate:
            case.set_confidence(goals, is_new_data)
        if goals.apcer and live and attacks:
            case.set_decision(goals.apcer)
        bundle = case.bundle
        notes += case.notes()
        if goals.sets_threshold and not (live and (attacks or not goals.apcer)):
            notes.append(f"{name}: too few such faces in the data to set every threshold.")
    return bundle, notes
