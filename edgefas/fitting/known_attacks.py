"""Selects and scores the attacks and live faces that a bundle remembers, to check changes against.

They are validation faces, stored as features and logits and never as pictures.
"""

import numpy as np
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.fitting.features import FeatureTable, spread_rows
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT, VARIANCE, logit_columns
from edgefas.pipeline.boxes import faces_from_boxes
from edgefas.pipeline.scores import FaceScores, ViewScores, combine_views
from edgefas.pipeline.views import Quality

_MAX_ATTACKS, _MAX_LIVE = 250, 120
_FLAWLESS = Quality(
    brightness=128, glare=0, sharpness=9, noise=0, colour=99, visible=1, surroundings=0
)


def _numbers(
    table: FeatureTable, bundle: Bundle, views: int, of_last_stage: bool
) -> NDArray[np.float32]:
    """Return one stage's features and logits. The live logits are those that the policy judges."""
    index = -1 if of_last_stage else 0
    stage, own = bundle.stages[index], table.stages[index]
    heads = own.heads.copy()
    if own is not table:
        # The first stage remembers other faces, so its share could not be mixed in later.
        pairs = zip(
            table.scores(bundle, None, views == 1), own.scores(stage, None, views == 1), strict=True
        )
        shifts = np.array([mixed.last.logit - alone.logit for mixed, alone in pairs], np.float32)
        columns = [LOGIT, CONTEXT_LOGIT] if heads.shape[2] > CONTEXT_LOGIT else [LOGIT]
        heads[..., columns] += shifts[:, None, None]
    logits = heads[..., logit_columns(stage.description.head_width)]
    return np.concatenate([own.features, logits], 2)[:, :views].astype(np.float32)


def select_known_live(
    table: FeatureTable, bundle: Bundle, views: int, of_last_stage: bool = False
) -> NDArray[np.float32]:
    """Pick live faces evenly from the validation split, so that all of its cameras are there.

    Args:
        table: The bundle's outputs on the validation faces.
        bundle: The model, or one of its stages.
        views: 1 for faces alone, 2 for faces with their surroundings.
        of_last_stage: Pick for the last stage, with the first stage's share in each live logit.

    Returns:
        For each face and view, the features and then the logits.
    """
    rows, _ = table.case(bundle, views, of_last_stage)
    rows = rows[table.live[rows]]
    rows = spread_rows(rows, min(len(rows), _MAX_LIVE))
    return _numbers(table[rows], bundle, views, of_last_stage)


def select_known_attacks(
    table: FeatureTable, bundle: Bundle, views: int, of_last_stage: bool = False
) -> NDArray[np.float32]:
    """Pick the attacks that score most like live faces, since a change would let those in first.

    Args:
        table: The bundle's outputs on the validation faces.
        bundle: The model, or one of its stages.
        views: 1 for faces alone, 2 for faces with their surroundings.
        of_last_stage: Pick for the last stage, with the first stage's share in each live logit.

    Returns:
        For each attack and view, the features and then the logits.
    """
    rows, scores = table.case(bundle, views, of_last_stage)
    logits = [-(item.last if of_last_stage else item).logit for item in scores]
    rows = rows[np.argsort(logits, kind="stable")]
    return _numbers(table[rows[~table.live[rows]][:_MAX_ATTACKS]], bundle, views, of_last_stage)


def known_scores(bundle: Bundle, views: int, is_live: bool = False) -> list[FaceScores]:
    """Score the faces that a stage remembers with its present Gaussians and refit.

    Args:
        bundle: The stage.
        views: 1 for faces alone, 2 for faces with their surroundings.
        is_live: Score its live faces, not its attacks.

    Returns:
        Their scores, as if they were good pictures.
    """
    known, described = bundle.known_live if is_live else bundle.known_attacks, bundle.description
    if not known:
        return []
    features, logits = np.split(known[views - 1], [described.features], 2)
    heads = np.insert(logits, VARIANCE, 1, 2)
    quality = _FLAWLESS._replace(surroundings=described.views.min_surroundings * 2 * (views - 1))
    view_scores = ViewScores(
        faces_from_boxes([(0, 0, 999, 999)]).repeat(len(features), 0),
        np.array([quality], np.float32).repeat(len(features), 0),
        heads,
        np.stack([bundle.gaussians[v].distances(features[:, v]) for v in range(views)], 1),
        features,
    )
    correction = described.corrections[described.precision]
    return combine_views(view_scores, described.views, correction, bundle.refit)


def passing_logits(bundle: Bundle, views: int) -> list[float]:
    """Return the logits of the known attacks that a stage calls live, highest first.

    Args:
        bundle: The stage.
        views: 1 for faces alone, 2 for faces with their surroundings.
    """
    policy = bundle.policy()
    return sorted(
        (s.logit for s in known_scores(bundle, views) if policy.judge(s).is_live),
        reverse=True,
    )
