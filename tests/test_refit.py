"""A refit gives the same logits wherever a bundle runs."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from edgefas import Detector, ModelError
from edgefas.bundle import Bundle
from edgefas.data.sources import load_samples
from edgefas.exporting.standalone import INPUTS, standalone
from edgefas.fitting.known_attacks import known_scores
from edgefas.fitting.stages import extract_features, first_cuts
from edgefas.pipeline.refit import Refit


def with_refit(stage, seed):
    shape = len(stage.gaussians), stage.description.features + 1
    numbers = np.random.default_rng(seed).normal(0, 0.5, shape).astype(np.float32)
    return replace(stage.changed(is_refitted=True), refit=Refit(numbers))


@pytest.fixture(scope="module")
def refitted(two_stage_bundle, tmp_path_factory):
    path = tmp_path_factory.mktemp("refit") / "refitted.edgefas"
    first, second = map(with_refit, two_stage_bundle.stages, (1, 2))
    replace(first, second=second).save(path)
    return Bundle.load(path)


@pytest.fixture(scope="module")
def samples(site):
    return load_samples(site)[:3]


def scored(bundle, samples, backend="cpu", **settings):
    detector = Detector(bundle, backend, **settings)
    return [detector.confirm(s.path, detector.scores(s.path))[0] for s in samples]


def logits(scores):
    return np.array([[(s.logit, s.face_logit) for s in (item, item.second)] for item in scores])


def test_a_detector_applies_it_to_the_live_logits_alone(two_stage_bundle, refitted, samples):
    before, after = scored(two_stage_bundle, samples), scored(refitted, samples)
    table = extract_features(refitted, samples)
    np.testing.assert_allclose(logits(after), logits(table.scores(refitted)), atol=0.02)
    changes = np.abs(logits(after) - logits(before))
    assert changes[:, :, 0].min() > 0.1
    assert not changes[:, 1, 1].any(), "The mask head has moved."
    for old, new in zip(before, after, strict=True):
        assert (new.nearest, new.distance) == (old.nearest, pytest.approx(old.distance))


def test_the_gpu_passes_its_self_check_and_agrees(emulate, refitted, samples):
    emulate()
    ours, theirs = (scored(refitted, samples[:1], b, precision="fp32") for b in ("tensorrt", "cpu"))
    np.testing.assert_allclose(logits(ours), logits(theirs), atol=0.05)


@pytest.mark.parametrize("views", [1, 2])
@pytest.mark.parametrize("stage", [0, 1])
def test_the_exported_graph_holds_it(refitted, samples, stage, views):
    pixels = np.stack([item.pixels for item in first_cuts(refitted, samples)], 1)
    session = onnxruntime.InferenceSession(standalone(refitted.stages[stage], "int8", views))
    found = session.run(["logit", "face_logit"], dict(zip(INPUTS[:views], pixels, strict=False)))
    scores = extract_features(refitted, samples).scores(refitted, as_crops=views == 1)
    np.testing.assert_allclose(np.transpose(found), logits(scores)[:, stage], atol=0.02)


def test_remembered_faces_get_it_too(two_stage_bundle, refitted):
    features, numbers = refitted.known_attacks[0][:, 0, :-1], refitted.refit.numbers[0]
    old, new = ([s.logit for s in known_scores(b, 1)] for b in (two_stage_bundle, refitted))
    np.testing.assert_allclose(np.subtract(new, old), features @ numbers[:-1] + numbers[-1], 1e-4)


def test_a_refit_that_is_not_finite_is_refused(refitted, tmp_path):
    replace(refitted, refit=Refit(refitted.refit.numbers * np.nan)).save(tmp_path / "damaged")
    with pytest.raises(ModelError, match="NaN"):
        Bundle.load(tmp_path / "damaged")
