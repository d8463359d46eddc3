"""Catches attack footage that was given as live, before a model learns to accept it."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.errors import InputError
from edgefas.fitting.features import FeatureTable
from edgefas.pipeline.policy import capture_fault

_MAX_SHARE = 1 / 3
_MIN_ATTACKS = 3
_MAX_LISTED = 10


def scores_as_attack(bundle: Bundle, table: FeatureTable) -> NDArray[np.float64]:
    """Tell which faces clearly score as attacks.

    It is enough that one stage says so. The distance does not count: an attack on a new camera is
    often unfamiliar too, and calibration would make it familiar.

    Args:
        bundle: The model before calibration.
        table: The site's faces.

    Returns:
        For each face 1 if it scores as an attack, 0 if not, or NaN if it fails a quality gate.
    """
    policy, flags = bundle.policy(), []
    for item in table.scores(bundle):
        is_attack = any(
            own.logit < stage.description.thresholds[own.views - 1].spoof_logit
            for stage, own in zip(bundle.stages, (item, item.last), strict=False)
        )
        is_poor = capture_fault(item, policy.gates, policy.min_face_size)
        flags.append(np.nan if is_poor else is_attack)
    return np.array(flags, float)


def refuse_attacks_as_live(bundle: Bundle, table: FeatureTable, tracks: NDArray[np.intp]) -> None:
    """Stop if over a third of the live faces of a track, a folder or a source score as attacks.

    Args:
        bundle: The model before calibration.
        table: The site's faces, of any label.
        tracks: Each face's track.

    Raises:
        InputError: There are such faces. The message names their files.
    """
    flags = scores_as_attack(bundle, table)
    judged = table.live & ~np.isnan(flags)
    is_attack, tracks = flags[judged] == 1, tracks[judged]
    samples = table.samples[judged]
    is_suspect = np.zeros(len(samples), bool)
    folders, sources = [str(s.path.parent) for s in samples], [s.source for s in samples]
    for keys in (tracks, folders, sources):
        groups = np.unique(keys, return_inverse=True)[1].astype(np.intp)
        attacks, faces = np.bincount(groups, is_attack), np.bincount(groups)
        is_suspect |= ((attacks >= _MIN_ATTACKS) & (attacks > _MAX_SHARE * faces))[groups]
    found = Counter(sample.path for sample in samples[is_suspect & is_attack])
    if not found:
        return
    totals = Counter(sample.path for sample in samples)
    lines = [f"{path}: {n} of {totals[path]} faces" for path, n in found.most_common(_MAX_LISTED)]
    more = [f"and {len(found) - len(lines):,} more files"] if len(found) > len(lines) else []
    raise InputError(
        "\n  ".join(["This footage was given as live, but scores as an attack:", *lines, *more])
        + "\nRemove it, or label it as an attack. If it does show live people, give --confirm-live."
    )
