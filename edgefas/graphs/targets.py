"""Adapts a stored graph to what Arm CPUs and TensorRT need."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from edgefas.graphs.editing import attributes_of, constant, inputs_of, rename, replace_all
from edgefas.graphs.floats import to_float


def to_signed(model: onnx.ModelProto) -> None:
    """Make the activations signed, since Arm's dot products multiply signed by signed.

    Every value and every zero point moves by 128, so no result changes.

    Args:
        model: An INT8 graph with unsigned activations. It is changed in place. A float graph, such
            as YuNet's, stays as it is.
    """
    graph = model.graph
    if not any(node.op_type == "DequantizeLinear" for node in graph.node):
        return
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.UINT8:
            moved = (numpy_helper.to_array(tensor).astype(np.int16) - 128).astype(np.int8)
            tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
    for node in graph.node:
        rename(node.input, {"pixels": "pixels_signed"})
    top_bit = constant(graph, "top_bit", np.uint8(128))
    front = [
        helper.make_node("BitwiseXor", ["pixels", top_bit], ["pixels_flipped"]),
        helper.make_node("Cast", ["pixels_flipped"], ["pixels_signed"], to=TensorProto.INT8),
    ]
    replace_all(graph.node, [*front, *graph.node])


def _input_ranges(graph: onnx.GraphProto) -> dict[tuple[str, int], float]:
    """Return each quantised input's largest magnitude, by its node's output and its index."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    magnitudes = {}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] not in stored:
            scale, zero = (numpy_helper.to_array(stored[name]).item() for name in node.input[1:])
            magnitudes[node.output[0]] = scale * max(zero, 255 - zero)
    return {
        (node.output[0], place): magnitudes[name]
        for node in graph.node
        for place, name in enumerate(node.input)
        if name in magnitudes
    }


def _weight_steps(graph: onnx.GraphProto) -> dict[str, NDArray[np.float32]]:
    stored = {tensor.name: tensor for tensor in graph.initializer}
    nodes = (n for n in graph.node if n.op_type == "DequantizeLinear" and n.input[0] in stored)
    return {node.output[0]: numpy_helper.to_array(stored[node.input[1]]) for node in nodes}


def to_symmetric(model: onnx.ModelProto) -> None:
    """Quantise a graph as TensorRT needs: signed, with zero points of 0 and float biases.

    Each convolution's input and weights are quantised, but not its output. In a residual sum only
    the skip connection is, so that TensorRT fuses convolution, sum and ReLU into one kernel.

    Args:
        model: A stored INT8 convolutional network. It is changed in place.
    """
    graph = model.graph
    ranges, weights = _input_ranges(graph), _weight_steps(graph)
    to_float(model)
    convolved = {node.output[0] for node in graph.node if node.op_type == "Conv"}
    depth: dict[str, int] = {}
    nodes: list[onnx.NodeProto] = []
    rounded: dict[str, str] = {}

    def round_input(node: onnx.NodeProto, place: int, scale: NDArray[np.float32]) -> None:
        name = node.input[place]
        if name not in rounded:
            numbers = [
                constant(graph, f"{name}_step", scale),
                constant(graph, f"{name}_zero", np.zeros(scale.shape, np.int8)),
            ]
            rounded[name] = f"{name}_rounded"
            nodes.append(
                helper.make_node("QuantizeLinear", [name, *numbers], [f"{name}_int8"], axis=0)
            )
            nodes.append(
                helper.make_node(
                    "DequantizeLinear", [f"{name}_int8", *numbers], [rounded[name]], axis=0
                )
            )
        node.input[place] = rounded[name]

    for node in graph.node:
        depths = [depth.get(name, 0) for name in node.input]
        depth.update(dict.fromkeys(node.output, 1 + max(depths, default=0)))
        places = {"Conv": [0], "Add": [0, 1]}.get(node.op_type, [])
        if node.op_type == "Add" and node.input[int(np.argmax(depths))] in convolved:
            places = [1 - int(np.argmax(depths))]  # The skip connection is the shorter path.
        if node.op_type == "Conv" and node.input[1] in weights:
            round_input(node, 1, weights[node.input[1]].reshape(-1))
        for place in places:
            if (node.output[0], place) in ranges:
                # Dividing by 128, not 127, lets the pixels keep their own step and stay exact.
                step = np.array(ranges[node.output[0], place] / 128, np.float32)
                round_input(node, place, step)
        nodes.append(node)
    replace_all(graph.node, nodes)


def fix_input_size(model: onnx.ModelProto, shapes: Sequence[Sequence[int]]) -> None:
    """Give the input a fixed length on each axis on which all the shapes agree.

    TensorRT-RTX has crashed on a network whose height and width were left open.

    Args:
        model: A graph with one input. It is changed in place.
        shapes: Every shape that the input will have.
    """
    (image,) = inputs_of(model.graph)
    for axis, lengths in zip(
        image.type.tensor_type.shape.dim, zip(*shapes, strict=True), strict=True
    ):
        if len(set(lengths)) == 1:
            axis.dim_value = lengths[0]


def _as_sums(graph: onnx.GraphProto, node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Return the nodes that compute one Gemm or MatMul with Mul and ReduceSum."""
    settings, (output,) = attributes_of(node), node.output
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        name = f"{output}_step{len(nodes)}"
        names = [
            item if isinstance(item, str) else constant(graph, f"{name}_{place}", item)
            for place, item in enumerate(inputs)
        ]
        nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    left, right = (
        add("Transpose", name, perm=[1, 0]) if settings.get(flag) else name
        for name, flag in zip(node.input, ("transA", "transB"), strict=False)
    )
    # (..., M, K, 1) times (..., 1, K, N), summed over K.
    left, right = add("Unsqueeze", left, np.array([-1])), add("Unsqueeze", right, np.array([-3]))
    result = add("ReduceSum", add("Mul", left, right), np.array([-2]), keepdims=0)

    def scaled(name: str, setting: str) -> str:
        factor = settings.get(setting, 1)
        return name if factor == 1 else add("Mul", name, np.array(factor, np.float32))

    result = scaled(result, "alpha")
    if any(node.input[2:]):
        add("Add", result, scaled(node.input[2], "beta"))
    nodes[-1].output[0] = output
    return nodes


def expand_float_products(model: onnx.ModelProto) -> None:
    """Rewrite each FP32 matrix product as Mul and ReduceSum, which give the same values.

    TensorRT-RTX has no FP32 matrix product for SM 75 (RTX 20 and T4).

    Args:
        model: Any variant. It is changed in place.
    """
    graph, typed = model.graph, onnx.shape_inference.infer_shapes(model).graph
    values = (*typed.value_info, *typed.output)
    floats = {v.name for v in values if v.type.tensor_type.elem_type == TensorProto.FLOAT}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        is_product = node.op_type in ("Gemm", "MatMul") and node.output[0] in floats
        nodes += _as_sums(graph, node) if is_product else [node]
    replace_all(graph.node, nodes)
