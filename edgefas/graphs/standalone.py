"""A graph with the Mahalanobis head inside, for servers that cannot call edgefas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgefas.bundle import Bundle
from edgefas.graphs.derive import derive
from edgefas.graphs.editing import constant, rename, replace_all, tidy
from edgefas.graphs.pixels import first_image
from edgefas.networks import Form

INPUTS = ("face", "context")


def _take_views(graph: onnx.GraphProto, names: Sequence[str], size: int) -> None:
    """One input for each view; they go through the backbone as one batch."""
    place, image = first_image(graph)
    front, parts = [], list(names)
    if place:  # each is cast before they are joined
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


def standalone(bundle: Bundle, form: Form, views: int) -> bytes:
    """Judges on `views` views. Its metadata holds the bundle's description, thresholds included."""
    described = bundle.description
    model = derive(bundle.network, form)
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

    correction = described.corrections["int8" if form == "int8-arm" else form]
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

    shifts = np.array([[(shift, 0)] for shift in correction.logit_shift[:views]], np.float32)
    heads = add("Add", add("Reshape", "head", np.array([views, -1, 2])), shifts)
    mean = add("ReduceMean", heads, np.array([0]), keepdims=0)
    add("Gather", add("Gather", heads, np.array(0)), np.array(0), axis=1, output="face_logit")
    add("Gather", mean, np.array(1), axis=1, output="uncertainty")
    logit = add("Gather", mean, np.array(0), axis=1, output="logit")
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
    helper.set_model_props(model, {"edgefas": described.model_dump_json(), "card": bundle.card})
    return bytes(model.SerializeToString())
