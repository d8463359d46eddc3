"""Rewrites a stored INT8 transformer with ONNX Runtime's fused operators."""

import numpy as np
import onnx
from onnx import helper

from edgefas.graphs.editing import attributes_of
from edgefas.graphs.transformer import find_attentions
from edgefas.graphs.wiring import Wiring, replace_nodes

_DOMAIN = "com.microsoft"
_ATTENTION_OPSET = 23


def _fused_gelu(wiring: Wiring, division: onnx.NodeProto) -> dict[str, list[onnx.NodeProto]]:
    """Return the change that fuses a GELU which starts at this division, if one does.

    The pattern is x * (0.5 * (erf(x / sqrt(2)) + 1)). ONNX Runtime does not recognise it with the
    factors in that order.
    """
    source, chain = division.input[0], wiring.chain(division, "Erf", "Add", "Mul", "Mul")
    names = (name for node in (division, *chain) for name in node.input)
    numbers = [wiring.value(name).flat[0] for name in names if name in wiring.constants]
    if len(numbers) != 3 or not np.allclose(numbers, [2**0.5, 1, 0.5]):
        return {}
    (output,) = chain[-1].output
    gelu = helper.make_node("Gelu", [source], [output], domain=_DOMAIN)
    return {output: [gelu]} if source in chain[-1].input else {}


def fuse_transformer(model: onnx.ModelProto) -> None:
    """Make each linear layer and each attention one operator. Only float rounding changes.

    Args:
        model: A transformer as `quantise` stores it. It is changed in place.
    """
    graph, wiring = model.graph, Wiring(model.graph)
    changes = {}
    for attention in find_attentions(wiring):
        fused = helper.make_node(
            "MultiHeadAttention",
            attention.split.output,
            [attention.output],
            domain=_DOMAIN,
            num_heads=attention.heads,
        )
        changes[attention.output] = [fused]
    for node in graph.node:
        if node.op_type == "QuantizeLinear":
            _, product, bias = wiring.chain(node, "DequantizeLinear", "MatMul", "Add")
            levels, steps, _ = wiring.producers[product.input[1]].input
            step, zero = node.input[1:]
            inputs = [node.output[0], levels, step, steps, zero, "", bias.input[1]]
            fused = helper.make_node("MatMulIntegerToFloat", inputs, bias.output, domain=_DOMAIN)
            changes[bias.output[0]] = [fused]
        elif node.op_type == "Div":
            changes |= _fused_gelu(wiring, node)
        elif node.op_type == "LayerNormalization":
            # ONNX Runtime would merge an Add into SkipLayerNormalization, which takes six times
            # as long as the two apart. It leaves a Sum alone.
            residual = wiring.producers[node.input[0]]
            if residual.op_type == "Add":
                residual.op_type = "Sum"
    replace_nodes(graph, changes)
    model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))


def use_standard_attention(model: onnx.ModelProto) -> None:
    """Replace each MultiHeadAttention with ONNX's Attention, which does not copy the heads apart.

    Args:
        model: Any variant. It is changed in place, and needs opset 23 if it had any.
    """
    nodes = [node for node in model.graph.node if node.op_type == "MultiHeadAttention"]
    for node in nodes:
        heads = attributes_of(node)["num_heads"]
        counts = {"q_num_heads": heads, "kv_num_heads": heads}
        node.CopyFrom(helper.make_node("Attention", node.input, node.output, **counts))
    for opset in model.opset_import:
        if nodes and not opset.domain:
            opset.version = max(opset.version, _ATTENTION_OPSET)
