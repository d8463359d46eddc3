"""The float forms of a stored graph, against ONNX Runtime's reading of that graph."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from edgefas.graphs.floats import to_float


def run(model, **inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, None])
@pytest.mark.parametrize("scales", [(), (4,)])
def test_weights_are_scaled_along_their_own_axis(axis, scales):
    random = np.random.default_rng(0)
    stored = {
        "levels": random.integers(-100, 100, (4, 4, 4), np.int8),
        "scale": np.array(random.uniform(0.1, 1, scales), np.float32),
        "zero": np.array(random.integers(-9, 9, scales), np.int8),
    }
    nodes = [
        helper.make_node("DequantizeLinear", list(stored), ["weight"], axis=axis),
        helper.make_node("Identity", ["weight"], ["out"]),
    ]
    output = helper.make_tensor_value_info("out", TensorProto.FLOAT, [4, 4, 4])
    weights = [numpy_helper.from_array(values, name) for name, values in stored.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "weights", [], [output], weights),
        opset_imports=[helper.make_opsetid("", 18)],
        ir_version=9,
    )
    expected = run(model)
    to_float(model)
    assert [node.op_type for node in model.graph.node] == ["Identity"]
    np.testing.assert_allclose(run(model), expected, rtol=1e-6)
