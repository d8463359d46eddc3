import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgefas import _cpu
from edgefas.pipeline.boxes import LANDMARKS, faces_from_boxes
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.views import Quality, Views

NOISE = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)


def cut(image, box, color="bgr", **settings):
    pixels, quality = Views(**settings).cut(as_frame(image, color), faces_from_boxes([box]))
    return pixels[:, 0], Quality(*quality[0])


def gap(a, b):
    return np.abs(a.astype(int) - b).max()


@given(st.integers(0, 99), st.integers(0, 99), st.integers(32, 300), st.integers(32, 200))
def test_shrinking_is_opencvs_area_average(x, y, w, h):
    expected = cv2.resize(NOISE[y : y + h, x : x + w], (32, 32), interpolation=cv2.INTER_AREA)
    assert gap(cut(NOISE, (x, y, w, h), size=32)[0][0], expected) <= 2


@given(st.integers(1, 128), st.integers(1, 128))
def test_enlarging_is_opencvs_bilinear(w, h):
    assert gap(cut(NOISE[:h, :w], (0, 0, w, h))[0][0], cv2.resize(NOISE[:h, :w], (128, 128))) <= 2


@given(st.integers(1, 400), st.integers(1, 300))
def test_the_locators_canvas_is_opencvs_bilinear_on_black(w, h):
    canvas = _cpu.draw_levels(NOISE, 0, [(0, w, h), (320, 40, 30)], 416, 352)[0]
    expected = np.zeros_like(canvas)
    expected[:h, :w], expected[320:350, :40] = (
        cv2.resize(NOISE, (w, h)),
        cv2.resize(NOISE, (40, 30)),
    )
    assert gap(canvas, expected) <= 2


def test_threads_do_not_change_the_views():
    faces, frame = faces_from_boxes([(9 * i, 5 * i, 90, 120) for i in range(20)]), as_frame(NOISE)
    for one, many in zip(Views().cut(frame, faces), Views().cut(frame, faces, 4), strict=True):
        np.testing.assert_array_equal(one, many)


def test_nv12_is_converted_as_opencv_does():
    nv12 = NOISE[:192, :128, 0].copy()
    nv12[128:] = np.tile(np.uint8([90, 170]), 64)  # flat, since OpenCV does not interpolate chroma
    expected = cv2.cvtColor(nv12, cv2.COLOR_YUV2BGR_NV12)
    assert gap(cut(nv12, (0, 0, 128, 128), "nv12")[0][0], expected) <= 1


def test_the_context_is_cut_off_at_the_frame_and_never_padded():
    views, quality = cut(NOISE, (20, 40, 100, 100), size=32, context=3)
    assert gap(views[1], cv2.resize(NOISE[:240, :220], (32, 32), interpolation=cv2.INTER_AREA)) <= 2
    assert quality.surroundings == pytest.approx(np.sqrt(240 * 220) / 100)
    assert Views().seen(quality) == 2
    assert Views().seen(cut(NOISE, (0, 0, 400, 300))[1]) == 1


def test_quality_matches_opencv_filters():
    (view, _), quality = cut(NOISE // 2 + 127, (-30, 0, 120, 100))
    luma = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY).astype(np.float32)
    inner = np.s_[2:-2, 2:-2]
    cross = np.zeros((5, 5))
    cross[2, ::4] = cross[::4, 2] = 1
    cross[2, 2] = -4
    residual = cv2.sepFilter2D(luma, -1, np.array([1, -2, 1]), np.array([1, -2, 1]))
    expected = (
        luma[inner].mean(),
        (luma[inner] >= 245).mean(),
        np.abs(cv2.filter2D(luma, -1, cross)[inner]).mean() / luma[inner].std(),
        np.abs(residual[inner]).mean() * np.sqrt(np.pi / 2) / 6,
        np.abs(np.diff(view[inner].astype(int))).mean(),
        0.75,
    )
    assert quality[:6] == pytest.approx(expected, rel=0.03, abs=1e-3)


def test_alignment_undoes_a_turn(portrait):
    points = np.array([[204, 101], [248, 105], [223, 126], [202, 142], [240, 146]])
    turn = cv2.getRotationMatrix2D((225, 120), 30, 1.2)
    turned = (
        cv2.warpAffine(portrait, turn, (512, 512)),
        (points - 0.5) @ turn[:, :2].T + turn[:, 2] + 0.5,
    )
    views = []
    for image, landmarks in ((portrait, points), turned):
        face = faces_from_boxes([(180, 62, 90, 112)])
        face[0, LANDMARKS] = landmarks.ravel()
        views.append(Views(align=True).cut(as_frame(image), face)[0][0, 0].astype(int))
    assert np.abs(views[0] - views[1]).mean() < 3


@given(st.lists(st.floats(width=32), min_size=16, max_size=16), st.integers(1, 9), st.booleans())
def test_no_face_row_reads_outside_the_frame(row, side, align):
    surrounded = np.full((side + 8, side + 8, 3), 255, np.uint8)
    frame = surrounded[4:-4, 4:-4]
    frame[...] = 7
    pixels, _ = Views(size=32, align=align).cut(as_frame(frame), np.float32([row]))
    assert (pixels == 7).all()
