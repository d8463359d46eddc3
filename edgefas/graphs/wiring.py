"""Looking up which nodes of an ONNX graph write and read a tensor."""

from collections import defaultdict
from typing import Any

import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import numpy_helper

from edgefas.graphs.editing import constant, replace_all, tidy


class Wiring:
    """An index of a graph. Build a new one after nodes are added or removed.

    Args:
        graph: The graph, whose nodes and constants the index refers to without copying them.
    """

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.writers = {name: node for node in graph.node for name in node.output}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.readers[name].append(node)

    def value(self, name: str) -> NDArray[Any]:
        """Return the numbers of the constant with this name."""
        return numpy_helper.to_array(self.constants[name])

    def set_input(self, node: onnx.NodeProto, place: int, value: ArrayLike) -> None:
        """Give a node its own constant as input `place`. Exporters let nodes share equal ones."""
        name = f"{node.output[0]}_input{place}"
        while name in self.constants:
            name += "_"
        node.input[place] = constant(self.graph, name, value)
        self.constants[name] = self.graph.initializer[-1]

    def chain(self, node: onnx.NodeProto, *kinds: str) -> list[onnx.NodeProto]:
        """Return the nodes of these kinds that follow, each the only reader of the one before.

        The list is empty if anything else follows.
        """
        chain = []
        for kind in kinds:
            readers = self.readers[node.output[0]]
            if [reader.op_type for reader in readers] != [kind]:
                return []
            chain.append(node := readers[0])
        return chain


def replace_nodes(graph: onnx.GraphProto, changes: dict[str, list[onnx.NodeProto]]) -> None:
    """Replace nodes, and drop whatever is no longer needed.

    Args:
        graph: The graph to change.
        changes: The new nodes, by the first output of the node whose place they take.
    """
    replace_all(
        graph.node, [new for node in graph.node for new in changes.get(node.output[0], [node])]
    )
    tidy(graph)
