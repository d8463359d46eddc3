"""Adapts a YuNet face locator's file so that our back ends can run it."""

import numpy as np
from onnx import numpy_helper

from edgefas.errors import ModelError
from edgefas.graphs.derive import parse
from edgefas.graphs.editing import inputs_of, tidy
from edgefas.graphs.networks import LOCATOR_OUTPUTS
from edgefas.graphs.pixels import take_pixels


def adapt_locator(data: bytes, name: str) -> bytes:
    """Make a locator take `pixels`, of any size and in batches.

    Args:
        data: The ONNX file of a YuNet, or of a locator from `edgefas train-locator`.
        name: What error messages call the file.

    Returns:
        The serialised graph. One of our own locators comes back unchanged.

    Raises:
        ModelError: The file is damaged, or is not a face locator.
    """
    model = parse(data, name)
    graph = model.graph
    inputs = inputs_of(graph)
    if (
        {output.name for output in graph.output} != set(LOCATOR_OUTPUTS)
        or len(inputs) != 1
        or len(inputs[0].type.tensor_type.shape.dim) != 4
    ):
        raise ModelError(
            f"{name} is not a face locator. Give a YuNet file, or one from `edgefas train-locator`."
        )
    if inputs[0].name == "pixels":
        return data

    for axis, size in ((0, "batch"), (2, "height"), (3, "width")):
        inputs[0].type.tensor_type.shape.dim[axis].dim_param = size
    for output in graph.output:
        batch, cells, _ = output.type.tensor_type.shape.dim
        batch.dim_param, cells.dim_param = "batch", f"{output.name}_cells"
    # Reshaping to (1, -1, C) would silently merge a batch into one picture; 0 keeps the axis.
    targets = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    for tensor in graph.initializer:
        if tensor.name in targets:
            shape = np.array([0, *numpy_helper.to_array(tensor)[1:]], np.int64)
            tensor.CopyFrom(numpy_helper.from_array(shape, tensor.name))
    take_pixels(model, zero=0, scale=1)
    tidy(graph)
    return bytes(model.SerializeToString())
