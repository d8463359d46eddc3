"""A refit gives the same scores wherever a bundle runs."""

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
from edgefas.pipeline.refit import FADE, Exemplars, Refit, directions


def with_refit(stage, seed):
    """Two live exemplars and an attack's, so wide that most faces lie where their lifts fade."""
    rng, cases = np.random.default_rng(seed), []
    for views in range(1, len(stage.gaussians) + 1):
        centres = directions(rng.normal(0, 1, (3, views, stage.description.features)))
        lifts = np.array([[3, 1, 0.2], [4, 2, 0.4], [-1, 0, 0]]) * views
        cases.append(Exemplars.of(centres, np.full((3, views), 1.12), lifts))
    refit = Refit(tuple(cases), stage.description.live_gaussians)
    return replace(stage.changed(is_refitted=True), refit=refit)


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
    both = ((item, item.second) for item in scores)
    return np.array([[(s.logit, s.face_logit, np.log(s.distance)) for s in pair] for pair in both])


def test_a_detector_lifts_the_scores_as_a_table_does(two_stage_bundle, refitted, samples):
    before, after = scored(two_stage_bundle, samples), scored(refitted, samples)
    table = extract_features(refitted, samples)
    np.testing.assert_allclose(logits(after), logits(table.scores(refitted)), atol=0.02)
    assert ((logits(after) - logits(before)) * (1, 1, -1)).min() > 0.05


@pytest.mark.parametrize(
    ("face", "context", "share"),
    [(0, 0, 1), (0.3, 0.1, 1), (0, 0.5 * (1 - FADE / 2), 0.5), (0, 0.51, 0), (0.51, 0, 0)],
)
def test_a_lift_fades_to_nothing_with_the_farther_view(face, context, share):
    exemplars = Exemplars.of(np.array([[[1, 0], [1, 0]]]), np.full((1, 2), 0.5), np.ones((1, 3)))
    angles = np.arccos([[1 - face, 1 - context]])
    features = 7 * np.stack([np.cos(angles), np.sin(angles)], 2)
    np.testing.assert_allclose(exemplars.lift(features), [[share] * 3], atol=1e-5)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_broken_features_get_no_valid_lift(refitted, value):
    features = np.full((1, 2, refitted.description.features), value, np.float32)
    assert np.isnan(refitted.refit.lifts(features, [2])).all()


def test_the_gpu_passes_its_self_check_and_agrees(emulate, refitted, samples):
    emulate()
    ours, theirs = (scored(refitted, samples[:1], b, precision="fp32") for b in ("tensorrt", "cpu"))
    np.testing.assert_allclose(logits(ours), logits(theirs), atol=0.05)


@pytest.mark.parametrize("views", [1, 2])
@pytest.mark.parametrize("stage", [0, 1])
def test_the_exported_graph_holds_it(refitted, samples, stage, views):
    pixels = np.stack([item.pixels for item in first_cuts(refitted, samples)], 1)
    session = onnxruntime.InferenceSession(standalone(refitted.stages[stage], "int8", views))
    inputs = dict(zip(INPUTS[:views], pixels, strict=False))
    *found, confidence = session.run(["logit", "face_logit", "confidence"], inputs)
    found.append(np.log(-confidence))
    scores = extract_features(refitted, samples).scores(refitted, as_crops=views == 1)
    np.testing.assert_allclose(np.transpose(found), logits(scores)[:, stage], atol=0.02)


def test_remembered_faces_get_it_too(two_stage_bundle, refitted):
    lifts = refitted.refit.cases[0].lift(refitted.known_attacks[0][..., :-1])[:, 0]
    old, new = ([s.logit for s in known_scores(b, 1)] for b in (two_stage_bundle, refitted))
    np.testing.assert_allclose(np.subtract(new, old), lifts, 1e-4)
    assert lifts.any()


@pytest.mark.parametrize(("column", "value"), [(0, np.nan), (-4, 0), (-1, -1e9)])
def test_a_damaged_refit_is_refused(two_stage_bundle, tmp_path, column, value):
    damaged = with_refit(two_stage_bundle, 1)
    damaged.refit.cases[0].rows[0, column] = value
    damaged.save(tmp_path / "damaged")
    with pytest.raises(ModelError, match="the refit holds"):
        Bundle.load(tmp_path / "damaged")
