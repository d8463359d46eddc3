"""Gives a graph the input `pixels`: uint8 BGR, (N, H, W, 3), as our kernels write it."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgefas.graphs.editing import constant, inputs_of, replace_all

PIXEL_ZERO = 128
PIXEL_SCALE = 1 / 64


def normalising_nodes(
    graph: onnx.GraphProto, output: str, zero: int, scale: float
) -> list[onnx.NodeProto]:
    """Return the nodes that compute (pixels - zero) * scale, as float NCHW.

    The cast to float comes first, because TensorRT allows no other operator on uint8.

    Args:
        graph: The graph that receives the two constants. The caller adds the nodes.
        output: The name of the result.
        zero: The pixel value that becomes 0.
        scale: What one level of a pixel becomes.
    """
    offset = constant(graph, "pixel_zero", np.float32(zero))
    factor = constant(graph, "pixel_scale", np.float32(scale))
    return [
        helper.make_node("Cast", ["pixels"], ["pixels_float"], to=TensorProto.FLOAT),
        helper.make_node("Sub", ["pixels_float", offset], ["pixels_centred"]),
        helper.make_node("Mul", ["pixels_centred", factor], ["pixels_scaled"]),
        helper.make_node("Transpose", ["pixels_scaled"], [output], perm=[0, 3, 1, 2]),
    ]


def take_pixels(model: onnx.ModelProto, zero: int = PIXEL_ZERO, scale: float = PIXEL_SCALE) -> None:
    """Change a graph that takes float NCHW into one that takes pixels.

    Args:
        model: A graph with one input. It is changed in place.
        zero: The pixel value that the old input would give as 0.
        scale: What one level of a pixel is worth in the old input.
    """
    graph = model.graph
    (image,) = inputs_of(graph)
    batch, _, height, width = (d.dim_value or d.dim_param for d in image.type.tensor_type.shape.dim)
    replace_all(graph.node, [*normalising_nodes(graph, image.name, zero, scale), *graph.node])
    pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, [batch, height, width, 3])
    replace_all(graph.input, [pixels])


def first_image(graph: onnx.GraphProto) -> tuple[int, str]:
    """Find the first NHWC tensor that every back end can rearrange.

    That is `pixels`, or the result of casting them where the graph starts with a cast. TensorRT
    allows no other operator on uint8.

    Args:
        graph: A graph that takes `pixels`.

    Returns:
        How many nodes come before the tensor, and its name.
    """
    place, consumer = next((i, node) for i, node in enumerate(graph.node) if "pixels" in node.input)
    return (place + 1, consumer.output[0]) if consumer.op_type == "Cast" else (0, "pixels")
