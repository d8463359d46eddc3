"""Each camera of a site with settings of its own."""

import gc
import json
import subprocess
import sys
import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest

import edgefas
from edgefas.backends.base import Search
from edgefas.bundle import Bundle
from edgefas.pipeline.frames import as_frame
from edgefas.settings import DetectorPool, DetectorSettings, at_strictness
from edgefas.video.config import load_site
from edgefas.video.judging import score_in_batches
from edgefas.video.zones import as_zone
from tests.toy_stages import TOY, with_limits
from tests.video import rig

MIXED_OUTCOMES = {
    "plain": ["live"],
    "own model": ["uncertain"],
    "strict": ["uncertain"],
    "large faces": ["uncertain"],
    "on its side": ["live"],
    "in the zone": ["live"],
}


def picky_bundle():
    """It passes the portrait, however that was compressed, at every level but strict."""
    return with_limits(Bundle.load(TOY), max_distance=1e6, strict_margin=1000)


def write_picky(path):
    picky_bundle().save(path)
    return path


def write_mixed_site(folder, portrait, frames=30, **more):
    """Every camera sees the same person, and differs from `plain` in one setting."""
    upright = str(rig.write_video(folder / "door.mp4", rig.swaying(portrait, frames), rate=15))
    turned = (cv2.rotate(f, cv2.ROTATE_90_COUNTERCLOCKWISE) for f in rig.swaying(portrait, frames))
    sideways = str(rig.write_video(folder / "sideways.mp4", turned, rate=15))
    with_limits(Bundle.load(TOY), max_distance=0).save(folder / "own.edgefas")
    cameras = {
        "plain": upright,
        "own model": {"address": upright, "model": str(folder / "own.edgefas")},
        "strict": {"address": upright, "strictness": "Strict"},
        "large faces": {"address": upright, "min_face_size": 200},
        "on its side": {"address": sideways, "rotate": 90, "zone": {"bottom": 0.47}},
        "in the zone": {"address": upright, "zone": [[0.3, 0], [0.7, 0], [0.5, 1]]},
        "outside the zone": {"address": upright, "zone": {"right": "25%"}},
    }
    site = {"cameras": cameras, "model": str(write_picky(folder / "site.edgefas"))} | more
    (folder / "site.yaml").write_text(json.dumps(site))
    return folder / "site.yaml"


def outcomes(records):
    found = {}
    for record in (record for record in records if record["event"] == "end"):
        found.setdefault(record["camera"], []).append(record["outcome"])
    return found


def test_each_camera_is_judged_by_its_own_settings(tmp_path, portrait):
    config = write_mixed_site(tmp_path, portrait, backend="cpu")
    command = [sys.executable, "-m", "edgefas", "stream", "--json", "--config", config]
    records = list(map(json.loads, subprocess.check_output(command).splitlines()))
    assert outcomes(records) == MIXED_OUTCOMES
    ignored = [record["event"] for record in records if record["camera"] == "outside the zone"]
    assert ignored == ["online", "offline"]


@pytest.fixture
def read(tmp_path):
    def read(text, **changes):
        (tmp_path / "site.yaml").write_text(text)
        return load_site(tmp_path / "site.yaml", [], changes)

    return read


def test_a_cameras_setting_wins_over_the_sites_and_the_command_lines(read):
    text = "strictness: lenient\ncameras:\n  a: a.mp4\n  b: {address: b.mp4, strictness: balanced}"
    for changes, expected in (({}, "lenient"), ({"strictness": "strict"}, "strict")):
        settings = read(text, **changes).camera_settings()
        assert [each.strictness for each in settings.values()] == [expected, "balanced"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("zone: [100, 0, 400, 300]", "left: 0.2"),
        ("zone: {x: 0, y: 0, w: 1, h: 1}", "left: 0.2"),
        ("zone: []", "three or more"),
        ("zone: {left: 320}", "Divide pixels"),
        ("zone: {left: .nan}", "from 0 to 1"),
        ("zone: {left: '0,2'}", "such as 0.25"),
        ("zone: {left: 0.2, right: 0.2}", "top left corner"),
        ("zone: [[0, 0], [1, 0], [0, 1], [0.9, 0.8]]", "edges cross"),
        ("zone: [[0, 0], [0.5, 0.5], [1, 1]]", "one line"),
        ("strictness: high", "'lenient', 'balanced' or 'strict'"),
        ("strictness:", "is empty"),
        ("rotation: 90", "Did you mean `rotate`"),
        ("min-face-size: 90", "Did you mean `min_face_size`"),
        ("backend: cpu", "address, rotate, model"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_camera_and_remedy(read, setting, cause):
    with pytest.raises(edgefas.InputError, match=r"cameras\.door") as refusal:
        read(f"cameras:\n  door:\n    address: a.mp4\n    {setting}")
    assert cause in str(refusal.value)


def test_a_quoted_number_is_read_and_a_model_among_the_cameras_is_not(read):
    assert read("cameras:\n  a: {address: a.mp4, rotate: '90'}").cameras["a"].rotate == 90
    with pytest.raises(edgefas.InputError, match="indent"):
        read("cameras:\n  a: a.mp4\n  model: door.edgefas")


def test_a_model_that_cannot_be_used_names_its_camera(read):
    site = read("cameras:\n  a: a.mp4\n  b: {address: b.mp4, model: missing.edgefas}", model=TOY)
    with pytest.raises(edgefas.ModelError, match=r"^b: .*missing"):
        DetectorPool().for_cameras(site.camera_settings())


@pytest.mark.parametrize(
    ("box", "is_inside"),
    [((0, 0, 40, 40), True), ((180, 0, 60, 40), False), ((-50, 150, 60, 40), True)],
)
def test_a_zone_holds_a_face_by_its_centre_at_any_resolution(box, is_inside):
    zone = as_zone([[0, 0], ["50%", 0], [0.5, 0.5], [0.25, 0.5], [0.25, 1], [0, 1]])
    assert zone.holds(box, (400, 200)) is zone.holds(np.multiply(box, 3), (1200, 600)) is is_inside
    assert not zone.holds((130, 130, 40, 40), (400, 200))


def test_a_face_outside_the_zone_costs_no_second_stage(
    two_stage_bundle, tmp_path, portrait, monkeypatch
):
    pair = (np.hstack([frame, frame]) for frame in rig.swaying(portrait, 20))
    video, asked, seen = rig.write_video(tmp_path / "pair.mp4", pair), [], []
    detector = edgefas.Detector(two_stage_bundle, "cpu")
    read_faces = detector.runner.read_faces

    def watched(frame, faces, stage=0):
        asked.extend(faces[:, 0] if stage else ())
        return read_faces(frame, faces, stage)

    monkeypatch.setattr(detector.runner, "read_faces", watched)
    events = list(edgefas.Stream({"a": video}, detector, seen.append, zones={"a": {"left": 0.5}}))
    tracks = [event for event in events if event.event in ("verdict", "end")]
    assert {event.track for event in tracks} == {1} and tracks[-1].outcome == "live"
    assert len(asked) >= 5 and min(asked) > 320
    assert all(len(snapshot.sightings) == 1 for snapshot in seen)


@pytest.mark.parametrize(
    "given", [{"zones": {"b": {"left": 0.5}}}, {"zones": {"a": "left"}}, {"detectors": {"a": 1}}]
)
def test_a_stream_refuses_settings_that_would_have_no_effect(clip, detector, given):
    with pytest.raises(edgefas.InputError):
        edgefas.Stream({"a": clip}, detector, **given)


def test_a_batch_gives_each_frame_its_own_detectors_scores(cascade, portrait):
    clear = edgefas.Detector(with_limits(cascade, live_logit=-2, max_distance=1e6), "cpu")
    strict, frame = at_strictness(clear, "strict"), as_frame(portrait)
    detectors = [clear, edgefas.Detector(TOY, "cpu"), strict]
    found = score_in_batches(
        [(detector, Search(frame)) for detector in detectors] + [(clear, None)]
    )
    assert found.pop() is None
    assert found == [detector.scores(frame) for detector in detectors]
    assert [scores.second is not None for (scores,) in found] == [False, False, True]


@pytest.fixture
def two_calibrations(two_stage_bundle, tmp_path):
    paths = tmp_path / "a.edgefas", tmp_path / "b.edgefas"
    for limit, path in zip((1e6, 0), paths, strict=True):
        second = with_limits(two_stage_bundle.second, max_distance=limit)
        replace(two_stage_bundle, second=second).save(path)
    return paths


def test_bundles_with_one_network_share_its_sessions(two_calibrations, portrait):
    pool = DetectorPool(1)
    a, b = (
        pool.get(DetectorSettings(model=path, backend="cpu", min_face_size=size))
        for path, size in zip(two_calibrations, (48, 64), strict=True)
    )
    assert a.runner._backbones == b.runner._backbones
    assert a.runner._locate._session is b.runner._locate._session
    assert a.bundle.second.network is b.bundle.second.network
    assert [each.predict(portrait)[0].verdict for each in (a, b)] == ["live", "uncertain"]
    alone = edgefas.Detector(two_calibrations[0], "cpu", threads=1)
    assert alone.runner._backbones[0] is not a.runner._backbones[0]


def test_bundles_with_one_network_share_its_engines(gpu, two_calibrations, portrait):
    pool = DetectorPool()
    a, b = (pool.get(DetectorSettings(model=path, backend="tensorrt")) for path in two_calibrations)
    ours, theirs = ([x.engine for x in (d.runner.locator, *d.runner.backbones)] for d in (a, b))
    assert ours == theirs
    assert [each.predict(portrait)[0].verdict for each in (a, b)] == ["live", "uncertain"]


def test_a_replaced_network_is_freed(two_calibrations):
    pool, settings = DetectorPool(1), DetectorSettings(model=two_calibrations[0], backend="cpu")
    old = weakref.ref(pool.get(settings).runner._backbones[1])
    Bundle.load(TOY).save(settings.model)
    pool.reload(settings.model)
    gc.collect()
    assert old() is None and pool.get(settings).bundle.second is None
