"""Looks up which nodes of an ONNX graph produce and consume a tensor."""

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

    Attributes:
        constants: The initializers, by name.
        producers: For each tensor's name, the node that writes it.
        consumers: For each tensor's name, the nodes that read it.
    """

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.producers = {name: node for node in graph.node for name in node.output}
        self.consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.consumers[name].append(node)

    def value(self, name: str) -> NDArray[Any]:
        """Return the numbers of a constant.

        Args:
            name: An initializer's name.
        """
        return numpy_helper.to_array(self.constants[name])

    def set_input(self, node: onnx.NodeProto, place: int, value: ArrayLike) -> None:
        """Give a node a new constant as one of its inputs.

        The old constant is not overwritten, since exporters let nodes share equal constants.

        Args:
            node: The node to change.
            place: The input's index.
            value: The new numbers.
        """
        name = f"{node.output[0]}_input{place}"
        while name in self.constants:
            name += "_"
        node.input[place] = constant(self.graph, name, value)
        self.constants[name] = self.graph.initializer[-1]

    def chain(self, node: onnx.NodeProto, *kinds: str) -> list[onnx.NodeProto]:
        """Follow the nodes after `node`, each of which must be the only consumer of the one before.

        Args:
            node: Where to start. It is not part of the result.
            *kinds: The operator types that must follow, in order.

        Returns:
            One node for each type, or an empty list if anything else follows.
        """
        chain = []
        for kind in kinds:
            consumers = self.consumers[node.output[0]]
            if [consumer.op_type for consumer in consumers] != [kind]:
                return []
            chain.append(node := consumers[0])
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
