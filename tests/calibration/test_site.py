import shutil

import cv2
import numpy as np
import pytest

from edgefas import Detector, InputError, ModelError
from edgefas.bundle import STARTER, Bundle
from edgefas.calibration.fitting import Goals, fit_site
from edgefas.calibration.known_attacks import known_evidence, passing_logits
from edgefas.calibration.site import calibrate, measure
from edgefas.calibration.tracks import number_tracks
from edgefas.data.sources import load_samples


def unfamiliar_share(path, folder):
    faces = [p[0] for p in Detector(path, "cpu").predict_batch(sorted(folder.rglob("*.jpg")))]
    return np.mean([face.reason == "unfamiliar" for face in faces])


def test_live_footage_alone_sets_the_reject_rate_with_a_bound(cli, site, tmp_path):
    before, output, report = STARTER.read_bytes(), tmp_path / "site.edgefas", tmp_path / "r.html"
    done = cli("calibrate", site, "-o", output, "--reject-rate", 0.3, "--report", report, "--json")
    (record,) = done.records
    assert (
        "at most 30.0% of live faces are unfamiliar (90% certain, 36 tracks)" in record["notes"][1]
    )
    assert [row["faces"] for row in record["held_back"] if row["label"] == "live"] == [12, 12]
    assert 0.05 < unfamiliar_share(output, site / "live") <= 0.3
    assert record["shift"] > 0 and report.read_text().count("<img") == 2
    assert STARTER.read_bytes() == before


def test_one_video_is_one_track_and_too_little_data(site, tmp_path):
    writer = cv2.VideoWriter(
        str(tmp_path / "door.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 9, (320, 320)
    )
    for path in sorted((site / "live").rglob("*.jpg")):
        writer.write(cv2.imread(str(path)))
    writer.release()
    result = calibrate(
        tmp_path / "door.avi", tmp_path / "out", frames_per_video=40, reject_rate=0.2
    )
    assert (
        "too little data for a bound: 1 independent tracks, where 11 are needed" in result.notes[0]
    )


def test_the_quantile_and_the_constant(site, tmp_path):
    calibrate(site / "live", tmp_path / "out", quantile=0.5)
    assert unfamiliar_share(tmp_path / "out", site / "live") == pytest.approx(0.5, abs=0.12)
    constant = calibrate(site, tmp_path / "out", min_confidence=-300).bundle
    assert [limit.max_distance for limit in constant.description.thresholds] == [300, 300]


def test_adapting_brings_the_site_nearer(site, tmp_path):
    result = calibrate(site, tmp_path / "out", adapt=True)
    before, after = (
        np.median([f.confidence for f in side[0].judged]) for side in (result.before, result.after)
    )
    assert before < after < 0


def test_a_new_attack_and_an_apcer(site, tmp_path):
    result = calibrate(site, tmp_path / "out", add_attacks=["Painted"], apcer=0.1)
    detector = Detector(tmp_path / "out", "cpu")
    live, painted = (
        detector.predict(next((site / k / "0").iterdir()))[0] for k in ("live", "painted")
    )
    assert (live.nearest, painted.nearest, result.after[1].shares["live"]) == ("live", "painted", 0)
    assert live.live_probability > 0.5 > painted.live_probability
    for views in (1, 2):
        assert len(passing_logits(result.bundle, views)) <= len(
            passing_logits(Bundle.load(), views)
        )


def test_a_result_that_lets_more_known_attacks_in_is_refused(site):
    starter = Bundle.load()
    # A model that keeps its known attacks out by distance alone.
    nearest = min(item.distance for item in known_evidence(starter, 1))
    strict = starter.description.thresholds[0].model_copy(
        update={
            "max_distance": nearest / 2,
            "live_logit": -9,
            "spoof_logit": -9,
            "min_face_logit": -9,
        }
    )
    bundle = starter.changed(thresholds=[strict, starter.description.thresholds[1]])
    measured = measure(bundle, load_samples([site / "live" / "0"], loose="live"))
    with pytest.raises(
        ModelError, match=r"Refused: \d+ of the model's known attacks .* where 0 are"
    ):
        fit_site(bundle, measured, number_tracks(measured), Goals(min_confidence=-1e6))


@pytest.mark.parametrize(
    ("folder", "goals", "message"),
    [
        ("live/0", {}, "1 usable live faces"),
        (".", {"add_attacks": ["print"]}, "already knows"),
        (".", {"add_attacks": ["latex"]}, "0 usable faces labelled 'latex'"),
        (".", {"reject_rate": 0.1, "quantile": 0.3}, "give one of"),
        (".", {"rejectrate": 0.1}, "rejectrate"),
    ],
)
def test_bad_requests_leave_the_old_output_whole(site, tmp_path, folder, goals, message):
    shutil.copy(STARTER, tmp_path / "out")
    with pytest.raises(InputError, match=message):
        calibrate(site / folder, tmp_path / "out", **goals)
    assert (tmp_path / "out").read_bytes() == STARTER.read_bytes()


def test_one_class_where_two_are_needed(site, tmp_path):
    (tmp_path / "live").symlink_to(site / "live")
    rows = [f"live/{p.parent.name}/{p.name},live" for p in (site / "live").rglob("*.jpg")]
    (tmp_path / "m.csv").write_text("\n".join(["path,label", *rows]))
    with pytest.raises(InputError, match="0 usable attacks"):
        calibrate(tmp_path / "m.csv", tmp_path / "out", apcer=0.01)


def test_the_input_bundle_is_never_the_output(site, tmp_path):
    (tmp_path / "link").symlink_to(STARTER)
    with pytest.raises(InputError, match="another output"):
        calibrate(site, tmp_path / "link")


def test_no_file_but_a_bundle_is_written_over(cli, site, tmp_path):
    (tmp_path / "clip.avi").write_bytes(b"video")
    for arguments in (
        ["-o", tmp_path / "clip.avi"],
        ["-o", tmp_path],
        ["-o", tmp_path / "m", "--report", tmp_path / "clip.avi"],
    ):
        assert cli("calibrate", site, *arguments).status == 2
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
    assert set(number_tracks(measure(Bundle.load(), load_samples([tmp_path], loose="any")))) == {0}
