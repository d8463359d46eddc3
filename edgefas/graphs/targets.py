"""The stored INT8 graph as Arm and as TensorRT want it."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from edgefas.graphs.editing import constant, rename, replace_all
from edgefas.graphs.floats import to_float


def to_signed(model: onnx.ModelProto) -> None:
    """Arm's dot products multiply signed by signed. Moving every zero point changes no result."""
    graph = model.graph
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


def _reaches(graph: onnx.GraphProto) -> dict[tuple[str, int], float]:
    """The largest magnitude of each calibrated input, by its reader's output and its place."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    reach = {}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] not in stored:
            scale, zero = (numpy_helper.to_array(stored[name]).item() for name in node.input[1:])
            reach[node.output[0]] = scale * max(zero, 255 - zero)
    return {
        (node.output[0], place): reach[name]
        for node in graph.node
        for place, name in enumerate(node.input)
        if name in reach
    }


def _weight_steps(graph: onnx.GraphProto) -> dict[str, NDArray[np.float32]]:
    stored = {tensor.name: tensor for tensor in graph.initializer}
    nodes = (n for n in graph.node if n.op_type == "DequantizeLinear" and n.input[0] in stored)
    return {node.output[0]: numpy_helper.to_array(stored[node.input[1]]) for node in nodes}


def to_symmetric(model: onnx.ModelProto) -> None:
    """Signed, with zero points of 0 and float biases, placed for TensorRT's fusions.

    Each convolution's input and weights are quantised, but not its output. Of a residual sum only
    the skip is, so that convolution, sum and ReLU become one kernel.
    """
    graph = model.graph
    reaches, weights = _reaches(graph), _weight_steps(graph)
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
            places = [1 - int(np.argmax(depths))]  # the skip is the shorter way
        if node.op_type == "Conv" and node.input[1] in weights:
            round_input(node, 1, weights[node.input[1]].reshape(-1))
        for place in places:
            if (node.output[0], place) in reaches:
                # Over 128, not 127: the pixels then keep their own step, and stay exact.
                step = np.array(reaches[node.output[0], place] / 128, np.float32)
                round_input(node, place, step)
        nodes.append(node)
    replace_all(graph.node, nodes)
