import numpy as np
import onnx
import onnxruntime
import pytest

from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.graphs.networks import BACKBONE_OUTPUTS, Network
from edgefas.pipeline.locator import Locator


@pytest.fixture(params=["backbone", "locator"])
def case(request, portrait):
    if request.param == "locator":
        return Locator.load().network, np.array([portrait[:256, :320], portrait[256:, 192:]])
    size = Bundle.load().description.views.size
    views = [portrait[top : top + size, 175 : 175 + size] for top in (30, 60, 300)]
    return Network(Bundle.load().network, BACKBONE_OUTPUTS), np.array(views)


def as_stored(network, pixels):
    return onnxruntime.InferenceSession(network.stored).run(
        list(network.outputs), {"pixels": pixels}
    )


def test_tuning_for_the_cpu_changes_no_bit(case):
    network, pixels = case
    tuned = onnx.load_model_from_string(network.graph("int8")).graph
    assert tuned.node[0].op_type == "Reshape" and "Resize" not in {n.op_type for n in tuned.node}
    for actual, expected in zip(
        Session(network, "int8")(pixels), as_stored(network, pixels), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("precision", "kind"), [("fp32", np.float32), ("fp16", np.float16)])
def test_float_variants_are_valid_and_agree_with_int8(case, precision, kind):
    network, pixels = case
    model = onnx.load_model_from_string(network.graph(precision))
    onnx.checker.check_model(model, full_check=True)
    assert {
        onnx.numpy_helper.to_array(t).dtype for t in model.graph.initializer if len(t.dims) == 4
    } == {np.dtype(kind)}
    for actual, expected in zip(
        Session(network, precision)(pixels), as_stored(network, pixels), strict=True
    ):
        assert np.linalg.norm(actual - expected) < 0.15 * np.linalg.norm(expected)


def test_the_arm_variant_is_signed_and_gives_the_same_numbers(case):
    network, pixels = case
    graph = onnx.load_model_from_string(network.graph("int8-arm")).graph
    assert [t.name for t in graph.initializer if t.data_type == onnx.TensorProto.UINT8] == [
        "top_bit"
    ]
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.qdqisint8allowed", "1")  # as it is on Arm
    signed = onnxruntime.InferenceSession(network.graph("int8-arm"), options)
    for actual, expected in zip(
        signed.run(None, {"pixels": pixels}), as_stored(network, pixels), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_x86_sums_cannot_saturate(case):
    graph = onnx.load_model_from_string(case[0].stored).graph
    weights = [onnx.numpy_helper.to_array(t) for t in graph.initializer if len(t.dims) == 4]
    assert 2 * 255 * max(np.abs(w.astype(int)).max() for w in weights) <= 32767


def test_the_tensorrt_variant_follows_tensorrts_rules():
    graph = onnx.load_model_from_string(Network(Bundle.load().network).graph("int8-tensorrt")).graph
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
    maker = {node.output[0]: node.op_type for node in graph.node}
    rounding = [node for node in graph.node if node.op_type == "QuantizeLinear"]
    assert all(
        stored[n.input[2]].dtype == np.int8 and not stored[n.input[2]].any() for n in rounding
    )
    convs = [node for node in graph.node if node.op_type == "Conv"]
    assert len(convs) == 20
    for conv in convs:
        assert [maker.get(name) for name in conv.input] == ["DequantizeLinear"] * 2 + [None]
    sums = [
        sorted(maker.get(name, "") for name in n.input) for n in graph.node if n.op_type == "Add"
    ]
    assert sums[:8] == [["Conv", "DequantizeLinear"]] * 8


def test_the_variance_is_computed_in_fp32_even_in_the_fp16_variant():
    graph = Network(Bundle.load().network, BACKBONE_OUTPUTS).graph("fp16")
    typed = onnx.shape_inference.infer_shapes(onnx.load_model_from_string(graph)).graph
    kinds = {value.name: value.type.tensor_type.elem_type for value in typed.value_info}
    exponentials = [kinds[node.output[0]] for node in typed.node if node.op_type == "Exp"]
    assert exponentials == [onnx.TensorProto.FLOAT] * 2
