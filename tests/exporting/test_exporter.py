import json

import numpy as np
import onnx
import onnxruntime
import pytest

from edgefas import Detector, InputError, ModelError
from edgefas.backends.tensorrt.engines import build_plan
from edgefas.boxes import faces_from_boxes
from edgefas.bundle import Bundle
from edgefas.calibration.parity import Parity
from edgefas.exporting import exporter
from edgefas.frames import as_frame
from edgefas.graphs.standalone import INPUTS, standalone
from edgefas.probes import probe_error, probe_views

BOXES = [(180, 62, 90, 112), (170, 60, 100, 120), (300, 300, 99, 99)]


def test_a_bundle_is_quantised_again_on_the_users_pictures(cli, site, tmp_path, detector, portrait):
    done = cli("export", site, "-o", tmp_path / "site.edgefas", "--json")
    assert [record["form"] for record in done.records] == [
        "int8",
        "int8-tensorrt",
        "fp16",
        "fp32",
    ], done.err
    exported = Detector(tmp_path / "site.edgefas", "cpu")
    assert exported.bundle.network != detector.bundle.network
    new, old = exported.predict(portrait)[0], detector.predict(portrait)[0]
    assert (new.verdict, new.confidence) == (old.verdict, pytest.approx(old.confidence, rel=0.15))


def test_bad_int8_scales_are_refused(site, tmp_path, monkeypatch):
    def badly(model, batches):
        model = onnx.load_model_from_string(Bundle.load().network)
        scales = {node.input[1] for node in model.graph.node if node.op_type == "QuantizeLinear"}
        for tensor in (t for t in model.graph.initializer if t.name in scales):
            coarse = onnx.numpy_helper.to_array(tensor) * np.float32(20)
            tensor.CopyFrom(onnx.numpy_helper.from_array(coarse, tensor.name))
        return model

    monkeypatch.setattr(exporter, "quantise", badly)
    with pytest.raises(ModelError, match="Refused: the int8 form has drifted"):
        exporter.export(site / "live", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_too_few_faces(site, tmp_path):
    with pytest.raises(InputError, match="1 faces, and an export needs 40"):
        exporter.export(site / "live" / "0", tmp_path / "out")


@pytest.mark.parametrize("form", ["int8", "fp32"])
def test_plain_onnx_gives_the_detectors_scores(portrait, form):
    detector = Detector(backend="cpu", precision=form)
    described = detector.bundle.description
    crop = portrait[62:174, 180:270]
    for views, frame, boxes in ((2, portrait, BOXES), (1, crop, [(0, 0, 90, 112)])):
        session = onnxruntime.InferenceSession(standalone(detector.bundle, form, views))
        pixels, _ = described.views.cut(as_frame(frame), faces_from_boxes(boxes))
        names = ["live_probability", "confidence", "uncertainty", "nearest"]
        *scores, nearest = session.run(names, dict(zip(INPUTS[:views], pixels, strict=False)))
        faces = detector.predict(frame, boxes)
        for name, values in zip(names, scores, strict=False):
            assert values == pytest.approx([getattr(face, name) for face in faces], rel=1e-3)
        assert [described.gaussians[k].name for k in nearest] == [face.nearest for face in faces]
    assert json.loads(session.get_modelmeta().custom_metadata_map["edgefas"])["name"] == "starter"


def test_every_plain_graph_is_valid_and_tensorrt_builds_its_own(cli, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    paths = [record["onnx"] for record in cli("export", "--onnx", tmp_path, "--json").records]
    assert len(paths) == 10
    for path in paths:
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        if not path.endswith(("int8.onnx", "arm.onnx")):
            assert len(build_plan(model.SerializeToString(), [(3, 128, 128, 3)], False)) > 1e7


def test_engines_ahead_of_time(gpu, cli):
    assert cli("export", "--engines", "--json").records[0]["engines"] in ("int8", "fp16")
    assert "Building" not in cli("export", "--engines").err


def test_the_probes_never_change():
    assert [int(probe_views(size).sum()) for size in (32, 128)] == [1295293, 20812456]


def test_the_self_check_catches_engines_that_are_plainly_wrong():
    bundle = Bundle.load()
    reference = bundle.probe_outputs
    loosest = max(c.probe_tolerance for c in bundle.description.corrections.values())
    other_logits = reference + np.eye(reference.shape[1])[-1] * 3
    for wrong in (
        reference * 0 + reference.mean(0),
        reference * 0.5,
        reference[::-1],
        other_logits,
        reference * np.nan,
    ):
        assert not probe_error(wrong, reference) <= loosest


@pytest.mark.parametrize(
    ("faces", "flips", "passes"), [(7, 1, True), (7, 2, False), (400, 14, False)]
)
def test_the_face_on_the_threshold_alone_fails_no_gate(faces, flips, passes):
    assert (Parity("fp16", faces, 1 - flips / faces, 0, 0, flips / faces).faults() == []) == passes
