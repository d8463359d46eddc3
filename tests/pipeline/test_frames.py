import contextlib
import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgefas import InputError
from edgefas.pipeline.frames import as_frame

BGR = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
RGB = BGR[..., ::-1].copy()


@pytest.mark.parametrize(
    ("source", "color"),
    [
        (BGR, "bgr"),
        (RGB, "RGB"),
        (RGB[..., ::-1], "bgr"),
        (Image.fromarray(RGB), "bgr"),
        (BGR / 255, "bgr"),
        (BGR.astype(np.float32), "bgr"),
        (BGR.astype(np.int64), "bgr"),
        (BGR.astype(np.uint16) * 257, "bgr"),
        (np.dstack([RGB, RGB[..., 0]]), "rgb"),
        (BGR.transpose(2, 0, 1).copy(), "bgr"),
        (np.asfortranarray(BGR), "bgr"),
        (BGR[:, ::-1].copy()[:, ::-1], "bgr"),
    ],
)
def test_every_plain_form_is_the_same_frame(source, color):
    np.testing.assert_array_equal(as_frame(source, color).to_bgr(), BGR)


@pytest.mark.parametrize("view", [BGR, BGR[..., ::-1], BGR[2:9, 3:11], BGR[::-1], BGR[..., 1]])
def test_ordinary_views_are_not_copied(view):
    assert np.shares_memory(as_frame(view).pixels, BGR)


@pytest.mark.parametrize(
    ("source", "color", "message"),
    [
        (None, "bgr", "OpenCV gives None"),
        (b"\xff\xd8", "bgr", "not an image"),
        ([[1, 2]], "bgr", "not list"),
        (np.zeros((0, 0, 3), np.uint8), "bgr", "empty"),
        (np.zeros(9, np.uint8), "bgr", "shape"),
        (np.zeros((9, 9, 2), np.uint8), "bgr", "shape"),
        (BGR[None], "bgr", "predict_batch"),
        (BGR > 0, "bgr", "not bool"),
        (BGR / 128 - 1, "bgr", "normalising"),
        (BGR / 250, "bgr", "normalising"),
        (BGR * np.nan, "bgr", "nan"),
        (BGR.astype(np.uint16), "bgr", "bit depth"),
        (BGR, "hsv", "color is"),
        (BGR, "nv12", "NV12"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000, 3)), "bgr", "limit"),
        ("missing.jpg", "bgr", "No such file"),
        (__file__, "bgr", "not an image"),
    ],
)
def test_bad_frames_name_the_cause(source, color, message):
    with pytest.raises(InputError, match=message):
        as_frame(source, color)


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_exif_rotation(tmp_path, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / "Mañana 1.PNG"
    Image.fromarray(np.rot90(RGB, turns)).save(path, exif=exif)
    np.testing.assert_array_equal(as_frame(path).to_bgr(), BGR)
    with Image.open(path) as opened:
        np.testing.assert_array_equal(as_frame(opened).to_bgr(), BGR)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.jpg", "CMYK"),
        ("a.png", "P"),
        ("a.png", "RGBA"),
        ("a.webp", "RGB"),
        ("a.bmp", "RGB"),
        ("a.tiff", "RGB"),
    ],
)
def test_file_formats(tmp_path, portrait, name, mode):
    Image.fromarray(portrait[..., ::-1]).convert(mode).save(tmp_path / name, quality=95)
    assert np.abs(as_frame(tmp_path / name).to_bgr().astype(int) - portrait).mean() < 15


def test_progressive_16_bit_and_turned_files(tmp_path, portrait):
    upright, exif = portrait[:300], Image.Exif()
    exif[0x0112] = 6
    sideways = Image.fromarray(np.rot90(upright[..., ::-1]))
    sideways.save(tmp_path / "a b.JPEG", progressive=True, quality=95, exif=exif)
    sideways.save(tmp_path / "b.TIF", exif=exif)
    sideways.save(tmp_path / "c.webp", lossless=True, exif=exif)
    cv2.imwrite(str(tmp_path / "d.png"), upright.astype(np.uint16) * 257)
    cv2.imwrite(str(tmp_path / "e.tiff"), upright.astype(np.uint16) * 257)
    for path in tmp_path.iterdir():
        for source in (path, path.read_bytes()):
            error = np.abs(as_frame(source).to_bgr().astype(int) - upright).mean()
            assert error <= (3 if path.suffix == ".JPEG" else 0), path


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "GIF", "BMP"])
@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, on damaged metadata
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_file_is_read_or_refused(format, damage):
    if format not in Image.registered_extensions().values():
        pytest.skip(f"this Pillow was built without {format}")
    Image.fromarray(RGB).save(file := io.BytesIO(), format)
    data = bytearray(file.getvalue())
    for place, byte in damage:
        data[place % len(data)] = byte
    with contextlib.suppress(InputError):
        assert as_frame(bytes(data)).pixels.dtype == np.uint8


def test_a_cut_off_file_is_refused(tmp_path, portrait):
    path = tmp_path / "a.jpg"
    Image.fromarray(portrait).save(path)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="damaged"):
        as_frame(path)
