"""Exports a torch module as an ONNX graph that takes uint8 pixels."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import torch

from edgefas.graphs.editing import tidy
from edgefas.graphs.pixels import take_pixels


def trace(module: torch.nn.Module, size: int | None, outputs: Sequence[str]) -> onnx.ModelProto:
    """Export a network to ONNX in FP32, for any batch size.

    Args:
        module: The network, which takes normalised NCHW pictures. It is left in evaluation mode.
        size: The side of its square input in pixels, or None for any height and width.
        outputs: The names to give its outputs.

    Returns:
        A model that takes uint8 NHWC pictures and normalises them itself.
    """
    axes: dict[int, Any] = {0: "batch"} | ({} if size else {2: "height", 3: "width"})
    example = torch.zeros(2, 3, size or 64, size or 96)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter warns of its own deprecated internals
        program = torch.onnx.export(
            module.eval().to(memory_format=torch.contiguous_format),  # type: ignore[call-overload]
            (example,),
            input_names=["image"],
            output_names=list(outputs),
            opset_version=18,  # TensorRT 10.3 reads up to 20
            dynamic_shapes=[axes],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    tidy(graph)
    # The exporter's notes hold stack traces, with paths from the machine that trained.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    take_pixels(model)
    return model
