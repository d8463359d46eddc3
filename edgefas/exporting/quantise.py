"""Quantises a float network to the INT8 graph from which every variant is derived."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper
from onnxruntime import quantization

from edgefas.exporting.linears import quantise_transformer
from edgefas.exporting.ranges import equalise_channels
from edgefas.exporting.rounding import round_weights
from edgefas.graphs.editing import downstream, rename, replace_all, tidy
from edgefas.graphs.pixels import PIXEL_SCALE, PIXEL_ZERO
from edgefas.graphs.transformer import is_transformer

_INTEGER_OPERATORS = ("Conv", "Relu", "Add", "MaxPool", "Resize")


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: Iterable[NDArray[np.uint8]]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> dict[str, Any] | None:
        pixels = next(self._batches, None)
        return None if pixels is None else {"pixels": pixels}


def _renumber(graph: onnx.GraphProto) -> None:
    """Give every node and inner tensor a new, unique name.

    ONNX Runtime's quantiser tells nodes apart by name. In a graph that was quantised before, the
    old names could also clash with those that it makes.
    """
    kept = {value.name for value in (*graph.input, *graph.output)}
    inner = [t.name for t in graph.initializer] + [name for n in graph.node for name in n.output]
    names = {name: f"t{index}" for index, name in enumerate(inner) if name not in kept}
    for tensor in graph.initializer:
        tensor.name = names[tensor.name]
    for index, node in enumerate(graph.node):
        node.name = f"{node.op_type}_{index}"
        rename(node.input, names)
        rename(node.output, names)


def quantise(model: onnx.ModelProto, batches: Iterable[NDArray[np.uint8]]) -> onnx.ModelProto:
    """Turn a float graph into the INT8 graph that a bundle stores.

    In a convolutional network, everything before the first matrix product becomes integer. In a
    transformer, the linear layers of its blocks do. The heads stay float in both.

    Args:
        model: A float graph that takes `pixels`. It is changed, so do not use it again.
        batches: Calibration pictures, each (N, H, W, 3).

    Returns:
        Standard ONNX with the same input and outputs.
    """
    graph = model.graph
    _renumber(graph)
    batches = list(batches)
    if is_transformer(graph):
        quantise_transformer(model, batches)
        return model
    equalise_channels(model, batches)
    round_weights(model, batches)
    heads = downstream(graph, (n.output[0] for n in graph.node if n.op_type in ("Gemm", "MatMul")))
    image = next(node.output[0] for node in graph.node if node.op_type == "Transpose")
    # The uint8 pixels serve as the quantised input, so the first convolution needs no float pass.
    as_pixels = {
        "scale": np.array(PIXEL_SCALE, np.float32),
        "zero_point": np.array(PIXEL_ZERO, np.uint8),
    }
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)  # ONNX Runtime 1.23, the last for Python 3.10, needs a file
        quantization.quant_pre_process(
            source, source, skip_optimization=True, skip_symbolic_shape=True
        )
        quantization.quantize_static(
            source,
            target,
            _CalibrationReader(batches),
            op_types_to_quantize=_INTEGER_OPERATORS,
            nodes_to_exclude=[node.name for node in graph.node if node.output[0] in heads],
            per_channel=True,
            reduce_range=True,  # Weights get seven bits, as in rounding.LEVELS.
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={
                # A range is the mean of the batches' extremes, so one outlier widens it little.
                "CalibMovingAverage": True,
                "TensorQuantOverrides": {image: [as_pixels]},
            },
        )
        result = onnx.load(target)

    nodes = [
        helper.make_node("Transpose", ["pixels"], node.output, perm=[0, 3, 1, 2])
        if node.op_type == "QuantizeLinear" and node.input[0] == image
        else node
        for node in result.graph.node
    ]
    replace_all(result.graph.node, nodes)
    tidy(result.graph)
    return result
