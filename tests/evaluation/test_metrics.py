import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu, norm

from edgefas.data.samples import Sample
from edgefas.evaluation.confidence import Confidence
from edgefas.evaluation.judging import JudgedSample
from edgefas.evaluation.metrics import ScoreColumns, evaluate, rates
from edgefas.pipeline.policy import Gates, GaussianName, Policy, Thresholds
from edgefas.pipeline.scores import FaceScores
from edgefas.pipeline.views import Quality

LIMITS = Thresholds(live_logit=1.5, spoof_logit=-1.5, min_face_logit=-9, max_distance=7.5)
POLICY = Policy(Gates(), [LIMITS], [GaussianName(name="live", live=True)])


def judged(label, logit, distance, subject="one"):
    sample = Sample("", label, subject)
    if logit is None:
        return JudgedSample(sample, None, None)
    scores = FaceScores(
        [0, 0, 99, 99] + [0] * 12, Quality(99, 0, 1, 1, 9, 1, 1), 1, logit, logit, 1, distance, 0
    )
    return JudgedSample(sample, scores, POLICY.judge(scores))


JUDGED_SAMPLES = [
    *(judged("live", *pair) for pair in [(3, 1), (2, 2), (1, 3), (-1, 8), (None, None)]),
    *(judged("print", *pair) for pair in [(-3, 4), (2.5, 9)]),
    *(judged("replay", *pair) for pair in [(-2, 5), (-4, 6), (-0.5, 7)]),
]


@pytest.mark.parametrize(
    ("point", "expected"),
    [
        (
            "p=0",
            {
                "bpcer": 0.4,
                "apcer": 0.2,
                "apcer:print": 0.5,
                "acer": 0.45,
                "hter": 0.3,
                "auc": 16 / 25,
            },
        ),
        ("p=0.3", {"hter": 0, "auc": 1, "eer": 0, "rejected_live": 0.4, "rejected_attacks": 0.2}),
        (
            "policy",
            {
                "live_called_live": 0.4,
                "attacks_called_live": 0,
                "rejected_live": 0.6,
                "rejected_attacks": 0.4,
            },
        ),
    ],
)
def test_a_case_worked_by_hand(point, expected):
    (result,) = (result for result in evaluate(JUDGED_SAMPLES) if result.operating_point == point)
    assert {name: result.rates[name].value for name in expected} == pytest.approx(expected)
    assert (result.live_faces, result.attacks, result.not_found) == (5, 5, 1)


def test_each_confidence_rejects_its_own_weakest():
    scores = ScoreColumns.of(JUDGED_SAMPLES)
    rejected = {c.value: np.flatnonzero(~scores.kept(0.2, c)).tolist() for c in Confidence}
    assert rejected == {"distance": [4, 6], "softmax": [4, 9], "both": [4, 6]}


def rates_of(live, attacks):
    scores = ScoreColumns.of(
        [judged("live", s, 1) for s in live] + [judged("print", s, 1) for s in attacks]
    )
    everyone = np.ones(len(scores.margin), bool)
    return rates(scores, everyone, scores.margin >= 0, everyone.astype(float))


@given(*[st.lists(st.integers(-4, 4), min_size=1, max_size=20)] * 2)
def test_auc_is_the_mann_whitney_statistic(live, attacks):
    wins = mannwhitneyu(live, attacks, method="exact").statistic
    assert rates_of(live, attacks)["auc"] == pytest.approx(wins / len(live) / len(attacks))


def test_eer_of_two_normal_distributions():
    spread = norm.ppf(np.linspace(0.001, 0.999, 999))
    assert rates_of(spread + 3, spread + 1)["eer"] == pytest.approx(norm.cdf(-1), abs=0.002)


def test_near_duplicate_frames_do_not_narrow_the_interval():
    def interval(copies):
        judged_samples = [
            judged("live", 1 - 2 * (person < 3), 1, str(person)) for person in range(10)
        ]
        rate = evaluate(judged_samples * copies)[0].rates["bpcer"]
        return rate.low, rate.value, rate.high

    assert interval(20) == pytest.approx(interval(1))
    assert interval(1) == pytest.approx((0.05, 0.3, 0.6), abs=0.11)
