import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgefas
from edgefas import given_boxes
from edgefas.given_boxes import checked_boxes
from edgefas.pipeline import locator
from edgefas.pipeline.boxes import as_xywh
from edgefas.pipeline.frames import as_frame

X, Y, W, H = BOX = 180, 62, 90, 112
FORMATS = {"xywh": BOX, "xyxy": (X, Y, X + W, Y + H), "trbl": (Y, X + W, Y + H, X)}


@given(*[st.integers(-999, 999)] * 2, *[st.integers(1, 999)] * 2)
def test_every_format_converts_exactly(x, y, w, h):
    corners = np.array([(x, y, x + w, y + h)], float)
    assert as_xywh(corners, "xyxy").tolist() == [[x, y, w, h]]
    assert as_xywh([(y, x + w, y + h, x)], "trbl").tolist() == [[x, y, w, h]]
    assert corners.tolist() == [[x, y, x + w, y + h]]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_face(name, detector, portrait):
    expected = detector.predict(portrait, [BOX])
    assert detector.predict(portrait, [FORMATS[name]], box_format=name) == expected
    boxes = [[FORMATS[name]], None, []]
    for frames, each in (([portrait] * 3, boxes), (iter([portrait] * 3), iter(boxes))):
        given, found, none = detector.predict_batch(frames, each, box_format=name)
        assert (given, found, len(none)) == (expected, detector.predict(portrait), 0)


@pytest.mark.parametrize(("left", "top"), [(0, 0), (200, 0), (300, 300), (0, 400)])
def test_corners_given_as_a_size_are_refused(left, top, detector, portrait):
    image = np.pad(portrait, [(top, 0), (left, 0), (0, 0)])
    corners = np.add(FORMATS["xyxy"], (left, top) * 2)
    for call in (
        lambda: detector.predict(image, [corners]),
        lambda: detector.predict_batch([image], [[corners]]),
        lambda: edgefas.Tracker(detector).update(image, boxes=[corners]),
    ):
        with pytest.raises(edgefas.InputError, match=r"Box 0 .*box_format='xyxy'"):
            call()


@given(*[st.integers(-60, 60)] * 2, *[st.integers(10, 200)] * 2, st.floats(-0.1, 0.6))
def test_a_real_box_is_never_refused_wherever_the_frame_ends(portrait, left, top, w, h, grown):
    """The frame is a part of the portrait, which may cut the face off on any side."""
    frame = as_frame(portrait[Y + top : Y + top + h, X + left : X + left + w])
    box = [-left - grown * W / 2, -top - grown * H / 2, W + grown * W, H + grown * H]
    for given_box in (box, [0, 0, w, h]):
        assert checked_boxes(frame, [given_box], "xywh").tolist() == [given_box]


@pytest.mark.parametrize(
    ("boxes", "name", "message"),
    [
        ([BOX], "xyxy", r"\(left, top, right, bottom\).*box_format"),
        ([FORMATS["xyxy"]], "trbl", r"\(top, right, bottom, left\)"),
        ([(0, 0, np.inf, np.inf)], "xyxy", "finite"),
        ([BOX], "cxcywh", "one of xywh, xyxy, trbl"),
        (None, ["xyxy"], "one of"),
    ],
)
def test_a_bad_box_or_format_is_named(boxes, name, message, detector, portrait):
    with pytest.raises(edgefas.InputError, match=message):
        detector.predict(portrait, boxes, box_format=name)


@pytest.mark.parametrize("boxes", [[], [[BOX]], [[BOX]] * 3, [BOX, BOX], 3])
def test_a_batch_needs_one_list_of_boxes_for_each_frame(boxes, detector, portrait):
    with pytest.raises(edgefas.InputError, match="boxes"):
        detector.predict_batch([portrait] * 2, boxes)


def test_a_detector_with_its_own_locator_never_runs_the_built_in_one(
    portrait, tmp_path, monkeypatch
):
    detector = edgefas.Detector(None, "cpu", locator=shutil.copy(locator.BUILT_IN, tmp_path))
    monkeypatch.setattr(locator, "BUILT_IN", tmp_path / "deleted.onnx")
    given_boxes._on_cpu.cache_clear()
    with pytest.raises(edgefas.InputError, match="xyxy"):
        detector.predict(portrait[:200], [FORMATS["xyxy"]])
    (face,) = detector.predict(portrait, [BOX])
    assert edgefas.align_face(portrait, face, locator=detector.locator).shape == (112, 112, 3)
