"""Sets a trained model's thresholds on its validation faces."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from edgefas.bundle import Bundle
from edgefas.errors import InputError
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.known_attacks import select_known_attacks, select_known_live
from edgefas.fitting.thresholds import fit_thresholds
from edgefas.pipeline.policy import Thresholds
from edgefas.pipeline.scores import FaceScores
from edgefas.training.recipe import Targets

_NEVER = 1e6
"""A logit that no face reaches."""
_MARGIN = 0.5
"""A safety margin in logits, since a new camera gives more extreme scores than the few seen."""
_DISTANCE_MARGIN = 1.5
"""A new room or shirt moves a live face this much farther out than any that was seen."""
_MAX_MASK_LOGIT = 2.0
"""A model that saw no masks gives every face about the same logit, which must not be split."""


def deciding_thresholds(
    live: Sequence[FaceScores], attacks: Sequence[FaceScores], apcer: float, targets: Targets
) -> Thresholds:
    """Set the second stage's thresholds. Its verdict is final, so each must spare live faces.

    Args:
        live: The scores of the validation split's live faces.
        attacks: The scores of its attacks.
        apcer: The share of attacks that may pass (attack presentation classification error rate).
        targets: Gives the share of live faces that may be taken for masks.
    """
    plain = fit_thresholds(live, attacks, apcer, 0)
    mask_logit = np.quantile([s.face_logit for s in live], targets.mask_rate, method="lower")
    return Thresholds(
        live_logit=plain.live_logit,
        spoof_logit=plain.spoof_logit,
        min_face_logit=float(np.clip(mask_logit, 0, _MAX_MASK_LOGIT)),
        max_distance=_DISTANCE_MARGIN * plain.max_distance,
    )


def routing_thresholds(
    live: Sequence[FaceScores], attacks: Sequence[FaceScores], targets: Targets
) -> Thresholds:
    """Set the first stage's thresholds, which decide what is passed on to the second stage.

    A face is clear only if it scores beyond every face of the other class. A face without
    surroundings is never clearly live, since a small network cannot tell it from a mask that it has
    not seen.

    Args:
        live: The scores of the validation split's live faces.
        attacks: The scores of its attacks.
        targets: Gives the share of live faces that may be passed on as unfamiliar or vetoed.
    """
    plain = fit_thresholds(live, attacks, 0, targets.reject_rate)
    face_logit = np.quantile([s.face_logit for s in live], targets.reject_rate, method="lower")
    return Thresholds(
        live_logit=plain.live_logit + _MARGIN if live[0].views > 1 else _NEVER,
        spoof_logit=min(*(s.logit for s in live), plain.spoof_logit) - _MARGIN,
        min_face_logit=max(float(face_logit), 0),
        max_distance=plain.max_distance,
    )


def _stage_with_thresholds(
    stage: Bundle, table: FeatureTable, targets: Targets, is_second: bool
) -> Bundle:
    thresholds, typical, known, known_live = [], [], [], []
    for views, apcer in enumerate(targets.apcer[: stage.description.views.count], 1):
        rows, scores = table.case(stage, views)
        is_live = table.live[rows]
        live, attacks = ([*compress(scores, mask)] for mask in (is_live, ~is_live))
        if not (live and attacks):
            raise InputError(
                "The validation split's live faces or attacks all fail the quality gates: they "
                "are too small, dark, grey or blurred. Add better ones."
            )
        if stage.second:
            thresholds.append(routing_thresholds(live, attacks, targets))
        elif is_second:
            thresholds.append(deciding_thresholds(live, attacks, apcer, targets))
        else:
            thresholds.append(fit_thresholds(live, attacks, apcer, targets.reject_rate))
        typical.append(float(np.median([item.distance for item in live])))
        known.append(select_known_attacks(table, stage, views))
        known_live.append(select_known_live(table, stage, views))
    changed = stage.changed(
        thresholds=thresholds,
        typical_distance=typical,
        known_attacks=list(map(len, known)),
        known_live=list(map(len, known_live)),
    )
    return replace(changed, known_attacks=tuple(known), known_live=tuple(known_live))


def with_thresholds(draft: Bundle, table: FeatureTable, targets: Targets) -> Bundle:
    """Give each stage its thresholds, and what calibration needs to know of the validation split.

    Args:
        draft: The bundle, with its networks, Gaussians and corrections.
        table: Its stages' outputs on the validation faces.
        targets: The error rates that the thresholds are set for.

    Raises:
        InputError: The live faces or the attacks all fail the quality gates.
    """
    bundle = _stage_with_thresholds(draft, table, targets, False)
    if draft.second is None or table.second is None:
        return bundle
    return replace(bundle, second=_stage_with_thresholds(draft.second, table.second, targets, True))
