"""Reads a stored ONNX graph, and derives the variant that a back end runs."""

import onnx
from google.protobuf.message import DecodeError, Message

from edgefas.errors import ModelError
from edgefas.graphs.cpu_tuning import tune_for_cpu
from edgefas.graphs.floats import to_float, to_half
from edgefas.graphs.mirror import average_with_mirror
from edgefas.graphs.targets import to_signed, to_symmetric

_STEPS = {
    "int8": (tune_for_cpu,),
    "int8-arm": (tune_for_cpu, to_signed),
    "int8-tensorrt": (to_symmetric,),
    "fp16": (to_float, to_half),
    "fp32": (to_float,),
}


def _points_outside(part: Message) -> bool:
    """Tell whether any tensor, at any depth, keeps its numbers in an external file."""
    if isinstance(part, onnx.TensorProto):
        return part.data_location == onnx.TensorProto.EXTERNAL or len(part.external_data) > 0
    fields = (value for field, value in part.ListFields() if field.message_type)
    return any(
        _points_outside(child)
        for value in fields
        for child in ([value] if isinstance(value, Message) else value)
    )


def parse(graph: bytes, name: str) -> onnx.ModelProto:
    """Read an ONNX model, and check that it needs no other file.

    Args:
        graph: The serialised model.
        name: What error messages call it.

    Raises:
        ModelError: The model is damaged or empty, or refers to an external file.
    """
    try:
        model = onnx.load_model_from_string(graph)
    except DecodeError as error:
        raise ModelError(f"{name} is not an ONNX model, or is damaged. Fetch it again.") from error
    if not model.graph.node:
        raise ModelError(f"{name} is an empty ONNX model. Fetch it again.")
    if _points_outside(model):
        raise ModelError(f"{name} points to a file outside itself. Export it as one file.")
    return model


def derive(graph: bytes, variant: str, mirror: bool = False) -> onnx.ModelProto:
    """Return one variant of a stored graph.

    Args:
        graph: The serialised model, as a bundle or a locator file stores it.
        variant: One of the names in `edgefas.graphs.networks.Variant`.
        mirror: Whether to average the head over each picture and its mirror image.

    Raises:
        ModelError: The graph is damaged, or does not have the structure that edgefas writes.
    """
    model = parse(graph, "The network")
    try:
        for step in _STEPS[variant]:
            step(model)
        if mirror:
            average_with_mirror(model)
    except (LookupError, StopIteration, TypeError, ValueError) as error:
        raise ModelError("The network is not as edgefas writes it. Export it again.") from error
    return model
