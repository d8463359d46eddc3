"""The CPU back end does no work whose result is not used."""

import numpy as np
import pytest

import edgefas
from edgefas.backends.base import Search
from edgefas.backends.session import Session
from edgefas.pipeline.boxes import BOX, overlaps
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.locator import plan_window


@pytest.fixture
def batches(monkeypatch):
    """The shape of each batch that a network is given."""
    shapes, run = [], Session.__call__
    monkeypatch.setattr(Session, "__call__", lambda s, x: shapes.append(x.shape) or run(s, x))
    return shapes


def test_no_network_sees_the_context_of_a_face_that_is_judged_alone(detector, portrait, batches):
    alone, usual = (0, 0, 512, 512), (180, 62, 90, 112)
    both = detector.confirm(portrait, detector.scores(portrait, [alone, usual]))
    assert [scores.views for scores in both] == [1, 2] and all(s.is_finite for s in both)
    assert batches[0][0] == 3 == sum(shape[0] for shape in batches[1:])
    for box, scores in zip((alone, usual), both, strict=True):
        assert detector.scores(portrait, [box])[0].logit == pytest.approx(scores.logit, abs=1e-3)


def test_predict_scores_a_face_that_fails_a_gate_and_a_search_does_not(detector, portrait, batches):
    dark = portrait // 10
    (face,) = detector.predict(dark)
    assert face.reason == "too_dark" and face.nearest and len(batches) == 2
    ((scores,),) = detector.search([Search(as_frame(dark))])
    unscored = detector.policy.judge(scores)
    assert len(batches) == 3 and (unscored.live_probability, unscored.nearest) == (0, None)
    assert (unscored.reason, unscored.hint, unscored.box) == (face.reason, face.hint, face.box)


def test_the_faces_of_several_frames_share_batches(model, portrait, batches):
    detector = edgefas.Detector(model, "cpu")
    frames = [as_frame(np.roll(portrait, 9 * number, 1)) for number in range(10)]
    found = detector.search([Search(frame) for frame in frames])
    assert [shape[0] for shape in batches[10:12]] == [16, 4]
    for frame, (scores,) in zip(frames, found, strict=True):
        (alone,) = detector.scores(frame)
        assert scores.face == alone.face and scores.logit == pytest.approx(alone.logit, abs=1e-3)


@pytest.mark.parametrize("size", ["720p", "1080p"])
def test_a_search_near_a_face_finds_the_same_box_on_a_small_canvas(detector, scenes, size, batches):
    frame = as_frame(scenes.frame(size, 1))
    (whole,) = detector.scores(frame)
    area, box = np.prod(batches[0]), np.array([whole.face[BOX]])
    for shift, is_near in ((9, True), (-400, False)):
        batches.clear()
        ((found,),) = detector.search([Search(frame, np.add(box, (shift, 0, 0, 0)).tolist())])
        assert overlaps(np.array([found.face[BOX]]), box) > 0.95
        assert found.face[4:14] == pytest.approx(whole.face[4:14], abs=4)
        assert (max(map(np.prod, batches)) < area / 2) == is_near


@pytest.mark.parametrize("box", [(-900, 0, 50, 50), (2500, 2000, 50, 50), (100, 100, 900, 900)])
def test_there_is_no_window_outside_the_frame_or_nearly_as_large(box):
    assert plan_window(1920, 1080, 48, [box]) is None
