import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgefas.pipeline.boxes import faces_from_boxes
from edgefas.pipeline.policy import Gates, GaussianName, Policy, Thresholds
from edgefas.pipeline.scores import FARTHEST, Correction, ViewScores, combine_views
from edgefas.pipeline.views import Quality, Views

GOOD = Quality(
    brightness=110, glare=0, sharpness=0.4, noise=1, colour=15, visible=1, surroundings=2.6
)
THRESHOLDS = (
    Thresholds(live_logit=2, spoof_logit=-1, min_face_logit=-1, max_distance=50),
    Thresholds(live_logit=1, spoof_logit=-1, min_face_logit=-1, max_distance=100),
)


def judge(logits=(3, 3), distances=((10, 40), (10, 40)), variance=1, side=100, **quality):
    view_scores = ViewScores(
        faces_from_boxes([(0, 0, side, side)]),
        np.float32([GOOD._replace(**quality)]),
        np.float32([[(logit, variance) for logit in logits]]),
        np.float32([distances]),
    )
    names = [
        GaussianName(name=f"attack {k}" if k else "live", live=not k)
        for k in range(len(distances[0]))
    ]
    return Policy(Gates(), THRESHOLDS, names).judge(
        combine_views(view_scores, Views(), Correction.none(2))[0]
    )


@pytest.mark.parametrize(
    ("changes", "verdict", "reason"),
    [
        ({}, "live", None),
        ({"logits": (-3, -3)}, "spoof", None),
        ({"logits": (0.5, 0.5)}, "uncertain", "ambiguous"),
        ({"logits": (-2, 9)}, "uncertain", "ambiguous"),
        ({"distances": ((40, 10), (40, 10))}, "uncertain", "ambiguous"),
        ({"distances": ((60, 90), (60, 90))}, "uncertain", "unfamiliar"),
        ({"logits": (1.5, 1.5)}, "live", None),
        ({"logits": (1.5, 9), "surroundings": 1}, "uncertain", "ambiguous"),
        ({"logits": (3, -9), "distances": ((10, 40), (900, 1)), "surroundings": 1}, "live", None),
        ({"side": 48}, "live", None),
        ({"side": 47}, "uncertain", "too_small"),
        ({"visible": 0.3}, "uncertain", "out_of_frame"),
        ({"brightness": 10, "logits": (-3, -3)}, "uncertain", "too_dark"),
        ({"glare": 0.8}, "uncertain", "too_bright"),
        ({"colour": 0}, "uncertain", "monochrome"),
        ({"sharpness": 0.05}, "uncertain", "blurred"),
        ({"noise": 9}, "uncertain", "noisy"),
    ],
)
def test_verdicts(changes, verdict, reason):
    face = judge(**changes)
    assert (face.verdict, face.reason, face.is_live) == (verdict, reason, verdict == "live")


def test_scores():
    face = judge(logits=(1, 3), distances=((10, 4), (20, 30)), variance=1.5)
    assert face.live_probability == pytest.approx(1 / (1 + math.exp(-2)))
    assert (face.confidence, face.nearest, face.uncertainty) == (-30, "live", 1.5)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_no_broken_number_reads_as_live(bad):
    cases = [
        {"logits": (3, bad)},
        {"logits": (bad, 3)},
        {"variance": bad},
        {"distances": ((bad, bad), (1, 9))},
    ]
    for changes in cases + [{name: bad} for name in Quality._fields]:
        face = judge(**changes)
        assert (face.verdict, face.live_probability) == ("uncertain", 0), changes
        json.dumps(face.to_dict(), allow_nan=False)


def test_features_that_overflow_are_near_to_nothing():
    face = judge(distances=((FARTHEST, FARTHEST), (FARTHEST, FARTHEST)))
    assert (face.reason, face.nearest, face.confidence) == ("invalid_score", None, -FARTHEST)


@given(
    st.tuples(st.floats(-5, 5), st.floats(-5, 5)),
    st.lists(st.floats(0, 120), min_size=6, max_size=6),
)
def test_one_more_attack_gaussian_never_makes_a_face_live(logits, numbers):
    distances = np.reshape(numbers, (2, 3))
    assert judge(logits, distances).is_live <= judge(logits, distances[:, :2]).is_live


def test_default_gates_follow_the_views_size_and_given_ones_stay():
    assert dict(Gates().for_view(128)) == dict(Gates())
    assert (Gates().for_view(64).max_noise, Gates().for_view(256).min_sharpness) == (18, 0.0375)
    assert Gates(max_noise=3).for_view(64).max_noise == 3
