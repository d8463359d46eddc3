import io
import itertools
import json
import socket
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgefas
from edgefas.diagnostics.scenes import demo_portrait
from edgefas.video.sources import clips
from tests.scripted import Scripted, frame, number_of, visit
from tests.video import rig


def encode(frames, format="mp4", codec="libx264", stamps=None, rotation=0, **options):
    """Return a video's bytes. The stamps are in milliseconds."""
    file, frames = io.BytesIO(), list(frames)
    with av.open(file, "w", format, options=options) as container:
        fast = {"preset": "ultrafast", "crf": "14"} if codec == "libx264" else {"cpu-used": "8"}
        stream = container.add_stream(codec, 30, fast | {"g": "10"})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.time_base, encoder.bit_rate, encoder.thread_count = Fraction(1, 1000), 3_000_000, 1
        if rotation:
            if not hasattr(stream, "set_display_rotation"):
                pytest.skip("this PyAV cannot write a rotation")
            stream.set_display_rotation(rotation)
        for number, image in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")
            picture.pts = stamps[number] if stamps else round(number * 1000 / 30)
            picture.time_base = encoder.time_base
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return file.getvalue()


@pytest.fixture(scope="module")
def frames(portrait):
    return list(rig.swaying(portrait, 30))


@pytest.fixture(scope="module")
def video(frames):
    return encode(frames, movflags="frag_keyframe+empty_moov")


def scripted(frames, **options):
    return edgefas.verify(frames, Scripted(), **{"fps": 30} | options)


def test_a_live_person_passes_with_a_picture(clip, detector):
    decision = edgefas.verify(clip, detector)
    assert (decision.verdict, decision.reason, decision.hint) == ("live", None, None)
    assert decision.is_live and decision.face.is_live and decision.seconds <= 0.5
    assert decision.best_picture.shape == (112, 112, 3)
    record = json.loads(json.dumps(decision.to_dict(), allow_nan=False))
    assert record["is_live"] is True and "picture" not in f"{record} {decision!r}"
    for source in (str(clip), clip.read_bytes(), bytearray(clip.read_bytes())):
        assert edgefas.verify(source, detector) == decision
    with pytest.raises(edgefas.Error, match="is_live"):
        bool(decision)


@pytest.mark.parametrize(
    "form",
    [
        {"format": "webm", "codec": "libvpx", "live": "1"},
        {"format": "webm", "codec": "libvpx-vp9", "live": "1"},
        {"format": "matroska", "live": "1"},
        {"movflags": "frag_keyframe+empty_moov"},
        {"format": "mpegts"},
        {"format": "mov", "rotation": 90},
        {"format": "mov", "rotation": -90},
        {"format": "mov", "rotation": 180},
    ],
    ids=str,
)
def test_what_browsers_and_phones_write(form, frames, detector, tmp_path, monkeypatch):
    data = encode((np.rot90(image, -form.get("rotation", 0) // 90) for image in frames), **form)
    if "live" in form:
        with av.open(io.BytesIO(data)) as container:
            assert container.duration is None
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    decision = edgefas.verify(data, detector)
    assert decision.is_live and abs(decision.face.quality.tilt) < 15
    assert list(tmp_path.iterdir()) == []


def test_a_videos_own_timestamps_count(frames, detector):
    uneven = list(itertools.accumulate([20, 70, 33] * 10))
    decision = edgefas.verify(encode(frames, stamps=uneven), detector, fps=1)
    assert decision.is_live and round(1000 * decision.seconds) + uneven[0] in uneven
    assert edgefas.verify(encode(frames, stamps=range(0, 60, 2)), detector).reason == "too_short"


@pytest.mark.parametrize(
    ("script", "verdict", "reason", "hint"),
    [
        ("L" * 30, "live", None, None),
        (" " * 30 + "?" * 9 + "L" * 30 + "?" * 9 + " " * 60, "live", None, None),
        ("S" * 30, "spoof", None, None),
        ("L" * 30 + "S" * 30, "spoof", None, None),
        ("S" * 9 + "L" * 200, "spoof", None, None),
        ("M" * 60, "uncertain", "ambiguous", "move_back"),
        ("L" * 5, "uncertain", "too_short", "face_camera"),
        (" " * 30, "uncertain", "no_face", "face_camera"),
        ("2" * 30, "uncertain", "several_faces", "one_at_a_time"),
        ("L" * 30 + "2" * 7 + "L" * 30, "uncertain", "several_faces", "one_at_a_time"),
        ("L" * 30 + " " * 40 + "L" * 30, "uncertain", "face_changed", "hold_still"),
    ],
)
def test_each_decision(script, verdict, reason, hint):
    decision = scripted(visit(script))
    assert (decision.verdict, decision.reason, decision.hint) == (verdict, reason, hint)
    assert (decision.best_picture is not None) == decision.is_live


@given(st.integers(1, 60), st.integers(0, 40), st.integers(8, 40), st.integers(0, 20), st.data())
def test_a_swap_anywhere_in_a_clip_is_never_live(before, gap, other, after, data):
    script = [("L", 0)] * before + [(" ", 0)] * gap + [("L", 1)] * other + [("L", 0)] * after
    frames = [frame(kind, number, person) for number, (kind, person) in enumerate(script)]
    decision = scripted(frames, fps=data.draw(st.sampled_from([2, 10, 24, 30])), max_seconds=99)
    assert (decision.reason, decision.best_picture) == ("face_changed", None)


def test_real_frames_with_a_second_face_or_a_cut_or_no_movement(frames, detector):
    beside = [np.hstack([image, image * (number >= 20)]) for number, image in enumerate(frames)]
    mirrored = [np.roll(image[:, ::-1], 2, 1) for image in frames]
    for source, reason in (
        (beside, "several_faces"),
        (frames + mirrored, "face_changed"),
        ([*frames, cv2.resize(frames[0], (330, 330))] * 2, "face_changed"),
        (frames[:1] * 45, "frozen"),
        ([image // 10 for image in frames], "too_dark"),
    ):
        assert edgefas.verify(source, detector, fps=15).reason == reason
    assert edgefas.verify(encode(frames[:1] * 45), detector).reason == "frozen"


def test_it_stops_as_soon_as_it_is_sure():
    for kind, verdict in (("L", "live"), ("S", "spoof")):
        numbers = itertools.count()
        decision = scripted(frame(kind, number) for number in numbers)
        assert decision.verdict == verdict and decision.frames == next(numbers) <= 12
    assert scripted(visit("S" * 200)).frames <= 12
    assert edgefas.verify(visit("L" * 200), seen := Scripted(), fps=30).frames == 200
    assert len(seen.searched) <= 80
    endless = scripted(itertools.repeat(frame(" ", 0)), max_seconds=2)
    assert (endless.reason, endless.seconds) == ("no_face", 2)


def test_a_decision_that_stops_early_describes_the_person_who_passed():
    frames = visit("L" * 30) + visit("L" * 30, person=1, start=30)
    for decision in (scripted(iter(frames)), scripted(frames, read_all=False)):
        assert decision.is_live and number_of(decision.best_picture) < 30
    assert scripted(iter(frames), read_all=True).reason == "face_changed"


def test_frames_may_be_files_or_one_array(frames, detector):
    jpegs = [cv2.imencode(".jpg", image)[1].tobytes() for image in frames[:18:3]]
    assert edgefas.verify(jpegs, detector, fps=10).is_live
    bgr = edgefas.verify(np.stack(frames), detector, fps=30)
    rgb = edgefas.verify(np.stack(frames)[..., ::-1].copy(), detector, fps=30, color="rgb")
    assert np.array_equal(bgr.best_picture, rgb.best_picture[..., ::-1]) and rgb.is_live


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {"fps": 30}, "no frames"),
        (visit("LL"), {}, "fps="),
        *((visit("LL"), {"fps": fps}, "fps is") for fps in (0, -1, np.nan, 1e4, "30", True)),
        (visit("LL"), {"fps": 30, "max_seconds": np.inf}, "max_seconds is"),
        (visit("L" * 62), {"fps": 30, "max_seconds": 2}, "limit of 2 s"),
        ([None], {"fps": 30}, "NoneType"),
        (frame("L", 0), {"fps": 30}, "Detector.predict"),
        (None, {}, "NoneType"),
        (0, {}, "not int"),
        (io.BytesIO(b"video"), {}, "BytesIO"),
        (b"", {}, "empty"),
        (b"not a video" * 99, {}, "not a video"),
        (demo_portrait(), {}, "not a video"),
        ("missing.mp4", {}, "not a file"),
        (".", {}, "not a file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(source, options, message):
    with pytest.raises(edgefas.InputError, match=message):
        edgefas.verify(source, Scripted(), **options)


def test_a_video_past_a_limit_is_refused(frames, video, detector, monkeypatch):
    with pytest.raises(edgefas.InputError, match=r"limit of 0\.5 s"):
        edgefas.verify(video, detector, max_seconds=0.5)
    with pytest.raises(edgefas.InputError, match="limit of 12 frames"):
        edgefas.verify(encode(frames, stamps=range(30)), detector, max_seconds=0.1)
    with pytest.raises(edgefas.InputError, match="4096 x 2400"):
        edgefas.verify(encode([np.zeros((2400, 4096, 3), np.uint8)]), detector)
    monkeypatch.setattr(clips, "MAX_BYTES", len(video) - 1)
    with pytest.raises(edgefas.InputError, match="bytes"):
        edgefas.verify(video, detector)


def test_no_address_and_no_other_file_is_opened(clip, detector, tmp_path, monkeypatch):
    monkeypatch.chdir(clip.parent)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        playlists = {
            "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{url}\n#EXT-X-ENDLIST\n",
            "a.ffconcat": f"ffconcat version 1.0\nfile {clip.name}\n",
        }
        for name, text in playlists.items():
            (tmp_path / name).write_text(text)
            for source in (text.encode(), tmp_path / name, url):
                with pytest.raises(edgefas.InputError):
                    edgefas.verify(source, detector)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@given(st.data())
def test_a_damaged_video_gives_an_error_or_frames(video, data):
    damaged = bytearray(video[: data.draw(st.integers(0, len(video)))])
    for place in data.draw(st.lists(st.integers(0, 2000), max_size=6)):
        damaged[place : place + 1] = bytes([data.draw(st.integers(0, 255))])
    try:
        times = [seconds for seconds, _ in clips.read_clip(damaged)]
    except edgefas.InputError as error:
        assert "video" in str(error)
    else:
        assert times == sorted(set(times))


@pytest.mark.parametrize(
    ("score", "logit", "count", "reason"),
    [
        (0.8, -9, 20, None),
        (0.8, 9, 7, None),
        (0.9, -9, 1, None),
        (0.9, -9, 4, "several_faces"),
        (0.65, 9, 20, "several_faces"),
    ],
)
def test_a_second_person_is_like_a_face_and_stays_or_is_live(score, logit, count, reason):
    class Slipping(Scripted):
        def scores(self, frame, boxes=None):
            person, *others = super().scores(frame, boxes)
            slips = (o._replace(face=[*o.face[:14], score, 0], logit=logit) for o in others)
            return [person, *slips]

    decision = edgefas.verify(visit("L" * 30 + "2" * count + "L" * 30), Slipping(), fps=30)
    assert (decision.is_live, decision.reason) == (reason is None, reason)
