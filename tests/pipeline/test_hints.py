import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgefas import FaceQuality, Hint, Reason
from edgefas.pipeline.hints import choose_hint
from edgefas.pipeline.scores import FaceScores
from edgefas.pipeline.views import Quality
from tests.video.tracking.test_tracker import POLICY

BOX = 180, 62, 90, 112
GOOD = FaceQuality(150, 100, 0, 0.4, 1, 15, 1, 2.6, 0, 0)


@pytest.mark.parametrize(
    ("change", "box", "hint"),
    [
        (lambda image: image, BOX, None),
        (lambda image: image // 16, BOX, "find_light"),
        (lambda image: cv2.add(image, np.full_like(image, 170)), BOX, "find_light"),
        (lambda image: image[..., 1], BOX, "find_light"),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 7), BOX, "hold_still"),
        (lambda image: image[::3, ::3], np.divide(BOX, 3), "come_closer"),
        (lambda image: image[:, :210], BOX, "move_back"),
    ],
)
def test_a_poor_capture_gets_its_hint(change, box, hint, detector, portrait):
    (face,) = detector.predict(change(portrait), [box])
    assert face.hint == hint == face.to_dict()["hint"]


@pytest.mark.parametrize(
    ("changes", "is_covered", "hint"),
    [
        ({"surroundings": 1.1}, False, "move_back"),
        ({"visible": 0.7}, False, "move_back"),
        ({"turn": -0.4}, True, "face_camera"),
        ({"tilt": 25}, False, "face_camera"),
        ({"brightness": 30}, True, "find_light"),
        ({"size": 50}, False, "come_closer"),
        ({"sharpness": 0.16}, False, "hold_still"),
        ({"turn": None, "tilt": None, "surroundings": 0}, True, "uncover_face"),
        ({}, False, "find_light"),
    ],
)
def test_an_ambiguous_face_is_told_what_is_least_usual(changes, is_covered, hint):
    assert choose_hint(Reason.AMBIGUOUS, replace(GOOD, **changes), is_covered) == hint


def test_every_reason_has_a_hint_and_every_hint_a_sentence():
    assert all(isinstance(choose_hint(reason, GOOD, False), Hint) for reason in Reason)
    assert len({hint.message for hint in Hint}) == len(Hint)


NUMBER = st.floats(width=32) | st.floats(0, 200)


@given(st.lists(NUMBER, min_size=10, max_size=10), st.builds(Quality, *[NUMBER] * 7), NUMBER)
def test_only_an_uncertain_face_has_a_hint_and_quality_is_valid_json(points, quality, logit):
    face = POLICY.judge(FaceScores([*BOX, *points, 1, 0], quality, 1, logit, logit, 1, 50, 0))
    assert (face.hint is not None) == (face.verdict == "uncertain")
    json.dumps(face.to_dict()["quality"], allow_nan=False)


def test_quality_measures_the_picture(detector, portrait):
    (face,) = detector.predict(portrait)
    x, y, w, h = map(round, face.box)
    grey = cv2.cvtColor(portrait[y : y + h, x : x + w], cv2.COLOR_BGR2GRAY)
    assert face.quality.brightness == pytest.approx(grey.mean(), rel=0.05)
    assert face.quality.size == pytest.approx((w * h) ** 0.5, abs=1)
    clockwise = cv2.warpAffine(portrait, cv2.getRotationMatrix2D((225, 120), -20, 1), (512, 512))
    tilt = detector.predict(clockwise)[0].quality.tilt
    assert tilt == pytest.approx(face.quality.tilt + 20, abs=5)
    assert detector.predict(portrait, [BOX])[0].quality.tilt is None


def test_a_nose_towards_the_pictures_right_is_a_positive_turn():
    points = [0, 0, 40, 0, 30, 20, 5, 40, 35, 40]
    scores = FaceScores([*BOX, *points, 1, 0], Quality(*[1] * 7), 1, 0, 0, 1, 50, 0)
    assert POLICY.judge(scores).quality.turn == pytest.approx(0.25)
