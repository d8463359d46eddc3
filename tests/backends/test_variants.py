"""Checks the float variants of a stored graph against ONNX Runtime's results for that graph."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from edgefas.graphs.floats import to_float, to_half
from edgefas.graphs.targets import expand_float_products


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


def small_model(nodes, shape, outputs, **weights):
    values = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)
        for name, dims in [("x", shape), *((output, None) for output in outputs)]
    ]
    stored = [numpy_helper.from_array(np.float32(array), name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "small", values[:1], values[1:], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


@pytest.mark.parametrize(
    ("operator", "shapes", "settings"),
    [
        ("Gemm", [(2, 5), (5, 3)], {}),
        ("Gemm", [(2, 5), (3, 5), (3,)], {"transB": 1}),
        ("Gemm", [(5, 2), (5, 3), (2, 1)], {"transA": 1, "alpha": 0.5, "beta": 3.0}),
        ("MatMul", [(2, 7, 5), (5, 3)], {}),
        ("MatMul", [(2, 4, 7, 5), (2, 4, 5, 7)], {}),
    ],
)
def test_products_as_sums_give_the_same_values(operator, shapes, settings):
    x, *others = (np.random.default_rng(0).normal(size=shape).astype("f4") for shape in shapes)
    weights = dict(zip("bc", others, strict=False))
    node = helper.make_node(operator, ["x", *weights], ["y"], **settings)
    model = small_model([node], x.shape, ["y"], **weights)
    expected = run(model, x=x)
    expand_float_products(model)
    assert operator not in {node.op_type for node in model.graph.node}
    np.testing.assert_allclose(run(model, x=x), expected, atol=1e-5)


def test_layer_normalisation_does_not_overflow_in_the_fp16_variant():
    """ONNX Runtime would hide that by computing in FP32, so ONNX's own evaluator runs it."""
    x = np.random.default_rng(0).normal(0, 400, (2, 8)).astype("f4")
    nodes = [
        helper.make_node("Cast", ["x"], ["tokens"], to=TensorProto.FLOAT),
        helper.make_node("LayerNormalization", ["tokens", "gain", "bias"], ["features"]),
    ]
    model = small_model(nodes, x.shape, ["features"], gain=np.full(8, 2), bias=np.ones(8))
    expected = run(model, x=x)
    to_half(model)
    np.testing.assert_allclose(ReferenceEvaluator(model).run(None, {"x": x}), expected, atol=0.01)
