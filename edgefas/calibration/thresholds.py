"""Thresholds from the evidence on held-out faces."""

from collections.abc import Sequence

import numpy as np

from edgefas.evidence import Evidence
from edgefas.policy import Thresholds


def fit_thresholds(
    live: Sequence[Evidence], attacks: Sequence[Evidence], apcer: float, reject_rate: float
) -> Thresholds:
    """Pass at most `apcer` of the attacks, and call `reject_rate` of the live faces unfamiliar.

    Live never needs less than even odds, and spoof never starts above them, however well a small
    validation set separates.
    """
    attack_logit = np.quantile([e.logit for e in attacks], 1 - apcer, method="higher")
    lowest_live_logit, lowest_face_logit = np.quantile(
        [(e.logit, e.face_logit) for e in live], reject_rate, axis=0, method="lower"
    )
    return Thresholds(
        live_logit=max(float(attack_logit) + 1e-6, 0),
        spoof_logit=min(float(lowest_live_logit), 0),
        min_face_logit=min(float(lowest_face_logit), 0),
        max_distance=float(
            np.quantile([e.distance for e in live], 1 - reject_rate, method="higher")
        ),
    )
