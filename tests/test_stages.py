"""Tests which faces reach the second stage, and which stage then decides."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgefas
from edgefas.bundle import Bundle
from edgefas.pipeline.boxes import faces_from_boxes
from edgefas.pipeline.policy import Gates, GaussianName, Policy, Thresholds
from edgefas.pipeline.scores import Correction, FaceScores, ViewScores, combine_views
from edgefas.pipeline.views import Quality, Views
from tests.toy_stages import TOY, with_limits

GOOD = Quality(128, 0, 1, 1, 20, 1, 2.6)
FACE = faces_from_boxes([(0, 0, 99, 99)])
NAMES = GaussianName(name="live", live=True), GaussianName(name="mask", live=False)
FIRST = Thresholds(live_logit=3, spoof_logit=-3, min_face_logit=1, max_distance=50)
SECOND = Thresholds(live_logit=0, spoof_logit=-1, min_face_logit=-1, max_distance=500)
POLICY = Policy(Gates(), [FIRST] * 2, NAMES, second=Policy(Gates(), [SECOND] * 2, NAMES))


def scores(logit, face_logit=5, distance=9, nearest=0, quality=GOOD, second=None):
    return FaceScores(FACE[0].tolist(), quality, 2, logit, face_logit, 1, distance, nearest, second)


@pytest.mark.parametrize(
    ("first", "is_asked"),
    [
        (scores(4), False),
        (scores(-4), False),
        (scores(2), True),
        (scores(-2), True),
        (scores(4, face_logit=0), True),
        (scores(4, distance=60), True),
        (scores(-4, distance=60), True),
        (scores(4, nearest=1), True),
        (scores(2, quality=GOOD._replace(brightness=3)), False),
        (scores(np.nan), False),
    ],
)
def test_only_an_unclear_face_in_a_usable_capture_reaches_the_second_stage(first, is_asked):
    assert POLICY.needs_second_stage(first) == is_asked


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        (2, scores(1, distance=400), "live"),
        (2, scores(-2), "spoof"),
        (2, scores(-0.5), "ambiguous"),
        (2, scores(5, distance=600), "unfamiliar"),
        (9, scores(5, face_logit=-2), "ambiguous"),
        (9, scores(np.nan), "invalid_score"),
        (9, scores(-2), "spoof"),
        (-9, scores(9), "ambiguous"),
    ],
)
def test_the_second_stage_decides_but_makes_no_clear_attack_live(first, second, outcome):
    face = POLICY.judge(scores(first, second=second))
    assert (face.reason or face.verdict) == outcome
    assert face.confidence == -second.distance


def test_the_first_stages_logit_counts_by_its_share():
    shared = SECOND.model_copy(update={"first_stage_share": 0.25})
    policy = replace(POLICY, second=replace(POLICY.second, thresholds=[SECOND, shared]))
    both = policy.with_second(scores(-2), scores(0.5))
    assert (both.logit, both.second.logit) == (-2, -0.125)
    assert not policy.judge(both).is_live
    assert POLICY.judge(POLICY.with_second(scores(-2), scores(0.5))).is_live


def policy_at(strictness):
    second = replace(POLICY.second, strictness=strictness)
    return replace(POLICY, second=second, strictness=strictness)


@given(st.floats(-5, 5), st.floats(-2, 2))
def test_a_stricter_level_lets_nobody_new_in_and_accuses_nobody_new(first, second):
    both = scores(first, second=scores(second))
    faces = [policy_at(level).judge(both) for level in ("lenient", "balanced", "strict")]
    assert [face.is_live for face in faces] == [
        first >= -3 and second >= threshold for threshold in (-0.5, 0, 1)
    ]
    assert {face.verdict == "spoof" for face in faces} == {second < -1}


def test_strict_calls_no_face_live_on_the_first_stage_alone(two_stage_bundle, portrait):
    assert not policy_at("strict").judge(scores(9)).is_live
    easy = with_limits(two_stage_bundle, live_logit=-9, spoof_logit=-9, max_distance=1e9)
    for level, is_asked in (("balanced", False), ("strict", True)):
        found = edgefas.Detector(easy, "cpu", strictness=level).scores(portrait)[0]
        assert (found.second is not None) == is_asked
    with pytest.raises(edgefas.InputError, match="lenient, balanced, strict"):
        edgefas.Detector(strictness="high")


@given(st.floats(), st.floats(), st.floats(), st.floats())
def test_live_needs_finite_scores_from_both_stages(first, face_logit, second, mask_logit):
    both = scores(first, face_logit, second=scores(second, mask_logit))
    if POLICY.judge(both).is_live:
        assert np.isfinite([first, face_logit, second, mask_logit]).all()
        assert first >= -3 and second >= 0 and mask_logit >= -1


def test_each_view_is_read_from_its_own_column():
    heads = np.array([[[1, 1, 10, 100], [1000, 1, 3, 10_000]]], np.float32)
    view_scores = ViewScores(
        FACE, np.array([GOOD], np.float32), heads, np.ones((1, 2, 2), np.float32)
    )
    (found,) = combine_views(view_scores, Views(), Correction.none(2))
    assert (found.logit, found.face_logit) == (2, 100)


def test_the_second_stage_gives_what_it_would_give_alone(two_stage_bundle, portrait):
    frame = np.hstack([portrait, portrait[:, ::-1] // 20, portrait[:, ::-1]])
    both, alone = (edgefas.Detector(model, "cpu") for model in (two_stage_bundle, TOY))
    boxes = [(180 + 512 * place, 62, 90, 112) for place in range(3)]
    assert [s.second is not None for s in both.scores(frame, boxes)] == [True, False, True]
    assert both.predict(frame, boxes) == alone.predict(frame, boxes)
    assert both.predict_batch([frame, portrait]) == alone.predict_batch([frame, portrait])


def test_confirm_asks_about_a_face_that_was_clear(two_stage_bundle, portrait):
    sure = with_limits(two_stage_bundle, live_logit=-999, min_face_logit=-999, max_distance=1e9)
    wary = with_limits(sure.second, min_face_logit=999)
    detector = edgefas.Detector(replace(sure, second=wary), "cpu")
    (clear,) = detector.scores(portrait)
    (confirmed,) = detector.confirm(portrait, [clear])
    assert [detector.policy.is_confirmed(s) for s in (clear, confirmed)] == [False, True]
    assert [detector.policy.judge(s).is_live for s in (clear, confirmed)] == [True, False]


def test_both_stages_are_saved_and_neither_opens_in_part(two_stage_bundle, tmp_path):
    two_stage_bundle.save(tmp_path / "whole")
    for loaded, saved in zip(
        Bundle.load(tmp_path / "whole").stages, two_stage_bundle.stages, strict=True
    ):
        assert (loaded.description, loaded.network) == (saved.description, saved.network)
        np.testing.assert_array_equal(loaded.known_attacks[1], saved.known_attacks[1])
    with (
        zipfile.ZipFile(tmp_path / "whole") as whole,
        zipfile.ZipFile(tmp_path / "cut", "w") as cut,
    ):
        for name in set(whole.namelist()) - {"second/bundle.json"}:
            cut.writestr(name, whole.read(name))
    with pytest.raises(edgefas.ModelError, match="damaged"):
        Bundle.load(tmp_path / "cut")
