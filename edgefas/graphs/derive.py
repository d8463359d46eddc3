"""From the one stored graph to the form that a back end runs."""

import onnx
from google.protobuf.message import DecodeError

from edgefas.errors import ModelError
from edgefas.graphs.cpu_tuning import tune_for_cpu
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
    """`int8` is the stored precision, arranged for the CPU."""
    model = parse(graph, "The network")
    try:
        if precision != "int8":
            to_float(model)
        if precision == "fp16":
            to_half(model)
        if mirror:
            average_with_mirror(model)
        if precision == "int8":
            tune_for_cpu(model)
    except (LookupError, StopIteration, TypeError, ValueError) as error:
        raise ModelError("The network is not as edgefas writes it. Export it again.") from error
    return bytes(model.SerializeToString())
