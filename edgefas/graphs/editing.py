"""Small edits to an ONNX graph."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper


def replace_all(field: Any, items: Iterable[Any]) -> None:
    """Refill a repeated protobuf field, perhaps from its own items."""
    kept = [copy.copy(item) for item in items]
    del field[:]
    field.extend(kept)


def constant(graph: onnx.GraphProto, name: str, value: ArrayLike) -> str:
    graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return name


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Older exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def rename(names: Any, changes: dict[str, str]) -> None:
    """Change a node's inputs or outputs."""
    names[:] = [changes.get(name, name) for name in names]


def downstream(graph: onnx.GraphProto, tensors: Iterable[str]) -> set[str]:
    """These tensors, and all that is computed from them."""
    reached = set(tensors)
    for node in graph.node:
        if reached.intersection(node.input):
            reached.update(node.output)
    return reached


def tidy(graph: onnx.GraphProto) -> None:
    """Drop what no output needs, and the inner types and shapes, which an edit outdates."""
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if needed.intersection(graph.node[index].output):
            needed.update(graph.node[index].input)
        else:
            del graph.node[index]
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
    del graph.value_info[:]


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
