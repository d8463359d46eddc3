"""Evens out the ranges of a tensor's channels, which all share the same 256 steps in INT8."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from edgefas.graphs.editing import attributes_of
from edgefas.graphs.intermediates import read_intermediates

_PASSING = ("Relu", "Add", "MaxPool", "Resize")  # A channel's scale passes through these.
_STRENGTH = 0.75


def _data_inputs(node: onnx.NodeProto) -> Sequence[str]:
    return node.input if node.op_type == "Add" else node.input[:1]


def _linked_tensors(graph: onnx.GraphProto) -> list[list[str]]:
    """Return the groups of tensors whose channels can only be scaled together."""
    groups = {name: [name] for node in graph.node for name in (*node.input, *node.output)}
    for node in graph.node:
        for name in _data_inputs(node) if node.op_type in _PASSING else ():
            merged = list(dict.fromkeys(groups[name] + groups[node.output[0]]))
            groups.update(dict.fromkeys(merged, merged))
    return list({id(group): group for group in groups.values()}.values())


def equalise_channels(model: onnx.ModelProto, batches: Sequence[NDArray[np.uint8]]) -> None:
    """Scale small channels up in the layer that writes them, and down in those that read them.

    No output changes. Without this, one large channel leaves the others only a few INT8 steps.

    Args:
        model: A float convolutional network that takes `pixels`. It is changed in place.
        batches: The pictures on which the channels are measured, each batch (N, H, W, 3).
    """
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}
    consumers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            consumers[name].append(node)

    def can_scale(node: onnx.NodeProto | None) -> bool:
        if node is None or node.op_type != "Conv":
            return node is not None and node.op_type in _PASSING
        own = all(name in stored and len(consumers[name]) == 1 for name in node.input[1:])
        return own and attributes_of(node).get("group", 1) == 1

    def scale(name: str, factors: NDArray[np.float32], axis: int) -> None:
        values = numpy_helper.to_array(stored[name]).swapaxes(axis, -1) * factors
        stored[name].CopyFrom(numpy_helper.from_array(values.swapaxes(axis, -1), name))

    groups = [
        group
        for group in _linked_tensors(graph)
        if not {output.name for output in graph.output}.intersection(group)
        and all(
            can_scale(node) for name in group for node in (producers.get(name), *consumers[name])
        )
    ]
    read = [
        [name for name in group if any(n.op_type == "Conv" for n in consumers[name])]
        for group in groups
    ]
    peaks = defaultdict(list)
    for tensors in read_intermediates(model, [name for names in read for name in names], batches):
        for name, values in tensors.items():
            peaks[name].append(np.abs(values).max((0, 2, 3)))

    for group, names in zip(groups, read, strict=True):
        if not names:
            continue
        levels = (np.mean(peaks[name], 0) for name in names)
        relative_peaks = np.max([level / max(level.max(), 1e-9) for level in levels], 0)
        gains = (relative_peaks.clip(1 / 16) ** -_STRENGTH).astype(np.float32)
        for name in group:
            for parameter in producers[name].input[1:] if producers[name].op_type == "Conv" else ():
                scale(parameter, gains, 0)
            for conv in (node for node in consumers[name] if node.op_type == "Conv"):
                scale(conv.input[1], 1 / gains, 1)
