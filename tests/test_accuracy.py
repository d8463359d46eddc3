"""The shipped models on real data, with default settings."""

import cv2
import numpy as np
import pytest

from benchmarks.accuracy import share
from benchmarks.conditions import CONDITIONS, RECAPTURED, judged
from edgefas.data.media import read_sample
from edgefas.data.sources import load_samples
from edgefas.evaluation.judging import judge_samples
from edgefas.settings import at_strictness


@pytest.fixture(scope="module")
def samples(shared):
    return load_samples([shared / "data" / name / "manifest.csv" for name in ("pad", "cameras")])


@pytest.fixture(scope="module")
def frames(samples):
    return [sample for sample in samples if not sample.is_crop]


def validation(frames, live):
    return [s for s in frames if s.split == "val" and (s.label == "live") == live]


def test_the_test_cameras(detector, frames):
    results = judge_samples(detector, [sample for sample in frames if sample.split == "test"])
    live = [result for result in results if result.sample.label == "live"]
    attacks = [result.face for result in results if result.sample.label != "live"]
    assert len(results) == 965
    # The model card's figures. Another processor may round a frame or two the other way.
    assert share(attacks) <= 4 / 421
    assert share([result.face for result in live]) >= 510 / 544
    assert share([result.face for result in live], "spoof") <= 3 / 544
    shares = {
        camera: share([r.face for r in live if r.sample.source == camera])
        for camera in {result.sample.source for result in live}
    }
    # The card names that camera as a known weakness.
    assert {camera for camera, passed in shares.items() if passed < 0.8} <= {"cam_17"}


def test_masks_of_a_kind_that_training_never_saw(detector, samples):
    latex = [sample for sample in samples if (sample.split, sample.source) == ("test", "axon")]
    assert len(latex) == 70
    # These are the model card's figures. The aim for the first is 3%, which the starter misses.
    assert share([result.face for result in judge_samples(detector, latex)]) <= 3 / 70
    strict = at_strictness(detector, "strict")
    assert share([result.face for result in judge_samples(strict, latex)]) == 0


@pytest.mark.parametrize("name", CONDITIONS)
def test_ordinary_variety_neither_shuts_people_out_nor_lets_attacks_in(detector, frames, name):
    live, attacks = (
        judged(detector, validation(frames, is_live)[::6], CONDITIONS[name])
        for is_live in (True, False)
    )
    # Strong blur and noise are for a quality gate to stop.
    assert share(live) >= 0.75 or name in ("blurred", "noisy")
    assert share(live, "spoof") == 0
    assert share(attacks) <= 2 / 39


def test_recaptures_with_no_edge_pass_no_more_often_than_with_the_first_release(detector, frames):
    assert share(judged(detector, validation(frames, True), RECAPTURED, True)) <= 46 / 321


SPOILS = {
    "blur": lambda image: cv2.GaussianBlur(image, (0, 0), 3),
    "noise": lambda image: (image + np.random.default_rng(0).normal(0, 20, image.shape)).clip(
        0, 255
    ),
    "dark": lambda image: image // 10,
    "bright": lambda image: cv2.convertScaleAbs(image, alpha=4),
}


@pytest.mark.parametrize("live", [True, False], ids=["person", "attack"])
@pytest.mark.parametrize("name", SPOILS)
def test_a_poor_capture_neither_accuses_a_person_nor_helps_an_attack(detector, frames, name, live):
    spoil = SPOILS[name]
    for sample in validation(frames, live)[::4]:
        image = read_sample(sample)
        before, after = (
            detector.predict(i, [sample.box])[0].verdict for i in (image, spoil(image))
        )
        wrong = "spoof" if sample.label == "live" else "live"
        assert after != wrong or before == wrong, sample.path


def test_a_live_face_and_a_spoof_in_one_frame(detector, frames):
    live, prints = (
        [read_sample(s) for s in validation(frames, is_live) if s.source == "nuaa"][::4]
        for is_live in (True, False)
    )
    pairs = [detector.predict(np.hstack(pair))[:2] for pair in zip(live, prints, strict=True)]
    left, right = zip(*(sorted(pair, key=lambda face: face.box[0]) for pair in pairs), strict=True)
    assert (share(left), share(right)) == (1, 0)
    assert share(right, "spoof") >= 0.5


@pytest.mark.parametrize("margin", [0, 0.15, 0.3])
def test_an_attack_cut_to_inside_its_edge_is_not_live(detector, frames, margin):
    for sample in validation(frames, False):
        x, y, w, h = sample.box
        left, top = max(int(x - margin * w), 0), max(int(y - margin * h), 0)
        part = read_sample(sample)[top : int(y + h + margin * h), left : int(x + w + margin * w)]
        assert not detector.predict(part, [(x - left, y - top, w, h)])[0].is_live, sample.path
