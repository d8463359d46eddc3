"""Builds a graph with the Mahalanobis head inside, for servers that cannot call edgefas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgefas.bundle import Bundle
from edgefas.graphs.derive import derive
from edgefas.graphs.editing import constant, rename, replace_all, tidy
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT, NOT_MASK_LOGIT, VARIANCE, Variant
from edgefas.graphs.pixels import first_image

INPUTS = ("face", "context")


def _take_views(graph: onnx.GraphProto, names: Sequence[str], size: int) -> None:
    """Give the graph one input for each view. The views go through the backbone as one batch."""
    place, image = first_image(graph)
    front, parts = [], list(names)
    if place:  # The graph starts with a cast, so each view is cast before they are joined.
        cast = graph.node[place - 1]
        parts = [f"{name}_float" for name in names]
        front = [
            helper.make_node("Cast", [n], [p], to=cast.attribute[0].i)
            for n, p in zip(names, parts, strict=True)
        ]
    for node in graph.node:
        rename(node.input, {image: "all_views"})
    replace_all(
        graph.node, [*front, helper.make_node("Concat", parts, ["all_views"], axis=0), *graph.node]
    )
    shape: list[str | int] = ["faces", size, size, 3]
    replace_all(
        graph.input, [helper.make_tensor_value_info(n, TensorProto.UINT8, shape) for n in names]
    )


def standalone(bundle: Bundle, variant: Variant, views: int) -> bytes:
    """Write one stage as a graph that goes from a face's views to its scores.

    Args:
        bundle: The stage. Its second stage, if it has one, is not in the graph.
        variant: One of the variants that the stage has.
        views: How many views the graph takes.

    Returns:
        An ONNX model whose metadata holds the stage's description, thresholds included.
    """
    described = bundle.description
    model = derive(bundle.network, variant)
    graph = model.graph
    _take_views(graph, INPUTS[:views], described.views.size)

    def add(operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        output = output or f"scores_{len(graph.node)}"
        names = [
            i if isinstance(i, str) else constant(graph, f"{output}_{n}", i)
            for n, i in enumerate(inputs)
        ]
        graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    correction = described.corrections["int8" if variant == "int8-arm" else variant]
    limits = described.thresholds[views - 1]
    means = np.array([g.means for g in bundle.gaussians[:views]])[:, :, None]
    scales = np.sqrt(correction.distance_scale[:views], dtype=np.float32).reshape(-1, 1, 1, 1)
    factors = np.array([g.factors for g in bundle.gaussians[:views]]).swapaxes(2, 3) * scales
    features = add("Reshape", "features", np.array([views, 1, -1, described.features]))
    whitened = add("MatMul", add("Sub", features, means), factors)  # (V, K, N, D)
    by_gaussian = add("ReduceSum", add("Mul", whitened, whitened), np.array([0, 3]), keepdims=0)
    distances = add("Transpose", by_gaussian, output="distances")
    add("Neg", add("ReduceMin", distances, np.array([1]), keepdims=0), output="confidence")
    add(
        "Cast", add("ArgMin", distances, axis=1, keepdims=0), output="nearest", to=TensorProto.INT32
    )

    heads = add("Reshape", "head", np.array([views, -1, described.head_width]))

    def column(view: int, index: int) -> str:
        return add("Gather", add("Gather", heads, np.array(view)), np.array(index), axis=1)

    def mean(parts: Sequence[str], output: str) -> str:
        total = parts[0] if views == 1 else add("Add", *parts)
        return add("Mul", total, np.float32(1 / views), output=output)

    has_own_heads = described.head_width > NOT_MASK_LOGIT
    columns = (LOGIT, CONTEXT_LOGIT if has_own_heads else LOGIT)[:views]
    logits = [
        add("Add", column(view, index), np.float32(correction.logit_shift[view]))
        for view, index in enumerate(columns)
    ]
    if bundle.refit:
        numbers = bundle.refit.numbers[:views]
        products = add("MatMul", features, numbers[:, None, :-1, None].copy())
        changes = add(
            "Add", add("Reshape", products, np.array([views, -1])), numbers[:, -1:].copy()
        )
        logits = [
            add("Add", logit, add("Gather", changes, np.array(view)))
            for view, logit in enumerate(logits)
        ]
    add("Identity", column(0, NOT_MASK_LOGIT) if has_own_heads else logits[0], output="face_logit")
    mean([column(view, VARIANCE) for view in range(views)], "uncertainty")
    logit = mean(logits, "logit")
    odds = add("Add", add("Mul", logit, np.float32(limits.slope)), np.float32(limits.offset))
    add("Sigmoid", odds, output="live_probability")

    scalars = ("live_probability", "confidence", "uncertainty", "logit", "face_logit")
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["faces"]) for name in scalars
    ]
    outputs.append(helper.make_tensor_value_info("nearest", TensorProto.INT32, ["faces"]))
    outputs.append(
        helper.make_tensor_value_info(
            "distances", TensorProto.FLOAT, ["faces", len(described.gaussians)]
        )
    )
    replace_all(graph.output, outputs)
    tidy(graph)
    helper.set_model_props(
        model, {"edgefas": described.model_dump_json(by_alias=True), "card": bundle.card}
    )
    return bytes(model.SerializeToString())
