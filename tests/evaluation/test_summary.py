"""The summary, through the command, on toy models to which a replay is a face behind stripes."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import edgefas
from edgefas.bundle import Bundle
from edgefas.data.sources import load_samples
from edgefas.evaluation.counting import Count
from edgefas.evaluation.judging import LEVELS, judge_samples
from edgefas.evaluation.summary import summarise
from edgefas.review.store import ReviewStore
from tests.review.test_reviews import add
from tests.toy_stages import TOY, with_limits
from tests.video import rig


@pytest.fixture
def picture(site):
    return cv2.imread(str(site / "live/0/1.jpg"))


@pytest.fixture
def with_rule(tmp_path):
    """Writes the toy with a live threshold, and no limit on the distance."""

    def write(live_logit):
        limits = {"live_logit": live_logit, "spoof_logit": -1e3, "min_face_logit": -1e3}
        bundle = with_limits(Bundle.load(TOY), max_distance=1e9, **limits)
        gaussians = [g.model_copy(update={"live": True}) for g in bundle.description.gaussians]
        bundle.changed(gaussians=gaussians).save(tmp_path / "rule.edgefas")
        return tmp_path / "rule.edgefas"

    return write


@pytest.fixture
def summary_of(cli):
    def run(*arguments):
        done = cli("evaluate", *arguments, "--json", "--backend=cpu")
        assert done.status == 0, done.err
        assert all({"source", "operating_point", "rates"} <= set(r) for r in done.records)
        (summary,) = (record["summary"] for record in done.records if "summary" in record)
        return summary

    return run


def topics(summary):
    return [advice["topic"] for advice in summary["advice"]]


def test_one_pass_gives_what_a_detector_at_each_level_gives(cascade, striped):
    second = with_limits(cascade.second, live_logit=3.6, lenient_margin=1, strict_margin=0.3)
    bundle = replace(cascade, second=second)
    samples = load_samples(striped)[::3]
    detectors = {level: edgefas.Detector(bundle, "cpu", strictness=level) for level in LEVELS}
    expected = {
        level: sum(judged.face.is_live for judged in judge_samples(detector, samples))
        for level, detector in detectors.items()
    }
    assert expected["lenient"] > expected["strict"]
    for level in ("balanced", "strict"):
        judged_samples = judge_samples(detectors[level], samples, all_levels=True)
        summary = summarise(detectors[level], judged_samples)
        assert {k: v.live.let_in + v.attacks.let_in for k, v in summary.levels.items()} == expected
        assert summary.live == summary.levels[level].live


def test_footage_counts_every_live_face_and_no_empty_frame(
    summary_of, with_rule, picture, tmp_path
):
    pair = np.hstack([picture, picture])
    frames = [pair] * 3 + [pair * 0]
    for name in ("door", "replay"):
        rig.write_video(tmp_path / f"{name}.mp4", frames)
    files = tmp_path / "door.mp4", tmp_path / "replay.mp4"
    summary = summary_of(*files, "--model", with_rule(-1e3), "--frames-per-video=4")
    assert (summary["live"]["let_in"], summary["live"]["faces"]) == (6, 6)
    assert (summary["attacks"]["let_in"], summary["empty_frames"]) == (3, 2)
    assert summary["cameras"]["door"]["attacks"]["share"] is None
    assert [file["path"] for file in summary["worst_files"]] == [str(files[1])]
    assert topics(summary)[0] == "attacks"


def test_uncertain_and_missing_faces_are_turned_away(cli, with_rule, picture, tmp_path):
    for name, image in (("a", picture), ("b", picture * 0)):
        cv2.imwrite(str(tmp_path / f"{name}.png"), image)
    (tmp_path / "m.csv").write_text("path,label\na.png,live\nb.png,live")
    lines = cli("evaluate", tmp_path / "m.csv", "--model", with_rule(1e3)).out.splitlines()
    assert lines[:2] == ["Live faces let in: 0.0% (0 of 2)", "Attacks let in:    not measured"]
    counted = [line.split()[:2] for line in lines]
    assert ["ambiguous", "1"] in counted and ["not_found", "1"] in counted
    assert any("edgefas calibrate" in line for line in lines)


@pytest.mark.parametrize(
    ("topic", "spoil", "options"),
    [
        ("light", lambda image: image // 5, {}),
        ("distance", lambda image: cv2.resize(image, None, fx=0.35, fy=0.35), {}),
        ("rotation", np.rot90, {}),
        ("bit rate", lambda image: image, {"b": "40k", "g": "60"}),
    ],
)
def test_advice_names_the_fault(summary_of, with_rule, picture, tmp_path, topic, spoil, options):
    frames = [np.ascontiguousarray(spoil(picture))] * 30
    clip = rig.write_video(tmp_path / "door.mp4", frames, **options)
    summary = summary_of(clip, "--model", with_rule(1e3), "--frames-per-video=3")
    assert topic in topics(summary)
    assert ("rotation" in topics(summary)) == (topic == "rotation")
    if topic == "rotation":
        assert "rotate: 90" in summary["advice"][0]["text"]


def test_advice_names_night_mode(summary_of, picture, tmp_path):
    cv2.imwrite(str(tmp_path / "door.png"), picture[..., 1])
    summary = summary_of(tmp_path / "door.png", "--model", TOY)
    assert summary["live"]["outcomes"] == {"monochrome": 1} and topics(summary)[0] == "colour"


def test_a_camera_that_lets_everyone_in_needs_no_change(summary_of, with_rule, site):
    summary = summary_of(site / "live", "--model", with_rule(-1e3))
    assert summary["live"]["share"] == 1 and topics(summary) == ["data"]


def test_footage_with_no_face_still_gets_a_report(cli, picture, tmp_path):
    clip = rig.write_video(tmp_path / "door.mp4", [picture * 0] * 2)
    done = cli(
        "evaluate", clip, "--model", TOY, "--frames-per-video=2", "--report", tmp_path / "r.html"
    )
    assert done.status == 0 and "not measured" in done.out.splitlines()[0]
    assert "No face was found in 2 of 2 frames" in (tmp_path / "r.html").read_text()


def test_footage_and_reviews_go_with_a_manifest(summary_of, site, tmp_path):
    first, second, third = (site / f"live/{n}/1.jpg" for n in range(3))
    (tmp_path / "m.csv").write_text(f"path,label,split\n{first},live,test\n{second},live,train")
    assert summary_of(tmp_path / "m.csv", third, "--model", TOY)["live"]["faces"] == 2

    store = ReviewStore.create(tmp_path / "reviews")
    store.label(entry := add(store, first.read_bytes(), box=(115, 82, 90, 112)), "live")
    summary = summary_of(tmp_path / "reviews", "--model", TOY, "--min-face-size=150")
    assert summary["worst_files"][0]["path"].endswith(f"#{entry}")


def test_a_rare_error_is_not_rounded_away():
    assert str(Count(5000, 1, {}, 1 / 5000)) == "0.1% (1 of 5,000)"
    assert str(Count(5000, 4999, {}, 4999 / 5000)) == "99.9% (4,999 of 5,000)"
