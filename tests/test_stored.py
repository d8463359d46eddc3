"""What each release wrote still opens whole. The files in stored/ never change."""

import shutil
from pathlib import Path

import pytest

import edgefas
from edgefas.data.media import read_sample
from edgefas.data.sources import load_samples
from edgefas.graphs.golden_inputs import golden_inputs
from edgefas.review.store import Entry, ReviewStore
from edgefas.scanning.journal import Journal


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "stored")


@pytest.mark.parametrize(("precision", "distance"), [("int8", 326), ("fp32", 324)])
def test_bundle_1(stored, precision, distance):
    """A toy model, trained on the public-domain portrait."""
    detector = edgefas.Detector(stored / "bundle-1.edgefas", "cpu", precision=precision)
    (scores,) = detector.scores(golden_inputs(256)[0], [(88, 88, 80, 80)])
    assert (scores.logit, scores.distance) == pytest.approx((3.83, distance), rel=0.03)
    assert [round(t.max_distance) for t in detector.policy.thresholds] == [145, 215]
    assert list(map(len, detector.bundle.known_attacks)) == [9, 9]


def test_bundle_2(stored):
    """The same toy, as both stages."""
    detector = edgefas.Detector(stored / "bundle-2.edgefas", "cpu")
    (scores,) = detector.scores(golden_inputs(256)[0], [(88, 88, 80, 80)])
    assert (scores.second.logit, scores.second.distance) == pytest.approx((3.83, 326), rel=0.03)
    limits = detector.policy.second.thresholds[1]
    assert (round(limits.max_distance), limits.first_stage_share) == (215, 0.25)
    assert [len(attacks) for attacks in detector.bundle.second.known_attacks] == [9, 9]


def test_bundle_2_calibrated(stored):
    """The same toy, with three made-up exemplars for each number of views."""
    detector = edgefas.Detector(stored / "bundle-2-calibrated.edgefas", "cpu")
    (scores,) = detector.scores(golden_inputs(256)[0], [(88, 88, 80, 80)])
    found = scores.logit, scores.face_logit, scores.distance
    assert found == pytest.approx((5.46, 4.33, 278), rel=0.03)


def test_review_store_1(stored):
    store = ReviewStore.create(stored / "reviews-1")
    assert store.entries(False, 9) + store.entries(True, 9) == [
        Entry(1798848000, "door", number, "unfamiliar", "print", 0.25, number, label, [number])
        for number, label in ((1, None), (2, "wax"))
    ]
    assert store.summary().days == 90
    (sample,) = load_samples(stored / "reviews-1")
    assert (sample.label, sample.box) == ("wax", (8, 8, 48, 48))
    assert abs(read_sample(sample) - golden_inputs(64)[0].astype(int)).mean() < 4


def test_scan_journal_1(stored):
    ((path, row),) = Journal(stored / "scan-1.jsonl", "").rows()
    assert (path, row.verdict, row.live_frames, row.h) == (Path("/a.mp4"), "live", 50, 4)
