"""Every graph takes `pixels`: uint8 BGR, (N, H, W, 3), as the kernels write them."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgefas.graphs.editing import constant, inputs_of, replace_all

PIXEL_ZERO = 128
PIXEL_SCALE = 1 / 64


def normalising_nodes(
    graph: onnx.GraphProto, output: str, zero: int, scale: float
) -> list[onnx.NodeProto]:
    """(pixels - zero) * scale, as float NCHW. The cast comes first: TensorRT demands it."""
    offset = constant(graph, "pixel_zero", np.float32(zero))
    factor = constant(graph, "pixel_scale", np.float32(scale))
    return [
        helper.make_node("Cast", ["pixels"], ["pixels_float"], to=TensorProto.FLOAT),
        helper.make_node("Sub", ["pixels_float", offset], ["pixels_centred"]),
        helper.make_node("Mul", ["pixels_centred", factor], ["pixels_scaled"]),
        helper.make_node("Transpose", ["pixels_scaled"], [output], perm=[0, 3, 1, 2]),
    ]


def take_pixels(model: onnx.ModelProto, zero: int = PIXEL_ZERO, scale: float = PIXEL_SCALE) -> None:
    """Change a graph that takes float NCHW into one that takes pixels."""
    graph = model.graph
    (image,) = inputs_of(graph)
    batch, _, height, width = (d.dim_value or d.dim_param for d in image.type.tensor_type.shape.dim)
    replace_all(graph.node, [*normalising_nodes(graph, image.name, zero, scale), *graph.node])
    pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, [batch, height, width, 3])
    replace_all(graph.input, [pixels])


def first_image(graph: onnx.GraphProto) -> tuple[int, str]:
    """The first NHWC tensor that every back end can rearrange, and how many nodes come before it.

    Where the pixels are cast at once, that is the cast's result: TensorRT allows no more on uint8.
    """
    place, reader = next((i, node) for i, node in enumerate(graph.node) if "pixels" in node.input)
    return (place + 1, reader.output[0]) if reader.op_type == "Cast" else (0, "pixels")
