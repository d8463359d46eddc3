"""Finds the layers of a traced vision transformer, and rewrites them in one standard way."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from edgefas.graphs.editing import constant
from edgefas.graphs.intermediates import read_intermediates
from edgefas.graphs.wiring import Wiring, replace_nodes

_FROM_QUERY_TO_RESULT = ("Reshape", "Transpose", "Mul", "MatMul", "Softmax", "MatMul")
_JOINING_HEADS = ("Transpose", "Reshape")


class Linear(NamedTuple):
    """The two nodes of a linear layer.

    Attributes:
        product: The MatMul, whose input 1 is the weight.
        bias: The Add, whose input 1 is the bias.
    """

    product: onnx.NodeProto
    bias: onnx.NodeProto


class Attention(NamedTuple):
    """A self-attention layer as `simplify` writes it.

    Attributes:
        split: The node that splits a linear layer's output into queries, keys and values.
        heads: The number of attention heads.
        output: The name of the result, in which the heads are joined again.
    """

    split: onnx.NodeProto
    heads: int
    output: str


def is_transformer(graph: onnx.GraphProto) -> bool:
    """Tell whether a graph has attention, which is a softmax that feeds a matrix product.

    Args:
        graph: A float or INT8 graph.
    """
    weights = {node.output[0] for node in graph.node if node.op_type == "Softmax"}
    return any(node.op_type == "MatMul" and node.input[0] in weights for node in graph.node)


def find_linears(wiring: Wiring) -> Iterator[Linear]:
    """Yield the float linear layers that have a bias and work on tokens.

    The exporter writes a layer that works on one row for each picture as a Gemm, so the layers
    after the pooling are not among them.

    Args:
        wiring: The index of the graph to search.
    """
    for node in wiring.graph.node:
        if node.op_type == "MatMul" and node.input[1] in wiring.constants:
            columns = wiring.constants[node.input[1]].dims[1:]
            for bias in wiring.chain(node, "Add"):
                added = wiring.constants.get(bias.input[1])
                if added is not None and added.dims == columns:
                    yield Linear(node, bias)


def find_attentions(wiring: Wiring) -> Iterator[Attention]:
    """Yield the attention layers that `simplify` wrote, found by the name of their query.

    Args:
        wiring: The index of the graph to search.
    """
    for node in wiring.graph.node:
        if node.op_type == "Split" and node.output[0].endswith("_attention_query"):
            chain = wiring.chain(node, *_FROM_QUERY_TO_RESULT, *_JOINING_HEADS)
            yield Attention(node, int(wiring.value(chain[0].input[1])[2]), chain[-1].output[0])


def _attend(packed: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Compute self-attention on one picture's (tokens, 3 * width) queries, keys and values."""
    query, key, value = packed.reshape(len(packed), 3, heads, -1).transpose(1, 2, 0, 3)
    scores = query @ key.swapaxes(1, 2) / np.sqrt(query.shape[2])
    weights = np.exp(scores - scores.max(2, keepdims=True))
    mixed = weights / weights.sum(2, keepdims=True) @ value
    return mixed.swapaxes(0, 1).reshape(len(packed), -1)


def _attention_nodes(
    graph: onnx.GraphProto, packed: str, output: str, heads: int, width: int
) -> list[onnx.NodeProto]:
    parts = [f"{output}_attention_{part}" for part in ("query", "key", "value")]
    nodes = [helper.make_node("Split", [packed], parts, axis=2, num_outputs=3)]

    def add(operator: str, *inputs: str, **attributes: object) -> str:
        name = f"{output}_attention_{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], **attributes))  # type: ignore[arg-type]
        return name

    apart = constant(graph, f"{output}_heads_apart", np.array([0, 0, heads, width // heads]))
    joined = constant(graph, f"{output}_heads_joined", np.array([0, 0, width]))
    scale = constant(graph, f"{output}_query_scale", np.float32((width // heads) ** -0.5))
    query, key, value = (
        add("Transpose", add("Reshape", part, apart), perm=order)
        for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    # The scale comes before the product, which could otherwise overflow in FP16.
    weights = add("Softmax", add("MatMul", add("Mul", query, scale), key), axis=-1)
    mixed = add("Transpose", add("MatMul", weights, value), perm=[0, 2, 1, 3])
    return [*nodes, helper.make_node("Reshape", [mixed, joined], [output])]


def _rewrite_attention(model: onnx.ModelProto, picture: NDArray[np.uint8]) -> None:
    """Replace each ordinary self-attention with the nodes of `_attention_nodes`.

    Exporters write attention in many ways, with much arithmetic on shapes. So it is recognised by
    its result on a picture. Any other kind, such as one with rotated or normalised keys, stays.
    """
    graph, wiring = model.graph, Wiring(model.graph)
    biases = {linear.bias.output[0] for linear in find_linears(wiring)}
    rewritten = {attention.output for attention in find_attentions(wiring)}
    candidates, packed = [], ""
    for node in graph.node:
        if node.output[0] in biases:
            packed = node.output[0]
        elif node.op_type == "Softmax" and packed:
            chain = wiring.chain(node, "MatMul", *_JOINING_HEADS)
            if chain and chain[-1].output[0] not in rewritten:
                candidates.append((packed, node.output[0], chain[-1].output[0]))
    changes = {}
    for seen in read_intermediates(
        model, (name for names in candidates for name in names), [picture]
    ):
        for packed, weights, output in candidates:
            heads, (*rows, width) = seen[weights].shape[1], seen[output].shape
            if len(rows) == 2 and seen[packed].shape == (*rows, 3 * width) and width % heads == 0:
                error = np.abs(_attend(seen[packed][0], heads) - seen[output][0]).max()
                if error <= 1e-3 * np.abs(seen[output]).max():
                    changes[output] = _attention_nodes(graph, packed, output, heads, width)
    replace_nodes(graph, changes)


def _fold_layer_scales(graph: onnx.GraphProto) -> None:
    wiring = Wiring(graph)
    changes: dict[str, list[onnx.NodeProto]] = {}
    for linear in list(find_linears(wiring)):
        for scaling in wiring.chain(linear.bias, "Mul"):
            gains = wiring.constants.get(scaling.input[1])
            if gains is not None and len(gains.dims) == 1:
                for node in linear:
                    scaled = wiring.value(node.input[1]) * wiring.value(gains.name)
                    wiring.set_input(node, 1, scaled)
                merged = helper.make_node("Add", linear.bias.input, scaling.output)
                changes |= {linear.bias.output[0]: [], scaling.output[0]: [merged]}
    replace_nodes(graph, changes)


def simplify(model: onnx.ModelProto, picture: NDArray[np.uint8]) -> None:
    """Write all attention in one way, and fold each LayerScale into its layer. No output changes.

    Args:
        model: A float transformer that takes `pixels`. It is changed in place.
        picture: A batch of pixels, on which attention is recognised.
    """
    _rewrite_attention(model, picture)
    _fold_layer_scales(model.graph)
