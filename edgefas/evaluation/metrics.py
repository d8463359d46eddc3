"""Computes error rates, with and without rejection. All are shares from 0 to 1.

APCER (attack presentation classification error rate) is the share of attacks that pass, and BPCER
(bona fide presentation classification error rate) the share of live faces that fail. HTER (half
total error rate) is their mean. ACER (average classification error rate) is the same mean with the
APCER of the worst kind of attack. EER (equal error rate) is the error where APCER equals BPCER, and
AUC is the area under the ROC curve.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.metrics import roc_curve

from edgefas.data.samples import LIVE
from edgefas.evaluation.confidence import Confidence
from edgefas.evaluation.judging import JudgedSample
from edgefas.pipeline.scores import FARTHEST
from edgefas.results import Verdict

QUANTILES = (0.0, 0.3, 0.5, 0.7)
_RESAMPLES = 200
_MIN_SUBJECTS = 3


@dataclass(frozen=True)
class ScoreColumns:
    """Judged samples as arrays, with an element for each sample.

    A face that was not found has the lowest margin and the largest distance.

    Attributes:
        label: The true label.
        subject: The source and the subject, joined by a slash.
        margin: The live probability minus one half.
        distance: The distance divided by the number of views, so that crops and frames compare.
        verdict: The policy's verdict.
    """

    label: NDArray[np.str_]
    subject: NDArray[np.str_]
    margin: NDArray[np.float64]
    distance: NDArray[np.float64]
    verdict: NDArray[np.str_]

    @classmethod
    def of(cls, judged_samples: Sequence[JudgedSample]) -> "ScoreColumns":
        """Gather the columns from `judged_samples`."""
        usable = [
            judged.scores if judged.scores and judged.scores.is_finite else None
            for judged in judged_samples
        ]
        return cls(
            np.array([judged.sample.label for judged in judged_samples]),
            np.array(
                [f"{judged.sample.source}/{judged.sample.subject}" for judged in judged_samples]
            ),
            np.array(
                [
                    -1 if judged.face is None else judged.face.live_probability - 0.5
                    for judged in judged_samples
                ]
            ),
            np.array([FARTHEST if item is None else item.distance / item.views for item in usable]),
            np.array(
                [
                    str(Verdict.UNCERTAIN if judged.face is None else judged.face.verdict)
                    for judged in judged_samples
                ]
            ),
        )

    @property
    def live(self) -> NDArray[np.bool_]:
        """Whether each sample is labelled live."""
        return np.asarray(self.label == LIVE)

    def kept(self, p: float, confidence: Confidence) -> NDArray[np.bool_]:
        """Tell which faces remain when the least confident are rejected, as in CA-FAS's Eq. 8.

        Args:
            p: The share of faces to reject.
            confidence: The measure that ranks them.
        """
        distance = rankdata(-self.distance)
        margin = rankdata(np.where(self.distance < FARTHEST, np.abs(self.margin), -1))
        # Like the policy, `both` rejects a face that is low on either.
        ranks = {"distance": distance, "softmax": margin, "both": np.minimum(distance, margin)}
        return np.asarray(rankdata(ranks[confidence.value], "ordinal") > int(p * len(self.margin)))


@dataclass(frozen=True)
class Estimate:
    """A rate's `value`, with the `low` and the `high` end of its 95% bootstrap interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Result:
    """The error rates on one source at one operating point.

    Attributes:
        source: The source's name, or "all".
        operating_point: `p=0.3` and so on for a rejected share, or `policy` for the bundle's own
            thresholds.
        live_faces: The number of live samples.
        attacks: The number of attack samples.
        not_found: The number of samples whose face was not found.
        resampled: What the bootstrap drew: `subjects`, or `faces` if there are too few subjects.
            Drawing faces makes the intervals too narrow.
        rates: Each rate by its key. A rate is left out if there are no faces to measure it on.
    """

    source: str
    operating_point: str
    live_faces: int
    attacks: int
    not_found: int
    resampled: str
    rates: dict[str, Estimate]


def roc(
    live: NDArray[np.bool_], margin: NDArray[np.float64], weights: NDArray[Any] | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Compute the ROC curve.

    Args:
        live: Whether each face is labelled live.
        margin: Each face's score, which is higher for live.
        weights: How often each face counts. By default, once.

    Returns:
        The share of attacks that pass and the share of live faces that pass, as the threshold
            falls.
    """
    with config_context(skip_parameter_validation=True):
        passed_attacks, passed_live, _ = roc_curve(live, margin, sample_weight=weights)
    return passed_attacks, passed_live


def rates(
    scores: ScoreColumns,
    kept: NDArray[np.bool_],
    accepted: NDArray[np.bool_],
    weights: NDArray[Any],
) -> dict[str, float]:
    """Compute every rate for which there are faces.

    Args:
        scores: The judged samples.
        kept: Whether each face was kept, and not rejected.
        accepted: Whether each face is called live if it is kept.
        weights: How often each face counts.

    Returns:
        Each rate by its key. Error rates are shares of the kept faces, and the other rates are
            shares of all live faces or of all attacks.
    """
    live = scores.live
    shares = {
        "rejected_live": (~kept, live),
        "rejected_attacks": (~kept, ~live),
        "live_called_live": (kept & accepted, live),
        "attacks_called_live": (kept & accepted, ~live),
        "bpcer": (~accepted, kept & live),
        "apcer": (accepted, kept & ~live),
    }
    for label in np.unique(scores.label[~live]):
        shares[f"apcer:{label}"] = accepted, kept & (scores.label == label)
    found = {
        name: float(np.average(hit[among], weights=weights[among]))
        for name, (hit, among) in shares.items()
        if weights[among].any()
    }
    if "apcer" in found and "bpcer" in found:
        worst = max(value for name, value in found.items() if name.startswith("apcer:"))
        found["acer"] = (worst + found["bpcer"]) / 2  # ISO 30107-3 takes the worst kind
        found["hter"] = (found["apcer"] + found["bpcer"]) / 2
        x, y = roc(live[kept], scores.margin[kept], weights[kept])
        found["eer"] = float(np.interp(1, x + y, x))
        found["auc"] = float(np.diff(x) @ (y[1:] + y[:-1]) / 2)
    return found


def _resamples(scores: ScoreColumns) -> tuple[str, list[NDArray[np.intp]]]:
    """Draw bootstrap weights by subject, since frames of one subject are near-duplicates."""
    subjects, member = np.unique(scores.subject, return_inverse=True)
    unit = "subjects" if len(subjects) >= _MIN_SUBJECTS else "faces"
    member = member if unit == "subjects" else np.arange(len(member))
    count, rng = member.max() + 1, np.random.default_rng(0)
    draws = (rng.integers(count, size=count) for _ in range(_RESAMPLES))
    return unit, [np.bincount(draw, minlength=count)[member] for draw in draws]


def _results(
    source: str, judged_samples: Sequence[JudgedSample], confidence: Confidence
) -> Iterator[Result]:
    scores = ScoreColumns.of(judged_samples)
    unit, resamples = _resamples(scores)
    points = {f"p={p:g}": (scores.kept(p, confidence), scores.margin >= 0) for p in QUANTILES}
    points["policy"] = scores.verdict != "uncertain", scores.verdict == "live"
    for point, (kept, accepted) in points.items():
        spread = [rates(scores, kept, accepted, weights) for weights in resamples]
        estimates = {
            name: Estimate(
                value,
                *np.quantile(
                    [r[name] for r in spread if name in r] or [value], [0.025, 0.975]
                ).tolist(),
            )
            for name, value in rates(scores, kept, accepted, np.ones(len(judged_samples))).items()
        }
        live = int(scores.live.sum())
        missing = sum(judged.face is None for judged in judged_samples)
        yield Result(source, point, live, len(judged_samples) - live, missing, unit, estimates)


def evaluate(
    judged_samples: Sequence[JudgedSample],
    confidence: Confidence = Confidence.DISTANCE,
    by_source: bool = True,
) -> list[Result]:
    """Compute the error rates and their intervals at each operating point.

    Args:
        judged_samples: The result of `judge_samples`.
        confidence: The measure by which faces are rejected.
        by_source: Whether to measure each source alone too.

    Returns:
        The results for all samples together, and then for each source if there are several.
    """
    results = list(_results("all", judged_samples, confidence))
    sources = sorted({judged.sample.source for judged in judged_samples})
    for source in sources if by_source and len(sources) > 1 else ():
        results += _results(
            source,
            [judged for judged in judged_samples if judged.sample.source == source],
            confidence,
        )
    return results
