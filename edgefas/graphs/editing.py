"""Makes small edits to an ONNX graph, in place."""

# Every Detector runs this code when it starts, so this module, wiring.py and floats.py do without
# the libraries that could do part of their work:
# - onnx-ir needs sympy, which is 80 MB to install and makes the start a quarter slower.
# - onnx.utils.Extractor prunes as `tidy` does, but copies all the weights several times. Deriving
#   the INT8 variant of a ResNet-18 then needs about four times the memory.
# - Importing onnxruntime.transformers adds its folder to the user's sys.path, where it offers
#   modules with names such as `models` and `metrics`. Its FP16 converter also gives another graph
#   than `to_half`, with unsorted nodes and extra casts around the layers that stay FP32.

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper


def replace_all(field: Any, items: Iterable[Any]) -> None:
    """Replace the contents of a repeated protobuf field.

    Args:
        field: A field such as `graph.node`.
        items: Its new contents, which may include its present items. They are copied.
    """
    kept = [copy.copy(item) for item in items]
    del field[:]
    field.extend(kept)


def constant(graph: onnx.GraphProto, name: str, value: ArrayLike) -> str:
    """Add an initializer to a graph.

    Args:
        graph: The graph to change.
        name: A name that no other tensor has.
        value: The numbers, whose numpy type becomes the tensor's type.

    Returns:
        `name`, so that the call can stand among a node's inputs.
    """
    graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return name


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Return the inputs that a caller must feed.

    Args:
        graph: Any graph. Older exporters also list the weights as inputs, and those are left out.
    """
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def rename(names: Any, changes: dict[str, str]) -> None:
    """Rename tensors among a node's inputs or outputs.

    Args:
        names: `node.input` or `node.output`. It is changed in place.
        changes: The new name for each old one. Other names stay.
    """
    names[:] = [changes.get(name, name) for name in names]


def downstream(graph: onnx.GraphProto, tensors: Iterable[str]) -> set[str]:
    """Return the names of some tensors and of every tensor that is computed from them.

    Args:
        graph: A graph whose nodes are in topological order.
        tensors: The names to start from.
    """
    reached = set(tensors)
    for node in graph.node:
        if reached.intersection(node.input):
            reached.update(node.output)
    return reached


def tidy(graph: onnx.GraphProto) -> None:
    """Remove the nodes and initializers that no output needs.

    The inner tensors' types and shapes are removed too, since an edit can make them wrong.

    Args:
        graph: A graph whose nodes are in topological order. It is changed in place.
    """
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
    """Return a node's attributes as Python values, by name.

    Args:
        node: Any node. An attribute that it leaves at the default is not in the result.
    """
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
