from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.transform import SimilarityTransform, warp

import edgefas

ARCFACE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)


def reference(image, points, size):
    if hasattr(SimilarityTransform, "from_estimate"):
        fit = SimilarityTransform.from_estimate(points, ARCFACE * size / 112)
    else:
        (fit := SimilarityTransform()).estimate(points, ARCFACE * size / 112)
    return warp(image, fit.inverse, output_shape=(size, size), order=1, preserve_range=True)


def difference(a, b):
    return np.abs(a.astype(float) - b).mean()


@pytest.fixture(scope="module")
def face(detector, portrait):
    return detector.predict(portrait)[0]


@given(
    st.floats(-3.1, 3.1),
    st.floats(0.2, 4),
    st.tuples(st.floats(0, 511), st.floats(0, 511)),
    st.sampled_from([16, 112, 113, 224]),
    st.integers(0, 99),
)
def test_it_matches_scikit_image(portrait, face, angle, scale, place, size, seed):
    moved = SimilarityTransform(scale=scale, rotation=angle, translation=place)
    points = moved(ARCFACE - (56, 72) + np.random.default_rng(seed).normal(0, 3, (5, 2)))
    crop = edgefas.align_face(portrait, replace(face, landmarks=tuple(map(tuple, points))), size)
    assert crop.dtype == np.uint8 and difference(crop, reference(portrait, points, size)) < 0.5


@pytest.mark.parametrize("angle", [0, 20])
@pytest.mark.parametrize("grown", [0, 0.2])
def test_a_callers_box_gives_nearly_the_same_crop(angle, grown, portrait, detector):
    image = cv2.warpAffine(portrait, cv2.getRotationMatrix2D((225, 120), angle, 1), (512, 512))
    (found,) = detector.predict(image)
    x, y, w, h = found.box
    (boxed,) = detector.predict(image, [(x - grown * w, y, w + 2 * grown * w, h + grown * h)])
    assert boxed.landmarks is None
    (landed,) = detector.predict(np.pad(edgefas.align_face(image, boxed), [(56,), (56,), (0,)]))
    assert np.linalg.norm(np.array(landed.landmarks) - 56 - ARCFACE, axis=1).mean() < 5


def test_a_box_with_no_face_to_find_is_cut_upright(detector):
    image = np.zeros((400, 400, 3), np.uint8)
    image[:, 200:] = 200
    (face,) = detector.predict(image, [(150, 130, 100, 140)])
    crop = edgefas.align_face(image, face)
    assert not crop[:, :54].any() and (crop[:, 58:] == 200).all()


def test_every_kind_of_frame_gives_the_same_crop(portrait, face, tmp_path):
    crop, rgb = edgefas.align_face(portrait, face), portrait[..., ::-1].copy()
    assert crop.shape == (112, 112, 3) and not np.shares_memory(crop, portrait)
    cv2.imwrite(str(tmp_path / "a.png"), portrait)
    for frame in (tmp_path / "a.png", Image.fromarray(rgb), rgb[..., ::-1]):
        assert np.array_equal(edgefas.align_face(frame, face), crop)
    assert np.array_equal(edgefas.align_face(rgb, face, color="rgb"), crop[..., ::-1])
    planar = cv2.cvtColor(portrait, cv2.COLOR_BGR2YUV_I420)
    nv12 = np.vstack([planar[:512], planar[512:].reshape(2, -1).T.reshape(256, 512)])
    assert difference(edgefas.align_face(nv12, face, color="nv12"), crop) < 3


def test_bad_input_is_named(portrait, face, detector):
    for arguments, message in (
        ((portrait, detector.predict(portrait)), "one edgefas.Face"),
        ((portrait, face.box), "one edgefas.Face"),
        ((portrait, face, 0), "size is"),
        ((portrait, face, (112, 112)), "size is"),
        ((None, face), "A frame is"),
        ((portrait[:40, :40], face), "outside this frame"),
    ):
        with pytest.raises(edgefas.InputError, match=message):
            edgefas.align_face(*arguments)
