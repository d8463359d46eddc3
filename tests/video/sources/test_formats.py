"""Videos as people save them give the clean file's result, or a message that names the cause."""

from fractions import Fraction

import av
import numpy as np
import pytest

import edgefas
from edgefas.data.media import read_sample
from edgefas.data.sources import load_samples
from tests.video import rig

H264 = "libx264", "yuv420p", {"crf": "14"}
H265 = "libx265", "yuv420p", {"crf": "14", "preset": "ultrafast", "x265-params": "log-level=none"}
MJPEG = "mjpeg", "yuvj422p", {"qmax": "2"}
STEADY = range(0, 60 * 4, 4)


def write(path, portrait, codec=H264, size=(320, 320), ticks=STEADY, sound=0, **options):
    """Ticks are 120ths of a second."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec[0], 30, codec[2])
        stream.codec_context.pix_fmt, (stream.codec_context.width, stream.codec_context.height) = (
            codec[1],
            size,
        )
        stream.codec_context.time_base = Fraction(1, 120)
        audio = sound and container.add_stream("aac", 8000, layout="mono")
        for tick, image in zip(ticks, rig.swaying(portrait, len(ticks), size), strict=True):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts, frame.time_base = tick, Fraction(1, 120)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "f4"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"codec": H265}),
        ("à b.MOV", {}),
        ("a.mov", {"codec": MJPEG}),
        ("a.mkv", {"codec": (H265[0], "yuv420p10le", H265[2])}),
        ("sound runs on.mkv", {"sound": 5}),
        ("sound runs on.mp4", {"sound": 5}),
        ("a.avi", {}),
        ("odd.AVI", {"codec": MJPEG, "size": (321, 319)}),
        ("odd.mp4", {"codec": (H264[0], "yuv444p", H264[2]), "size": (319, 321)}),
        ("variable.mkv", {"ticks": [t + t % 12 // 3 for t in STEADY]}),
        ("late.mp4", {"ticks": [t + 1200 for t in STEADY]}),
        ("a.ts", {}),
    ],
)
def test_every_format_has_one_live_track(tmp_path, portrait, detector, clip, name, settings):
    stream = edgefas.Stream(write(tmp_path / name, portrait, **settings), detector)
    ours, clean = (
        [event for event in events if event.is_live_at(event.time)]
        for events in (stream, edgefas.Stream(clip, detector))
    )
    assert (stream.status[name].judged, stream.failed_files) == (60, {})
    assert {event.track for event in ours} == {1}
    assert ours[0].position == pytest.approx(clean[0].position, abs=0.2)
    assert ours[0].box == pytest.approx(clean[0].box, abs=8)
    for sample in load_samples(tmp_path / name, 4, "any"):
        assert [face.verdict for face in detector.predict(read_sample(sample))] == ["live"]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {}),
        ("b.mp4", {"movflags": "faststart"}),
        ("a.mkv", {}),
        ("a.avi", {"codec": MJPEG}),
    ],
)
def test_a_cut_off_end_is_named(tmp_path, portrait, detector, name, settings):
    path = write(tmp_path / name, portrait, **settings)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    stream = edgefas.Stream(path, detector)
    *_, last = stream
    assert "cut off" in stream.failed_files[name] and last.event == "offline"
