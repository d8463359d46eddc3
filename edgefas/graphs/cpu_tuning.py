"""Rewrites the parts of an INT8 graph on which ONNX Runtime's integer kernels are slow."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgefas.graphs.editing import attributes_of, constant, replace_all
from edgefas.graphs.fusing import fuse_transformer
from edgefas.graphs.transformer import is_transformer
from edgefas.graphs.wiring import Wiring, replace_nodes

_TO_NHWC, _TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]


def _insert_after(graph: onnx.GraphProto, node: onnx.NodeProto, new: list[onnx.NodeProto]) -> None:
    place = list(graph.node).index(node) + 1
    replace_all(graph.node, [*graph.node[:place], *new, *graph.node[place:]])


def fold_stem(graph: onnx.GraphProto) -> None:
    """Make the first convolution read 4 or 8 neighbouring pixels as one pixel of more channels.

    ONNX Runtime's fast kernel needs a multiple of four input channels, and is fastest with 64
    outputs or more. In NHWC order the grouping moves no memory, before or after the convolution.
    No output changes.

    Args:
        graph: An INT8 graph. It is changed in place, unless its first convolution does not fit.
    """
    transpose = next(node for node in graph.node if "pixels" in node.input)
    chain = Wiring(graph).chain(transpose, "DequantizeLinear", "Conv", "QuantizeLinear")
    if transpose.op_type != "Transpose" or not chain:
        return
    _, conv, rounding = chain
    stored = {tensor.name: tensor for tensor in graph.initializer}
    parameters = [node for node in graph.node if node.output[0] in conv.input[1:]]
    weight = numpy_helper.to_array(
        stored[next(p for p in parameters if p.output[0] == conv.input[1]).input[0]]
    )
    channels, _, height, width = weight.shape
    settings = attributes_of(conv)
    (stride_y, stride), (top, left, bottom, right) = settings["strides"], settings["pads"]
    group = 8 if stride == 4 else 4
    if (
        group % stride
        or graph.input[0].type.tensor_type.shape.dim[2].dim_value % group
        or (left + right - width) // stride != -1
        or settings.get("dilations", [1, 1]) != [1, 1]
        or settings.get("group", 1) != 1
    ):
        return

    # One group of input pixels yields `copies` output pixels, side by side as channels.
    copies = group // stride
    before, after = -(-left // group), (group - stride - left + width - 1) // group
    wide = np.zeros((copies, channels, height, (before + 1 + after) * group, 3), weight.dtype)
    for copy in range(copies):
        start = before * group - left + copy * stride
        wide[copy, :, :, start : start + width] = weight.transpose(_TO_NHWC)
    folded = wide.reshape(copies * channels, height, -1, 3 * group).transpose(_TO_NCHW)
    for node in parameters:  # the weights and the bias, with their scales and zero points
        for index, name in enumerate(node.input):
            values = numpy_helper.to_array(stored[name])
            tiled = folded if values.ndim == 4 else np.tile(values, copies)
            node.input[index] = constant(graph, f"{name}_folded", tiled)
    geometry = {"strides": [stride_y, 1], "pads": [top, before, bottom, after]}
    replace_all(conv.attribute, [helper.make_attribute(*item) for item in geometry.items()])

    output, rounding.output[0], transpose.input[0] = (
        rounding.output[0],
        "stem_folded",
        "pixel_groups",
    )
    grouped = constant(graph, "grouped_shape", np.array([0, 0, -1, 3 * group]))
    plain = constant(graph, "plain_shape", np.array([0, 0, -1, channels]))
    unfold = [
        helper.make_node("Transpose", ["stem_folded"], ["stem_groups"], perm=_TO_NHWC),
        helper.make_node("Reshape", ["stem_groups", plain], ["stem_pixels"]),
        helper.make_node("Transpose", ["stem_pixels"], [output], perm=_TO_NCHW),
    ]
    _insert_after(graph, rounding, unfold)
    graph.node.insert(0, helper.make_node("Reshape", ["pixels", grouped], ["pixel_groups"]))


def _doubling(graph: onnx.GraphProto, source: str, output: str) -> list[onnx.NodeProto]:
    last, wide, tall, old, new, doubled = (f"{output}_{step}" for step in range(6))
    factors = constant(graph, f"{output}_factors", np.array([1, 2, 2, 1]))
    return [
        helper.make_node("Transpose", [source], [last], perm=_TO_NHWC),
        helper.make_node("Concat", [last, last], [wide], axis=3),
        helper.make_node("Concat", [wide, wide], [tall], axis=2),
        helper.make_node("Shape", [last], [old]),
        helper.make_node("Mul", [old, factors], [new]),
        helper.make_node("Reshape", [tall, new], [doubled]),
        helper.make_node("Transpose", [doubled], [output], perm=_TO_NCHW),
    ]


def double_by_copying(graph: onnx.GraphProto) -> None:
    """Replace each nearest-neighbour upsampling by 2 with two concatenations.

    These copy whole blocks, whereas Resize copies byte by byte. No output changes.

    Args:
        graph: An INT8 graph. It is changed in place.
    """
    scales = {t.name: numpy_helper.to_array(t).tolist() for t in graph.initializer if t.dims == [4]}
    plain = {
        "mode": b"nearest",
        "nearest_mode": b"floor",
        "coordinate_transformation_mode": b"asymmetric",
    }
    wiring, replaced = Wiring(graph), {}
    for source in graph.node:
        chain = source.op_type == "DequantizeLinear" and wiring.chain(
            source, "Resize", "QuantizeLinear"
        )
        if (
            chain
            and scales.get(chain[0].input[-1]) == [1, 1, 2, 2]
            and all(attributes_of(chain[0]).get(key) == value for key, value in plain.items())
            and chain[1].input[1:] == source.input[1:]
        ):
            replaced[chain[1].output[0]] = _doubling(graph, source.input[0], chain[1].output[0])
    replace_nodes(graph, replaced)


def tune_for_cpu(model: onnx.ModelProto) -> None:
    """Rewrite a stored graph so that ONNX Runtime runs it as fast as it can.

    Args:
        model: An INT8 graph as `quantise` stores it. It is changed in place.
    """
    if is_transformer(model.graph):
        fuse_transformer(model)
    else:
        fold_stem(model.graph)
        double_by_copying(model.graph)
