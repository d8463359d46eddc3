import io
import itertools
from dataclasses import replace
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import edgefas
from edgefas.bundle import Bundle
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.views import Views
from edgefas.video.sources.decoding import decode_on_cpu
from edgefas.video.tracking.tracker import CameraTracker
from tests.toy_stages import TOY, with_limits
from tests.video import rig
from tests.video.rig import frames_of, tracks_of


def test_a_file_loses_no_frame_and_its_track_ends(clip, detector):
    stream = edgefas.Stream([clip, clip], detector)
    events = list(stream)
    assert [(s.name, s.judged, s.dropped) for s in stream.status.values()] == [
        ("clip.mp4", 60, 0),
        ("clip.mp4-2", 60, 0),
    ]
    own = [event for event in events if event.camera == "clip.mp4"]
    assert [event.event for event in own[:1] + own[-2:]] == ["online", "end", "offline"]
    assert (own[-3].verdict, own[-1].reason) == ("live", "the file ended")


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


def test_pulsed_light_is_one_track(tmp_path, clip, detector):
    frames = [frame * np.uint8(index % 2) for index, frame in enumerate(frames_of(clip))]
    assert {e.track for e in tracks_of(rig.write_video(tmp_path / "a.mp4", frames), detector)} == {
        1
    }


def test_the_door_videos(shared, tmp_path, detector):
    live, attack = (shared / "data/video" / name for name in ("door_live.mp4", "door_attack.mp4"))
    assert next(e for e in tracks_of(live, detector) if e.verdict == "live").position <= 1
    assert "live" not in {event.verdict for event in tracks_of(attack, detector)}


def test_live_is_never_renewed_on_the_phone_that_replaces_a_person(shared, detector):
    live, attack = (
        frames_of(shared / f"data/video/door_{name}.mp4", 28) for name in ("live", "attack")
    )
    for cut in range(18, 28):
        tracker, events = CameraTracker("door", detector), []
        for index, image in enumerate(live[:cut] + attack[:12]):
            tracker.update(as_frame(image), index / 30)
            events += tracker.changes(index / 30, index / 30)
        renewals = [event for event in events if event.verdict == "live"]
        assert renewals and events[-1].verdict != "live"
        for event in renewals:
            assert event.position < cut / 30
            (face,) = detector.predict(live[round(30 * event.position)])
            assert face.is_live and face.box == event.box


@pytest.mark.parametrize("rate", [Fraction(1, 2), 1, 2])
def test_a_slow_camera_gives_live(tmp_path, clip, detector, rate):
    events = tracks_of(rig.write_video(tmp_path / "a.mp4", frames_of(clip)[::7], rate), detector)
    live = [event for event in events if event.verdict == "live"]
    assert live[0].position <= 4 and len(live) >= 6 and len({e.track for e in events}) == 1
    assert all(event.valid_until <= event.time + 1 for event in live)


def test_an_aligned_model_gets_landmarks_in_every_frame(clip):
    bundle = Bundle.load(TOY)
    views = Views(**bundle.description.views.model_dump() | {"align": True})
    detector, snapshots = edgefas.Detector(bundle.changed(views=views), "cpu"), []
    list(edgefas.Stream(clip, detector, snapshots.append))
    faces = [sighting.face for snapshot in snapshots for sighting in snapshot.sightings]
    assert len(faces) == 60 and all(face.landmarks for face in faces)


def test_a_second_stage_that_refuses_is_never_outvoted(clip, two_stage_bundle):
    passes = {"live_logit": -1e3, "spoof_logit": -1e3, "min_face_logit": -1e3, "max_distance": 1e9}
    for limit, verdicts in ((-1e3, {"uncertain", "live"}), (1e3, {"uncertain"})):
        stages = (
            with_limits(stage, **passes | changes)
            for stage, changes in zip(
                two_stage_bundle.stages, ({}, {"min_face_logit": limit}), strict=True
            )
        )
        first, second = (
            stage.changed(
                gaussians=[g.model_copy(update={"live": True}) for g in stage.description.gaussians]
            )
            for stage in stages
        )
        detector = edgefas.Detector(replace(first, second=second), "cpu")
        assert detector.predict(frames_of(clip)[0])[0].is_live
        assert {event.verdict for event in tracks_of(clip, detector)} == verdicts


@pytest.mark.parametrize(
    "source",
    [
        (np.zeros((9, 9, 3), np.uint8) for _ in itertools.count()),
        [np.zeros((9, 9, 3), np.uint8)] * 2,
        {"door": np.zeros((9, 9, 3), np.uint8)},
        np.zeros((2, 9, 9, 3), np.uint8),
        cv2.VideoCapture(),
        b"\0\0\0 ftyp",
        io.BytesIO(b"video"),
        None,
        True,
        0.5,
    ],
)
def test_a_wrong_kind_of_source_is_named(source, detector):
    with pytest.raises(edgefas.InputError, match=r"Detector\.predict"):
        edgefas.Stream(source, detector)


def test_other_slips_in_the_arguments(clip, detector):
    assert list(edgefas.Stream(clip.parent.glob("clip.mp4"), detector).status) == ["clip.mp4"]
    for arguments, message in (
        (("x" * 9000, detector), "no such file"),
        ((clip, clip), "in a list"),
        (({"door": {"address": clip, "rotate": 45}}, detector), "rotate: .* 0, 90, 180 or 270"),
        (({"door": {"rotate": 90}}, detector), "address"),
    ):
        with pytest.raises(edgefas.InputError, match=message):
            edgefas.Stream(*arguments)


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
    snapshots = []
    list(edgefas.Stream(clip, edgefas.Detector(backend="tensorrt"), snapshots.append))
    assert not isinstance(snapshots[0].frame.pixels, np.ndarray)
    for snapshot, expected in zip(snapshots, frames_of(clip), strict=True):
        assert np.abs(snapshot.frame.to_bgr().astype(int) - expected).mean() < 3


def test_cameras_are_batched_on_the_gpu(gpu, tmp_path, portrait, monkeypatch):
    monkeypatch.setattr("edgefas.video.sources.nvdec._library", lambda: None)
    short = rig.write_video(tmp_path / "a.mp4", rig.swaying(portrait, 3))
    events = tracks_of([short] * 3, edgefas.Detector(backend="tensorrt", precision="fp32"))
    assert sorted(event.camera for event in events if event.event == "end") == [
        "a.mp4",
        "a.mp4-2",
        "a.mp4-3",
    ]
