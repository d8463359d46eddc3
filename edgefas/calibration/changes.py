"""Changes a bundle's Gaussians and thresholds to suit a site's faces."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.calibration.cases import CASES, MIN_FACES, Case, require_faces, with_last_stage
from edgefas.calibration.checks import Baseline
from edgefas.calibration.tracks import set_aside
from edgefas.data.samples import LIVE, UNKNOWN_ATTACK, label_named
from edgefas.errors import InputError
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.gaussians import adapt_gaussian, add_gaussian
from edgefas.fitting.lineage import ADDED, added_attacks
from edgefas.pipeline.policy import GaussianName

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
    return replace(stage.changed(gaussians=named), gaussians=gaussians)


def _adapted(stage: Bundle, table: FeatureTable, tracks: NDArray[np.intp]) -> Bundle:
    gaussians, labels = list(stage.gaussians), table.labels
    for index, name in enumerate(stage.description.gaussians):
        for view in range(len(gaussians)):
            rows = (labels == (LIVE if name.live else name.name)) & (table.views > view)
            if rows.any():
                count = len(np.unique(tracks[rows]))
                gaussians[view] = adapt_gaussian(
                    gaussians[view], index, table[rows].of_view(view), count
                )
    return replace(stage, gaussians=tuple(gaussians))


def fit_site(
    baseline: Baseline, table: FeatureTable, tracks: NDArray[np.intp]
) -> tuple[Bundle, list[str]]:
    """Fit a bundle's Gaussians and thresholds to a site.

    Args:
        baseline: The bundle to build on, and what is asked for.
        table: The outputs of each of its stages on the site's faces.
        tracks: Each face's track.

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
    if goals.adapt:
        # Faces that a Gaussian was fitted on lie too near to it, so thresholds are set on others.
        used = set_aside(table.labels, tracks, 0.5)
        # Only the last stage moves, since a first stage that moved could let more in unchecked.
        stage = _adapted(bundle.stages[-1], table.stages[-1][used], tracks[used])
        bundle, table, tracks = with_last_stage(bundle, stage), table[~used], tracks[~used]
        notes.append(f"Adapted the Gaussians to {used.sum()} faces.")

    for views, name in enumerate(CASES[: original.description.views.count], 1):
        case = Case(bundle, table, tracks, views, baseline.known_to_pass(views))
        # Crops fit only the first case, and that is no reason to refuse them.
        counts = case.live.sum(), (~case.live).sum()
        live, attacks = (views == 1 or count >= MIN_FACES for count in counts)
        if live or goals.min_confidence:
            case.set_confidence(goals)
        if goals.apcer and live and attacks:
            case.set_decision(goals.apcer)
        bundle = case.bundle
        notes += case.notes()
        if not live or (goals.apcer and not attacks):
            notes.append(f"{name}: too few such faces in the data to set every threshold.")
    return bundle, notes
