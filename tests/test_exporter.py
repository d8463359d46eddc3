import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from edgefas import Detector, InputError, ModelError, exporter
from edgefas.backends.tensorrt.engines import build_plan
from edgefas.bundle import Bundle
from edgefas.exporting import building
from edgefas.exporting.standalone import INPUTS, standalone
from edgefas.fitting.gaussians import fit_gaussians
from edgefas.fitting.lineage import with_account
from edgefas.graphs.golden_inputs import golden_error, golden_inputs, golden_outputs
from edgefas.graphs.networks import BACKBONE_OUTPUTS
from edgefas.pipeline.boxes import faces_from_boxes
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.scores import Correction
from edgefas.pipeline.views import Views
from edgefas.training.checkpoint import checkpoint_of
from edgefas.training.export import trace
from tests.graphs.test_transformer import Tiny
from tests.toy_stages import TOY, with_limits
from tests.training.test_trainer import toy

BOXES = [(180, 62, 90, 112), (170, 60, 100, 120), (300, 300, 99, 99)]
VARIANTS = ["int8", "int8-tensorrt", "fp16", "fp32"]


@pytest.fixture(scope="module")
def mixed(two_stage_bundle, portrait):
    """A convolutional stage, and then a transformer on larger views with a head of four columns."""
    network, views = Tiny(48, init_values=0.7), two_stage_bundle.description.views
    views = Views(**views.model_dump() | {"size": 48})
    boxes = np.random.default_rng(0).uniform((100, 20, 70, 70), (260, 120, 130, 130), (200, 4))
    pixels, _ = views.cut(as_frame(portrait), faces_from_boxes(boxes))
    features = [network.on_pixels(view)[0] for view in pixels]
    none = Correction.none(2)
    second = replace(
        two_stage_bundle.second.changed(
            views=views,
            features=16,
            precision="fp32",
            corrections={"fp32": none},
            known_attacks=(0, 0),
        ),
        network=trace(network, 48, BACKBONE_OUTPUTS).SerializeToString(),
        gaussians=tuple(fit_gaussians(f, np.arange(200) // 190, 2) for f in features),
        golden_outputs=golden_outputs(*network.on_pixels(golden_inputs(48))),
        known_attacks=(np.empty((0, 1, 19)), np.empty((0, 2, 19))),
    )
    # Random weights separate nothing, so no threshold may lie among their scores.
    limits = {"live_logit": 9, "spoof_logit": -9, "max_distance": 1e9}
    return replace(two_stage_bundle, second=with_limits(second, **limits))


@pytest.fixture(scope="module")
def exported(mixed, site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    mixed.save(folder / "float.edgefas")
    result = exporter.export(site / "live", folder / "int8.edgefas", model=folder / "float.edgefas")
    return result, folder / "int8.edgefas"


def test_a_bundle_is_quantised_again_on_the_users_pictures(cli, site, tmp_path, portrait):
    for _ in range(2):  # an export may replace its own earlier result
        done = cli("export", site / "live", "--model", TOY, "-o", tmp_path / "out", "--json")
        assert [record["variant"] for record in done.records] == VARIANTS, done.err
    detectors = [Detector(path, "cpu") for path in (tmp_path / "out", TOY)]
    assert detectors[0].bundle.network != detectors[1].bundle.network
    new, old = (detector.predict(portrait)[0] for detector in detectors)
    assert (new.verdict, new.confidence) == (old.verdict, pytest.approx(old.confidence, rel=0.15))


def test_each_stage_passes_the_gate_in_the_variants_that_it_has(mixed, exported, portrait):
    result, path = exported
    second_variants = ["int8", "fp16", "fp32"]
    assert [(parity.stage, parity.variant) for parity in result.parity] == [
        *((0, variant) for variant in VARIANTS),
        *((1, variant) for variant in second_variants),
    ]
    detector = Detector(path, "cpu")
    assert detector.runner.variants == ("int8", "int8")
    assert list(detector.bundle.second.description.corrections) == second_variants
    new, old = (d.scores(portrait)[0].second for d in (detector, Detector(mixed, "cpu")))
    assert (new.logit, new.face_logit) == pytest.approx((old.logit, old.face_logit), abs=0.03)
    assert new.distance == pytest.approx(old.distance, rel=0.15)


def test_a_transformer_is_not_quantised_twice(exported, site, tmp_path):
    once, path = exported
    twice = exporter.export(site / "live", tmp_path / "out", model=path)
    assert twice.bundle.network != once.bundle.network
    assert twice.bundle.second.network == once.bundle.second.network


def test_each_stage_comes_from_its_own_checkpoint(cli, site, tmp_path):
    model, other = tmp_path / "model.edgefas", tmp_path / "other.edgefas"
    for path, size in ((model, 32), (other, 40)):
        settings = toy({"precision": "fp32", "views.size": size, "schedule.steps": 30})
        done = cli("train", site, "-o", path, *settings)
        assert done.status == 0, done.err
    trained = replace(Bundle.load(model), second=Bundle.load(other))
    trained.save(model)
    checkpoint_of(other).rename(checkpoint_of(model, 1))
    for named in (0, 1):
        result = exporter.export(
            site / "live", tmp_path / "out", model=checkpoint_of(model, named), precision="fp32"
        )
        for ours, theirs in zip(result.bundle.stages, trained.stages, strict=True):
            np.testing.assert_allclose(ours.golden_outputs, theirs.golden_outputs, atol=1e-4)


def test_an_export_keeps_a_calibrated_bundle(site, tmp_path):
    with_account(Bundle.load(TOY), 99, []).save(tmp_path / "out")
    with pytest.raises(InputError, match="is calibrated"):
        exporter.export(site, tmp_path / "out", model=TOY)


@pytest.mark.parametrize(
    ("spoilt", "name"), [(0, "int8 variant"), (1, "int8 variant of the second stage")]
)
def test_bad_int8_scales_are_refused(two_stage_bundle, site, tmp_path, monkeypatch, spoilt, name):
    networks = [onnx.load_model_from_string(stage.network) for stage in two_stage_bundle.stages]
    graph = networks[spoilt].graph
    scales = {node.input[1] for node in graph.node if node.op_type == "QuantizeLinear"}
    for tensor in (t for t in graph.initializer if t.name in scales):
        coarse = onnx.numpy_helper.to_array(tensor) * np.float32(40)
        tensor.CopyFrom(onnx.numpy_helper.from_array(coarse, tensor.name))
    monkeypatch.setattr(building, "quantise", lambda model, batches: networks.pop(0))
    two_stage_bundle.save(tmp_path / "model")
    with pytest.raises(ModelError, match=f"Refused: the {name} has drifted"):
        exporter.export(site / "live", tmp_path / "out", model=tmp_path / "model")
    assert not (tmp_path / "out").exists()


def test_too_few_faces(site, tmp_path):
    with pytest.raises(InputError, match="1 faces, and an export needs 40"):
        exporter.export(site / "live" / "0", tmp_path / "out", model=TOY)


@pytest.mark.parametrize("variant", ["int8", "fp32"])
@pytest.mark.parametrize("index", [0, 1])
def test_plain_onnx_gives_the_detectors_scores(exported, portrait, index, variant):
    stage = replace(exported[0].bundle.stages[index], second=None)
    detector, described = Detector(stage, "cpu", precision=variant), stage.description
    crop = portrait[62:174, 180:270]
    for views, frame, boxes in ((2, portrait, BOXES), (1, crop, [(0, 0, 90, 112)])):
        session = onnxruntime.InferenceSession(standalone(stage, variant, views))
        pixels, _ = described.views.cut(as_frame(frame), faces_from_boxes(boxes))
        names = ["live_probability", "confidence", "uncertainty", "logit", "face_logit", "nearest"]
        *outputs, nearest = session.run(names, dict(zip(INPUTS[:views], pixels, strict=False)))
        faces, scores = detector.predict(frame, boxes), detector.scores(frame, boxes)
        for name, values, rows in zip(names, outputs, [faces] * 3 + [scores] * 2, strict=False):
            assert values == pytest.approx([getattr(row, name) for row in rows], rel=1e-3, abs=1e-5)
        assert [described.gaussians[k].name for k in nearest] == [face.nearest for face in faces]
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["edgefas"])
    assert metadata["views"]["size"] == (32, 48)[index]


def test_every_plain_graph_is_valid_and_tensorrt_builds_its_own(cli, exported, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    done = cli("export", "--model", exported[1], "--onnx", tmp_path, "--json")
    paths = [Path(record["onnx"]) for record in done.records]
    assert [path.name.startswith("second.") for path in paths] == [False] * 10 + [True] * 8
    for path in paths:
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        if "context" not in path.name and not path.name.endswith(("int8.onnx", "arm.onnx")):
            size = 48 if path.name.startswith("second.") else 32
            assert len(build_plan(model.SerializeToString(), [(3, size, size, 3)], 86)) > 1e4


def test_engines_ahead_of_time(gpu, cli):
    assert cli("export", "--model", TOY, "--engines", "--json").records[0]["engines"] in (
        "int8",
        "fp16",
    )
    assert "Building" not in cli("export", "--model", TOY, "--engines").err


def test_the_golden_inputs_never_change():
    assert [int(golden_inputs(size).sum()) for size in (32, 128)] == [1295293, 20812456]


def test_the_self_check_catches_engines_that_are_plainly_wrong():
    bundle = Bundle.load()
    reference = bundle.golden_outputs
    loosest = max(c.golden_tolerance for c in bundle.description.corrections.values())
    other_logits = reference + np.eye(reference.shape[1])[-1] * 3
    for wrong in (
        reference * 0 + reference.mean(0),
        reference * 0.5,
        reference[::-1],
        other_logits,
        reference * np.nan,
    ):
        assert not golden_error(wrong, reference) <= loosest
