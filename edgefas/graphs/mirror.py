"""Adds DisE's test-time augmentation to a graph, so that every back end has it."""

import numpy as np
import onnx
from onnx import helper

from edgefas.graphs.editing import constant, rename, replace_all, tidy
from edgefas.graphs.pixels import first_image


def average_with_mirror(model: onnx.ModelProto) -> None:
    """Average the head over each view and its mirror image.

    The features stay the view's own, since an average would lie nearer to every Gaussian than the
    thresholds expect.

    Args:
        model: Any variant of a backbone. It is changed in place.
    """
    graph = model.graph
    for node in graph.node:
        rename(node.output, {"features": "both_features", "head": "both_heads"})
        rename(node.input, {"features": "both_features"})
    place, image = first_image(graph)
    for node in graph.node:
        rename(node.input, {image: "both_images"})
    width = graph.input[0].type.tensor_type.shape.dim[2].dim_value
    backwards = constant(graph, "backwards", np.arange(width)[::-1])
    half = constant(graph, "one_half", np.float32(0.5))
    front = [
        helper.make_node("Gather", [image, backwards], ["mirrored"], axis=2),
        helper.make_node("Concat", [image, "mirrored"], ["both_images"], axis=0),
    ]
    back = [
        helper.make_node("Split", ["both_features"], ["features", "unused"], num_outputs=2),
        helper.make_node("Split", ["both_heads"], ["plain_head", "mirrored_head"], num_outputs=2),
        helper.make_node("Add", ["plain_head", "mirrored_head"], ["summed_heads"]),
        helper.make_node("Mul", ["summed_heads", half], ["head"]),
    ]
    replace_all(graph.node, [*graph.node[:place], *front, *graph.node[place:], *back])
    tidy(graph)
