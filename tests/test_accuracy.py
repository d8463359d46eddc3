"""The shipped models on real data, with default settings."""

import cv2
import numpy as np
import pytest

from edgefas.data.manifest import read_manifest
from edgefas.data.media import read_sample
from edgefas.evaluation.judging import judge_samples


@pytest.fixture(scope="module")
def frames(shared):
    return [s for s in read_manifest(shared / "data/pad/manifest.csv") if not s.is_crop]


def test_the_test_frames(detector, frames):
    judged_samples = judge_samples(
        detector, [sample for sample in frames if sample.split == "test"]
    )
    live = np.array([judged.sample.label == "live" for judged in judged_samples])
    called_live = np.array(
        [judged.face is not None and judged.face.is_live for judged in judged_samples]
    )
    assert len(judged_samples) == 640
    assert np.mean([judged.face is not None for judged in judged_samples]) >= 0.99
    assert called_live[~live].mean() <= 0.09
    assert called_live[live].mean() >= 0.75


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
    for sample in [s for s in frames if s.split == "val" and (s.label == "live") == live][::4]:
        image = read_sample(sample)
        before, after = (
            detector.predict(i, [sample.box])[0].verdict for i in (image, spoil(image))
        )
        wrong = "spoof" if sample.label == "live" else "live"
        assert after != wrong or before == wrong, sample.path


def test_a_live_face_and_a_spoof_in_one_frame(detector, frames):
    nuaa = {s.label: read_sample(s) for s in frames if (s.source, s.split) == ("nuaa", "val")}
    faces = detector.predict(np.hstack([nuaa["live"], nuaa["print"]]))[:2]
    assert {face.box[0] < 640: face.verdict for face in faces} == {True: "live", False: "spoof"}


@pytest.mark.parametrize("margin", [0, 0.15, 0.3])
def test_an_attack_cut_to_inside_its_edge_is_not_live(detector, frames, margin):
    for sample in [s for s in frames if s.split == "val" and s.label != "live"]:
        x, y, w, h = sample.box
        left, top = max(int(x - margin * w), 0), max(int(y - margin * h), 0)
        part = read_sample(sample)[top : int(y + h + margin * h), left : int(x + w + margin * w)]
        assert not detector.predict(part, [(x - left, y - top, w, h)])[0].is_live, sample.path
