import numpy as np
import onnx
import onnxruntime
import pytest

from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.locator import Locator
from edgefas.networks import BACKBONE_OUTPUTS, Network


@pytest.fixture(params=["backbone", "locator"])
def case(request, portrait):
    if request.param == "locator":
        return Locator.load().network, np.array([portrait[:256, :320], portrait[256:, 192:]])
    views = [portrait[top : top + 128, 160:288] for top in (30, 60, 300)]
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
def test_float_forms_are_valid_and_agree_with_int8(case, precision, kind):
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


def test_the_variance_is_computed_in_fp32_even_in_the_fp16_form():
    graph = Network(Bundle.load().network, BACKBONE_OUTPUTS).graph("fp16")
    typed = onnx.shape_inference.infer_shapes(onnx.load_model_from_string(graph)).graph
    kinds = {value.name: value.type.tensor_type.elem_type for value in typed.value_info}
    exponentials = [kinds[node.output[0]] for node in typed.node if node.op_type == "Exp"]
    assert exponentials == [onnx.TensorProto.FLOAT] * 2
