"""Cameras on their side, and pixels that are not square."""

import json
import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import edgefas
from edgefas.pipeline.frames import as_frame
from edgefas.video.sources.upright import upright
from tests.video import rig
from tests.video.rig import frames_of, tracks_of


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize(("aspect", "size"), [(1, (96, 64)), (2, (192, 64)), (0.8, (96, 80))])
def test_yuv_and_bgr_are_turned_and_stretched_alike(portrait, rotate, aspect, size):
    image = cv2.GaussianBlur(cv2.resize(portrait, (96, 64)), (0, 0), 2)
    expected = np.rot90(cv2.resize(image, size), -rotate // 90).astype(int)
    nv12 = av.VideoFrame.from_ndarray(image, "bgr24").to_ndarray(format="nv12")
    for frame in (as_frame(image), as_frame(nv12, "nv12")):
        assert np.abs(upright(frame, aspect, rotate).to_bgr() - expected).mean() < 2


def write_squeezed(path, clip, size):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast", "crf": "14"})
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.sample_aspect_ratio = Fraction(size[1], size[0])
        for image in frames_of(clip)[:20]:
            frame = av.VideoFrame.from_ndarray(cv2.resize(image, size), "bgr24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(("name", "size"), [("a.mp4", (160, 320)), ("a.ts", (320, 240))])
def test_a_files_pixel_aspect_is_applied(tmp_path, clip, detector, name, size):
    squeezed = write_squeezed(tmp_path / name, clip, size)
    expected = tracks_of(clip, detector)[0].box
    assert tracks_of(squeezed, detector)[0].box == pytest.approx(expected, abs=6)


def test_a_cameras_pixel_aspect_is_applied(tmp_path, clip, detector, rtsp, stopping):
    camera = stopping(rig.Camera(f"{rtsp}/a", write_squeezed(tmp_path / "a.mp4", clip, (160, 320))))
    sizes = []
    stopping(
        rig.Watcher(edgefas.Stream(camera.url, detector, lambda s: sizes.append(s.frame.size)))
    )
    assert rig.wait_until(lambda: sizes)[0] == (320, 320)


@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_a_turned_camera_is_told_its_setting(tmp_path, clip, detector, rotate):
    frames = (np.rot90(frame[:280], rotate // 90).copy() for frame in frames_of(clip))
    path = rig.write_video(tmp_path / "a.mp4", frames)
    for wrong in (0, (rotate + 90) % 360):
        events = edgefas.Stream({"address": path, "rotate": wrong}, detector)
        (hint,) = (event.reason for event in events if "rotate" in (event.reason or ""))
        assert f"`rotate: {rotate}`" in hint


def test_rotate_in_the_site_config(tmp_path, clip):
    path = rig.write_video(tmp_path / "a.mp4", (np.rot90(f).copy() for f in frames_of(clip)))
    cameras = {"turned": {"address": str(path), "rotate": 90}, "plain": str(clip)}
    (tmp_path / "site.yaml").write_text(json.dumps({"cameras": cameras, "backend": "cpu"}))
    command = [sys.executable, "-m", "edgefas", "stream", "--json", "--config", "site.yaml"]
    records = [*map(json.loads, subprocess.check_output(command, cwd=tmp_path).splitlines())]
    assert {r["camera"] for r in records if r.get("verdict") == "live"} == set(cameras)
    assert "alert" not in {record["event"] for record in records}


def test_upright_cameras_get_no_hint(shared, detector):
    paths = [shared / f"data/video/{name}.mp4" for name in ("door_attack", "classroom", "corridor")]
    assert not [e for e in edgefas.Stream(paths, detector) if "rotate" in (e.reason or "")]
