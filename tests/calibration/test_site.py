import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgefas import Detector, InputError
from edgefas.bundle import STARTER, Bundle
from edgefas.calibration.site import calibrate
from edgefas.calibration.tracks import number_tracks
from edgefas.data.sources import load_samples
from edgefas.fitting.stages import extract_features
from edgefas.pipeline.views import Views
from tests.toy_stages import TOY


def faces_of(model, folder):
    detector = Detector(model, "cpu", threads=1)
    return [p[0] for p in detector.predict_batch(sorted(folder.rglob("*.jpg")))]


def unfamiliar_share(model, folder):
    return np.mean([face.reason == "unfamiliar" for face in faces_of(model, folder)])


def write_video(path, folder):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 9, (320, 320))
    for picture in sorted(folder.rglob("*.jpg")):
        writer.write(cv2.imread(str(picture)))
    writer.release()
    return path


def test_live_footage_alone_sets_the_reject_rate_with_a_bound(cli, model, site, tmp_path):
    before, output, report = model.read_bytes(), tmp_path / "site.edgefas", tmp_path / "r.html"
    options = "--model", model, "--reject-rate", 0.3, "--report", report, "--json"
    (record,) = cli("calibrate", site / "live", "-o", output, *options).records
    assert (
        "at most 30.0% of live faces are unfamiliar (90% certain, 36 tracks)" in record["notes"][1]
    )
    assert [row["faces"] for row in record["held_back"]] == [12, 12]
    assert 0.05 < unfamiliar_share(output, site / "live") <= 0.3
    assert record["shift"] > 0 and report.read_text().count("<img") == 2
    assert model.read_bytes() == before


def test_one_video_is_one_track_and_too_little_data(site, tmp_path):
    video = write_video(tmp_path / "door.avi", site / "live")
    result = calibrate(video, tmp_path / "out", model=TOY, frames_per_video=16, reject_rate=0.2)
    assert (
        "too little data for a bound: 1 independent tracks, where 11 are needed" in result.notes[0]
    )


def test_the_quantile_and_the_constant(model, site, tmp_path):
    calibrate(site / "live", tmp_path / "out", model=model, quantile=0.5)
    assert unfamiliar_share(tmp_path / "out", site / "live") == pytest.approx(0.5, abs=0.12)
    calibrate(site / "live", tmp_path / "out", min_confidence=-140)
    faces = faces_of(tmp_path / "out", site / "live")
    assert [face.reason == "unfamiliar" for face in faces] == [f.confidence < -140 for f in faces]
    assert {face.is_live for face in faces} == {True, False}


def test_the_tables_are_what_a_detector_says(cascade, table):
    detector = Detector(cascade, "cpu", threads=1)
    scores = [detector.scores(sample.path)[0] for sample in table.samples]
    assert {item.second is None for item in scores} == {True, False}
    for ours, item in zip(table.judge(cascade), scores, strict=True):
        theirs = detector.policy.judge(item)
        assert (ours.verdict, ours.reason) == (theirs.verdict, theirs.reason)
        assert ours.confidence == pytest.approx(theirs.confidence, rel=0.01)


def test_a_second_stage_may_need_other_surroundings(cascade, site):
    def with_views(**changes):
        views = Views(**cascade.description.views.model_dump() | changes)
        return replace(cascade, second=cascade.second.changed(views=views))

    samples = load_samples(site)[:12]
    usual = np.median(extract_features(with_views(context=4), samples).second.quality[:, -1])
    bundle = with_views(context=4, min_surroundings=usual)
    table, detector = extract_features(bundle, samples), Detector(bundle, "cpu")
    scores = table.scores(bundle)
    assert {item.second.views for item in scores} == {1, 2}
    for sample, ours in zip(table.samples, scores, strict=True):
        (theirs,) = detector.confirm(sample.path, detector.scores(sample.path))
        assert (ours.views, ours.second.views) == (theirs.views, theirs.second.views)
        assert ours.second.distance == pytest.approx(theirs.second.distance, rel=0.01)


def test_a_second_calibration_keeps_the_attack_that_the_first_added(cli, model, site, tmp_path):
    output = tmp_path / "site.edgefas"
    for _ in range(2):  # the same command may be run again
        calibrate(site, output, model=model, add_attacks=["Painted"])
    assert cli("calibrate", site / "live", "-o", output).status == 0
    bundle = Bundle.load(output)
    for stage in bundle.stages:
        assert [g.name for g in stage.description.gaussians] == ["live", "replay", "painted"]
    assert bundle.description.thresholds_note.count("Calibrated on") == 3
    live, painted = (faces_of(output, site / label / "0")[0] for label in ("live", "painted"))
    assert (live.nearest, painted.nearest, painted.is_live) == ("live", "painted", False)

    assert (
        cli("calibrate", site / "live", "-o", output, "--model", model, "--overwrite").status == 0
    )
    assert len(Bundle.load(output).description.gaussians) == 2


def test_attack_footage_under_an_innocent_name_is_refused(cli, model, striped, tmp_path):
    (tmp_path / "week").mkdir()
    for name, label in (("monday.avi", "live"), ("tuesday.avi", "replay")):
        write_video(tmp_path / "week" / name, striped / label)
    command = "calibrate", tmp_path / "week", "-o", tmp_path / "out", "--model", model
    done = cli(*command, "--frames-per-video", 12)
    assert done.status == 2 and not (tmp_path / "out").exists()
    named = "".join(done.err.split())
    assert "tuesday.avi:12of12faces" in named and "monday" not in named
    assert cli(*command, "--frames-per-video", 12, "--confirm-live").status == 0


def test_a_target_is_followed_by_what_was_measured(model, striped, tmp_path):
    result = calibrate(striped, tmp_path / "out", model=model, apcer=0.03)
    assert "the target is that at most 3.0% of attacks pass" in result.notes[1]
    assert re.search(r"Measured on .*: 0 of 3\d\.$", result.notes[1])
    assert [outcome.shares["live"] > 0.8 for outcome in result.after] == [True, False]


@pytest.mark.parametrize(
    ("folder", "goals", "message"),
    [
        ("live/0", {}, "1 usable live faces"),
        ("live/0", {"add_attacks": ["replay"]}, "already knows"),
        ("live/0", {"add_attacks": ["latex"]}, "0 usable faces labelled 'latex'"),
        ("live", {"apcer": 0.01}, "0 usable attacks"),
        (".", {"reject_rate": 0.1, "quantile": 0.3}, "give one of"),
        (".", {"reject_rate": 1}, "reject_rate: .*less than 1"),
        (".", {"quantile": 0}, "quantile: .*greater than 0"),
        (".", {"min_confidence": 3}, "min_confidence: .*less than 0"),
        (".", {"apcer": float("nan")}, "apcer: .*finite"),
        (".", {"adapt": "perhaps"}, "adapt: .*boolean"),
        (".", {"add_attacks": "latex"}, "add_attacks: .*tuple"),
    ],
)
def test_bad_requests_leave_the_old_output_whole(site, tmp_path, folder, goals, message):
    shutil.copy(TOY, tmp_path / "out")
    with pytest.raises(InputError, match=message):
        calibrate(site / folder, tmp_path / "out", **goals)
    assert (tmp_path / "out").read_bytes() == TOY.read_bytes()


def test_the_input_bundle_is_never_the_output(site, tmp_path):
    (tmp_path / "link").symlink_to(STARTER)
    with pytest.raises(InputError, match="another output"):
        calibrate(site, tmp_path / "link")


def test_no_file_but_a_bundle_is_written_over(cli, site, tmp_path):
    (tmp_path / "clip.avi").write_bytes(b"video")
    for arguments in (
        ["-o", tmp_path / "clip.avi", "--overwrite"],
        ["-o", tmp_path],
        ["-o", tmp_path / "m", "--report", tmp_path / "clip.avi"],
    ):
        assert cli("calibrate", site, "--model", TOY, *arguments).status == 2
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"video"]


@pytest.mark.parametrize(
    ("name", "label"),
    [("monday", "live"), ("Spoofs", "spoof"), ("phone-replay", "replay"), ("latex", "latex")],
)
def test_loose_footage_is_live_unless_its_name_says_otherwise(tmp_path, name, label):
    (tmp_path / name).mkdir()
    (tmp_path / name / "1.jpg").touch()
    assert load_samples([tmp_path / name], loose="live", attacks=["Latex"])[0].label == label


def test_stills_with_no_subject_are_one_track(site, tmp_path):
    for path in list((site / "live").rglob("*.jpg"))[:6]:
        shutil.copy(path, tmp_path / f"{path.parent.name}.jpg")
    samples = load_samples([tmp_path], loose="any")
    assert set(number_tracks(extract_features(Bundle.load(TOY), samples))) == {0}
