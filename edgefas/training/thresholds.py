"""Sets a trained model's thresholds on its validation faces."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from edgefas.bundle import Bundle
from edgefas.errors import InputError
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.known_attacks import select_known_attacks, select_known_live
from edgefas.fitting.thresholds import fit_thresholds, threshold_above
from edgefas.pipeline.policy import Thresholds
from edgefas.pipeline.scores import FaceScores
from edgefas.training.recipe import Targets

_NEVER = 1e6
"""A logit that no face reaches."""
_SPOOF_ERROR = 0.005
"""The share of live faces that may be called spoofs. With none, a single odd frame would send most
attacks to the slow second stage."""
_MAX_SPOOF_LOGIT = -2.0
"""Calling a person a spoof is worse than calling an attack uncertain."""
_MIN_CLEAR_LOGIT = 2.0
"""A small validation set may hold no hard attack, and a new camera will."""
_FIRST_STAGE_SHARES = (0.35, 0.2)
"""The two networks make different mistakes, so a mean is better than either. With the surroundings
in view the second is much the stronger."""
_MAX_MASK_LOGIT = 2.0
"""A model that saw no masks gives every face about the same logit, which must not be split."""


def _spoof_logit(live: Sequence[FaceScores]) -> float:
    """Return the logit below which a face is a spoof: midway past the lowest few live faces."""
    return min(-threshold_above([-s.logit for s in live], _SPOOF_ERROR), _MAX_SPOOF_LOGIT)


def deciding_thresholds(
    live: Sequence[FaceScores], attacks: Sequence[FaceScores], apcer: float, targets: Targets
) -> Thresholds:
    """Set the second stage's thresholds. Its verdict is final, so each must spare live faces.

    Args:
        live: The scores of the validation split's live faces.
        attacks: The scores of its attacks.
        apcer: The share of attacks that may pass (attack presentation classification error rate).
        targets: Gives the share of live faces that may be taken for masks, and the distance margin.
    """
    plain = fit_thresholds(live, attacks, apcer, 0)
    mask_logit = np.quantile([s.face_logit for s in live], targets.mask_rate, method="lower")
    return Thresholds(
        live_logit=plain.live_logit,
        spoof_logit=_spoof_logit(live),
        first_stage_share=_FIRST_STAGE_SHARES[live[0].views - 1],
        min_face_logit=float(np.clip(mask_logit, 0, _MAX_MASK_LOGIT)),
        max_distance=targets.distance_margin * plain.max_distance,
    )


def routing_thresholds(
    live: Sequence[FaceScores], attacks: Sequence[FaceScores], apcer: float, targets: Targets
) -> Thresholds:
    """Set the first stage's thresholds, which decide what is passed on to the second stage.

    A face is clear only if it scores beyond nearly every face of the other class. A face without
    surroundings is never clearly live, since a small network cannot tell it from a mask that it has
    not seen.

    Args:
        live: The scores of the validation split's live faces.
        attacks: The scores of its attacks.
        apcer: The share of attacks that may be found clear.
        targets: Gives the share of live faces that may be passed on as unfamiliar.
    """
    plain = fit_thresholds(live, attacks, apcer, targets.reject_rate)
    clear_logit = max(plain.live_logit, _MIN_CLEAR_LOGIT)
    return Thresholds(
        live_logit=clear_logit if live[0].views > 1 else _NEVER,
        spoof_logit=_spoof_logit(live),
        # A worn mask has real surroundings, so the face view must be clear by itself.
        min_face_logit=clear_logit,
        max_distance=plain.max_distance,
    )


def _stage_with_thresholds(
    bundle: Bundle, all_tables: FeatureTable, targets: Targets, index: int
) -> Bundle:
    stage, table, is_second = bundle.stages[index], all_tables.stages[index], index > 0
    thresholds, typical, known, known_live = [], [], [], []
    for views, apcer in enumerate(targets.apcer[: stage.description.views.count], 1):
        rows, scores = all_tables.case(bundle, views, of_last_stage=is_second)
        scores = [item.last for item in scores] if is_second else scores
        is_live = table.live[rows]
        live, attacks = ([*compress(scores, mask)] for mask in (is_live, ~is_live))
        if not (live and attacks):
            raise InputError(
                "The validation split's live faces or attacks all fail the quality gates: they "
                "are too small, dark, grey or blurred. Add better ones."
            )
        if stage.second:
            thresholds.append(routing_thresholds(live, attacks, apcer, targets))
        elif is_second:
            thresholds.append(deciding_thresholds(live, attacks, apcer, targets))
        else:
            plain = fit_thresholds(live, attacks, apcer, targets.reject_rate)
            distance = targets.distance_margin * plain.max_distance
            thresholds.append(plain.model_copy(update={"max_distance": distance}))
        typical.append(float(np.median([item.distance for item in live])))
        known.append(select_known_attacks(all_tables, bundle, views, is_second))
        known_live.append(select_known_live(all_tables, bundle, views, is_second))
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
    bundle = _stage_with_thresholds(draft, table, targets, 0)
    if draft.second is None:
        return bundle
    # The shares come first, since the second stage's thresholds apply to the logits they give.
    blank = zip(draft.second.description.thresholds, _FIRST_STAGE_SHARES, strict=False)
    shares = [limits.model_copy(update={"first_stage_share": share}) for limits, share in blank]
    bundle = replace(bundle, second=draft.second.changed(thresholds=shares))
    return replace(bundle, second=_stage_with_thresholds(bundle, table, targets, 1))
