import av
import cv2
import numpy as np
import pytest

import edgefas
from edgefas.frames import as_frame
from edgefas.gpu.arrays import DeviceView
from edgefas.video.decoding import Lag, decode_on_cpu
from edgefas.video.events import TrackEvent
from edgefas.video.stillness import Stillness
from tests.video import rig


def tracks_of(source, detector):
    return [event for event in edgefas.Stream(source, detector) if isinstance(event, TrackEvent)]


def frames_of(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]


def test_a_file_loses_no_frame_and_its_track_ends(clip, detector):
    stream = edgefas.Stream([clip, clip], detector)
    events = list(stream)
    assert [(s.name, s.judged, s.dropped) for s in stream.status.values()] == [
        ("clip.mp4", 60, 0),
        ("clip.mp4-2", 60, 0),
    ]
    own = [event for event in events if event.camera == "clip.mp4"]
    assert [event.event for event in own[:1] + own[-2:]] == ["online", "end", "offline"]
    assert own[-3].verdict == "live"


@pytest.mark.parametrize("matrix", ["bt470bg", "bt709"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
def test_colours_are_ffmpegs(tmp_path, portrait, matrix, levels):
    smooth = cv2.GaussianBlur(portrait, (0, 0), 5)
    rig.write_video(tmp_path / "a.mp4", [smooth], colorspace=matrix, color_range=levels)
    with av.open(str(tmp_path / "a.mp4")) as container:
        (picture,) = (p for packet in container.demux() for p in decode_on_cpu(packet))
        frame = picture.frame()
    assert frame.format == 3 + (matrix == "bt709") + 2 * (levels == "pc")
    assert np.abs(frame.to_bgr().astype(int) - frames_of(tmp_path / "a.mp4")[0]).mean() < 1.5


def test_a_phones_rotation_is_applied(tmp_path, clip, detector):
    sideways = rig.write_video(tmp_path / "a.mp4", (np.rot90(f).copy() for f in frames_of(clip)))
    data = bytearray(sideways.read_bytes())
    matrix = data.index(b"tkhd") + 44  # the track's display matrix: a quarter turn clockwise
    data[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    sideways.write_bytes(data)
    assert tracks_of(sideways, detector)[0].box == pytest.approx(
        tracks_of(clip, detector)[0].box, abs=4
    )


def test_a_frozen_feed_is_not_a_live_person(tmp_path, clip, detector):
    moving = frames_of(clip)
    for name, frames in (("a.mp4", moving[:1] * 150), ("b.mp4", moving + moving[-1:] * 150)):
        events = tracks_of(rig.write_video(tmp_path / name, frames, g="30"), detector)
        frozen_at = (len(frames) - 150) / 30
        assert [
            e for e in events if e.verdict == "live" and e.position > frozen_at + bool(frozen_at)
        ] == []
        assert "frozen" in {event.reason for event in events}


def test_pulsed_light_is_one_track(tmp_path, clip, detector):
    frames = [frame * np.uint8(index % 2) for index, frame in enumerate(frames_of(clip))]
    assert {e.track for e in tracks_of(rig.write_video(tmp_path / "a.mp4", frames), detector)} == {
        1
    }


def test_lag_is_measured_against_the_cameras_clock():
    lag = Lag()
    assert max(lag(100 + t * 1.0005, t) for t in range(5000)) < 1e-6  # clocks drift
    assert lag(100 + 5000 * 1.0005 + 0.7, 5000) == pytest.approx(0.7, abs=0.01)


def test_the_door_videos(shared, tmp_path, detector):
    live, attack = (shared / "data/video" / name for name in ("door_live.mp4", "door_attack.mp4"))
    assert next(e for e in tracks_of(live, detector) if e.verdict == "live").position <= 1
    assert "live" not in {event.verdict for event in tracks_of(attack, detector)}

    first = frames_of(live)
    events = tracks_of(rig.write_video(tmp_path / "a.mp4", first + frames_of(attack)), detector)
    last = [event for event in events if event.verdict == "live"][-1]
    lost = next(e for e in events if e.track == last.track and e.position > last.position)
    assert 0 <= lost.position - len(first) / 30 <= 1


@pytest.mark.parametrize(("name", "count"), [("two_people.mp4", 2), ("corridor.mp4", 3)])
def test_each_person_is_one_track(shared, detector, name, count):
    assert (
        len({event.track for event in tracks_of(shared / "data/video" / name, detector)}) == count
    )


def test_distant_faces_are_called_nothing(shared, detector):
    events = tracks_of(shared / "data/video/classroom.mp4", detector)
    assert {event.reason for event in events} == {"too_small", "ended"}


@pytest.mark.gpu
def test_the_gpus_decoder_gives_the_cpus_frames(real_gpu, clip):
    pytest.importorskip("PyNvVideoCodec")
    shots = []
    list(edgefas.Stream(clip, edgefas.Detector(backend="tensorrt"), shots.append))
    assert not isinstance(shots[0].frame.pixels, np.ndarray)
    for shot, expected in zip(shots, frames_of(clip), strict=True):
        assert np.abs(shot.frame.to_bgr().astype(int) - expected).mean() < 3


def test_cameras_are_batched_on_the_gpu(gpu, tmp_path, portrait, monkeypatch):
    monkeypatch.setattr("edgefas.video.nvdec._library", lambda: None)
    short = rig.write_video(tmp_path / "a.mp4", rig.swaying(portrait, 3))
    events = tracks_of([short] * 3, edgefas.Detector(backend="tensorrt", precision="fp32"))
    assert sorted(event.camera for event in events if event.event == "end") == [
        "a.mp4",
        "a.mp4-2",
        "a.mp4-3",
    ]


def test_stillness_is_the_same_on_the_gpu(gpu, portrait):
    frames = [portrait, portrait, portrait[::-1].copy(), portrait[::-1].copy(), portrait[:99, :99]]
    for place in (np.asarray, DeviceView.from_host):
        stillness = Stillness()
        repeats = [
            stillness.repeats(as_frame(place(frame)), (180, 62, 90, 112)) for frame in frames
        ]
        assert repeats == [False, True, False, True, False]
