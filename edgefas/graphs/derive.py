"""From the one stored graph to the form that a back end runs."""

import onnx
from google.protobuf.message import DecodeError

from edgefas.errors import ModelError
from edgefas.graphs.floats import to_float, to_half
from edgefas.graphs.mirror import average_with_mirror


def parse(graph: bytes, name: str) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(graph)
    except DecodeError as error:
        raise ModelError(f"{name} is not an ONNX model, or is damaged. Fetch it again.") from error
    if not model.graph.node:
        raise ModelError(f"{name} is an empty ONNX model. Fetch it again.")
    return model


def derive(graph: bytes, precision: str, mirror: bool) -> bytes:
    """`int8` leaves the precision as it is stored."""
    model = parse(graph, "The network")
    if precision != "int8":
        to_float(model)
    if precision == "fp16":
        to_half(model)
    if mirror:
        average_with_mirror(model)
    return bytes(model.SerializeToString())
