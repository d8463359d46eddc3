import io
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image

import edgefas
from edgefas.pipeline.images import find_files, read_pixels


def heic(bgr, orientation=1):
    """As a phone saves it: the sensor's pixels, and the turn that makes them upright."""
    image, exif = Image.fromarray(bgr[..., ::-1]), Image.Exif()
    exif[0x0112] = orientation
    pillow_heif.from_bytes("RGB", image.size, image.tobytes()).save(
        file := io.BytesIO(), quality=90, exif=exif.tobytes(), enc_params={"preset": "ultrafast"}
    )
    return file.getvalue()


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_heic_is_read_upright(portrait, orientation, turns):
    upright = portrait[:192, 100:356]
    pixels = read_pixels(heic(np.rot90(upright, turns), orientation))
    assert np.abs(pixels[..., ::-1] - upright.astype(int)).mean() < 4


def test_heic_in_a_folder_is_judged_or_gets_the_install_line(cli, tmp_path, portrait, monkeypatch):
    (tmp_path / "IMG_1.HEIC").write_bytes(data := heic(portrait))
    (record,) = cli("scan", tmp_path, "-o", tmp_path / "a.jsonl", "--json").records
    assert (record["tracks"], record["error"]) == (1, None)
    with pytest.raises(edgefas.InputError, match="damaged"):
        read_pixels(data[: len(data) // 2])

    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    for command in (["predict"], ["scan", "-o", tmp_path / "b.jsonl"]):
        done = cli(*command, tmp_path)
        assert done.status == 2 and "pip install '.[heic]'" in done.err


def test_pictures_that_cannot_be_read_are_not_passed_over_in_silence(tmp_path, caplog):
    (tmp_path / "a.DNG").touch()
    assert list(find_files(tmp_path)) == [] and "1 .dng" in caplog.text


def test_the_command_can_set_pillow_up_before_its_import():
    program = "import sys, edgefas.tools.main; assert 'PIL.Image' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
