"""Derives the FP32 and FP16 variants of a stored graph."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgefas.graphs.editing import constant, downstream, rename, replace_all, tidy
from edgefas.graphs.pixels import normalising_nodes


def to_float(model: onnx.ModelProto) -> None:
    """Dequantise the weights, and remove the quantisation of the activations.

    Args:
        model: A stored graph. It is changed in place. One that is float already stays as it is.
    """
    graph = model.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}
    unrounded: dict[str, str] = {}
    nodes = []
    for node in graph.node:
        if node.op_type != "DequantizeLinear":
            rename(node.input, unrounded)
            nodes.append(node)
            continue
        source, (output,) = node.input[0], node.output
        scale, zero = stored[node.input[1]], stored[node.input[2]] if len(node.input) > 2 else 0
        if source in stored:  # a weight, with a scale for each output channel
            axis = next((each.i for each in node.attribute if each.name == "axis"), 1)
            per_channel = [1] * max(stored[source].ndim, 1)
            if scale.size > 1:
                per_channel[axis] = -1
            values = stored[source].astype(np.float32) - np.reshape(zero, per_channel)
            weight = (values * scale.reshape(per_channel)).reshape(stored[source].shape)
            constant(graph, output, weight.astype(np.float32))
        elif producers[source].op_type != "QuantizeLinear":
            nodes += normalising_nodes(graph, output, int(zero), float(scale))
        else:
            exact = producers[source].input[0]
            # A range that starts at zero is how the INT8 graph writes a ReLU.
            if zero == 0 and producers[exact].op_type in ("Conv", "Add"):
                nodes.append(helper.make_node("Relu", [exact], [output]))
            else:
                unrounded[output] = exact
    outputs = [value.name for value in graph.output if value.name in unrounded]
    nodes += [helper.make_node("Identity", [unrounded[name]], [name]) for name in outputs]
    replace_all(graph.node, nodes)
    tidy(graph)


def _halved(tensor: TensorProto, name: str) -> TensorProto:
    values = numpy_helper.to_array(tensor).clip(-65504, 65504).astype(np.float16)
    return numpy_helper.from_array(values, name)


def _in_float(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Put the node between two casts, so that it computes in FP32 inside an FP16 graph."""
    source, output = node.input[0], node.output[0]
    node.input[0], node.output[0] = f"{output}_float_input", f"{output}_float"
    return [
        helper.make_node("Cast", [source], node.input[:1], to=TensorProto.FLOAT),
        node,
        helper.make_node("Cast", node.output[:1], [output], to=TensorProto.FLOAT16),
    ]


def to_half(model: onnx.ModelProto) -> None:
    """Make a float graph compute in FP16. Its outputs keep the type FP32.

    The head, which is all that follows `features`, still computes in FP32. So does a layer
    normalisation: it squares its input, and 256 squared is too large for FP16.

    Args:
        model: An FP32 graph that starts by casting its input. It is changed in place.
    """
    graph = model.graph
    floats = {t.name: t for t in graph.initializer if t.data_type == TensorProto.FLOAT}
    outputs = {value.name for value in graph.output}
    head = downstream(graph, ["features"]) - {"features"}
    weights: dict[str, TensorProto] = {}
    nodes = []
    for node in graph.node:
        if node.output[0] in head:
            nodes.append(node)
            continue
        # These two need their scales and biases in FP32, so only input 0 becomes FP16.
        only_data = node.op_type in ("Resize", "LayerNormalization")
        for index, name in enumerate(node.input[: 1 if only_data else None]):
            if name in floats or name in outputs:
                node.input[index] = f"{name}_half"
            if name in floats:
                weights[name] = _halved(floats[name], f"{name}_half")
        for attribute in node.attribute:
            if (
                node.op_type == "Cast"
                and attribute.name == "to"
                and attribute.i == TensorProto.FLOAT
            ):
                attribute.i = TensorProto.FLOAT16
            elif node.op_type == "ConstantOfShape" and attribute.t.data_type == TensorProto.FLOAT:
                attribute.t.CopyFrom(_halved(attribute.t, ""))
        given = sorted(outputs.intersection(node.output))
        rename(node.output, {name: f"{name}_half" for name in given})
        nodes += _in_float(node) if node.op_type == "LayerNormalization" else [node]
        nodes += [
            helper.make_node("Cast", [f"{name}_half"], [name], to=TensorProto.FLOAT)
            for name in given
        ]
    graph.initializer.extend(weights.values())
    replace_all(graph.node, nodes)
    tidy(graph)
