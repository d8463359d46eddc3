"""Error rates, with and without rejection. All are shares from 0 to 1."""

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
class Scores:
    """Trials as columns. A face that was not found has the lowest score and confidence."""

    label: NDArray[np.str_]
    subject: NDArray[np.str_]
    margin: NDArray[np.float64]
    """The live probability, less one half."""
    distance: NDArray[np.float64]
    """Per view, so that crops and frames compare."""
    verdict: NDArray[np.str_]

    @classmethod
    def of(cls, judged_samples: Sequence[JudgedSample]) -> "Scores":
        usable = [t.scores if t.scores and t.scores.is_finite else None for t in judged_samples]
        return cls(
            np.array([t.sample.label for t in judged_samples]),
            np.array([f"{t.sample.source}/{t.sample.subject}" for t in judged_samples]),
            np.array(
                [-1 if t.face is None else t.face.live_probability - 0.5 for t in judged_samples]
            ),
            np.array([FARTHEST if e is None else e.distance / e.views for e in usable]),
            np.array(
                [
                    str(Verdict.UNCERTAIN if t.face is None else t.face.verdict)
                    for t in judged_samples
                ]
            ),
        )

    @property
    def live(self) -> NDArray[np.bool_]:
        return np.asarray(self.label == LIVE)

    def kept(self, p: float, confidence: Confidence) -> NDArray[np.bool_]:
        """CA-FAS's Eq. 8: all but the share p with the lowest confidence."""
        distance = rankdata(-self.distance)
        margin = rankdata(np.where(self.distance < FARTHEST, np.abs(self.margin), -1))
        # Like the policy, `both` rejects a face that is low on either.
        ranks = {"distance": distance, "softmax": margin, "both": np.minimum(distance, margin)}
        return np.asarray(rankdata(ranks[confidence.value], "ordinal") > int(p * len(self.margin)))


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Result:
    source: str
    operating_point: str
    """`p=0.3` and so on, or `policy` for the bundle's own thresholds."""
    live_faces: int
    attacks: int
    not_found: int
    resampled: str
    """`subjects`, or `faces` where there are too few; that makes the intervals too narrow."""
    rates: dict[str, Estimate]
    """A rate is left out where it has no faces."""


def roc(
    live: NDArray[np.bool_], margin: NDArray[np.float64], weights: NDArray[Any] | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Attacks passed, and live faces passed, as the threshold falls."""
    with config_context(skip_parameter_validation=True):
        passed_attacks, passed_live, _ = roc_curve(live, margin, sample_weight=weights)
    return passed_attacks, passed_live


def rates(
    scores: Scores, kept: NDArray[np.bool_], accepted: NDArray[np.bool_], weights: NDArray[Any]
) -> dict[str, float]:
    """Errors are shares of the faces that were kept; the rest are shares of all."""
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


def _resamples(scores: Scores) -> tuple[str, list[NDArray[np.intp]]]:
    """Bootstrap weights. Frames of one subject are near-duplicates, so subjects are drawn."""
    subjects, member = np.unique(scores.subject, return_inverse=True)
    unit = "subjects" if len(subjects) >= _MIN_SUBJECTS else "faces"
    member = member if unit == "subjects" else np.arange(len(member))
    count, rng = member.max() + 1, np.random.default_rng(0)
    draws = (rng.integers(count, size=count) for _ in range(_RESAMPLES))
    return unit, [np.bincount(draw, minlength=count)[member] for draw in draws]


def _results(
    source: str, judged_samples: Sequence[JudgedSample], confidence: Confidence
) -> Iterator[Result]:
    scores = Scores.of(judged_samples)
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
        live, missing = (
            int(scores.live.sum()),
            sum(judged.face is None for judged in judged_samples),
        )
        yield Result(source, point, live, len(judged_samples) - live, missing, unit, estimates)


def evaluate(
    judged_samples: Sequence[JudgedSample], confidence: Confidence = Confidence.DISTANCE
) -> list[Result]:
    """For all trials together, then for each source."""
    results = list(_results("all", judged_samples, confidence))
    sources = sorted({judged.sample.source for judged in judged_samples})
    for source in sources if len(sources) > 1 else ():
        results += _results(
            source, [t for t in judged_samples if t.sample.source == source], confidence
        )
    return results
