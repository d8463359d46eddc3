import io

import cv2
import numpy as np
import pytest
from PIL import Image

import edgefas
from edgefas.pipeline import images
from edgefas.pipeline.boxes import faces_from_boxes
from edgefas.pipeline.frames import Photograph, as_frame
from edgefas.pipeline.views import Views


@pytest.fixture(autouse=True)
def reductions(monkeypatch):
    """Lets small pictures count as large, and lists the reduction of each decoding."""
    seen, decode = [], images.LargeJpeg.decode
    monkeypatch.setattr(images, "_LARGE_PIXELS", 1_000_000)
    monkeypatch.setattr(
        images.LargeJpeg, "decode", lambda jpeg, by: seen.append(by) or decode(jpeg, by)
    )
    return seen


def encoded(bgr, orientation=1, format="JPEG", mode="RGB"):
    exif, image = Image.Exif(), Image.fromarray(np.ascontiguousarray(bgr[..., ::-1])).convert(mode)
    exif[0x0112] = orientation
    image.save(file := io.BytesIO(), format, quality=95, exif=exif)
    return file.getvalue()


@pytest.fixture(scope="module")
def close_up(portrait):
    """Its face is about 500 pixels wide, and its sides are odd."""
    return cv2.resize(portrait[:250, 120:330], (1201, 1431), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1)])
def test_a_large_face_is_judged_on_a_reduced_copy(
    detector, close_up, reductions, orientation, turns
):
    jpeg = encoded(np.rot90(close_up, turns), orientation)
    (reduced,), (full,) = (detector.scores(source) for source in (jpeg, as_frame(jpeg)))
    assert reductions == [2]
    np.testing.assert_allclose(reduced.face[:14], full.face[:14], atol=0.06 * full.face[2])
    assert reduced.quality.brightness == pytest.approx(full.quality.brightness, rel=0.05)


def test_the_smallest_faces_are_found_and_judged_on_all_their_pixels(
    detector, portrait, reductions
):
    scene = np.full((1000, 1500, 3), 110, np.uint8)
    scene[600:907, 1100:1407] = cv2.resize(portrait, (307, 307), interpolation=cv2.INTER_AREA)
    (face,) = detector.scores(jpeg := encoded(scene))
    assert reductions == [2, 1] and 48 < np.sqrt(face.face[2] * face.face[3]) < 70
    assert face.logit == detector.scores(as_frame(jpeg), [face.face[:4]])[0].logit


@pytest.mark.parametrize(
    ("box", "wanted"),
    [
        ((100, 100, 800, 900), [4]),
        ((300, 300, 400, 500), [4, 2]),
        ((300, 300, 380, 900), [4, 1]),
        ((-600, 100, 800, 900), [4, 1]),
    ],
)
def test_a_view_keeps_its_detail(close_up, reductions, box, wanted):
    jpeg, faces = encoded(np.pad(close_up, [(0, 600), (0, 0), (0, 0)])), faces_from_boxes([box])
    views, quality = Views().cut(as_frame(jpeg, min_face_size=64), faces)
    full_views, full_quality = Views().cut(as_frame(jpeg), faces)
    assert reductions == wanted
    assert np.abs(views - full_views.astype(int)).mean() < 3
    # A reduced side is rounded up, by as much as 3 pixels in 1,201.
    np.testing.assert_allclose(quality[:, -2:], full_quality[:, -2:], rtol=3 / 1201)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_other_readers_get_the_whole_picture_after_its_file_is_gone(close_up, tmp_path, mode):
    (path := tmp_path / "a.jpg").write_bytes(jpeg := encoded(close_up, 8, mode=mode))
    frame, full = as_frame(path, min_face_size=48), as_frame(jpeg)
    path.unlink()
    assert isinstance(frame, Photograph) and (frame.size, frame.format) == (full.size, full.format)
    np.testing.assert_array_equal(frame.to_bgr(), full.to_bgr())


def test_only_large_jpegs_are_reduced_and_only_for_large_enough_faces(close_up, reductions):
    for data in (encoded(close_up[:600]), encoded(close_up, format="BMP")):
        assert not isinstance(as_frame(data, min_face_size=48), Photograph)
    as_frame(encoded(close_up), min_face_size=24)
    assert reductions == [1]


def test_a_cut_off_file_is_refused_by_name(detector, close_up, tmp_path):
    (path := tmp_path / "cut.jpg").write_bytes(encoded(close_up)[:50_000])
    with pytest.raises(edgefas.InputError, match=r"cut\.jpg: it is damaged"):
        detector.read_frame(path, reduced=True)
