"""Builds a graph with the Mahalanobis head inside, for servers that cannot call edgefas."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.exporting.formulas import INT32, UINT8, Graph, Shape, Tensor
from edgefas.graphs.derive import derive
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT, NOT_MASK_LOGIT, VARIANCE, Variant
from edgefas.graphs.pixels import first_image
from edgefas.pipeline.refit import FADE, LIFTS, Exemplars
from edgefas.pipeline.views import Views

INPUTS = ("face", "context")
VIEW_NAMES = ("face", "face-and-context")
"""What a face is judged on, with one view and with two."""


class ScoreTensors(NamedTuple):
    """One stage's scores of N faces, as `combine_views` computes them.

    Attributes:
        logit: The mean live logit of the views.
        face_logit: The face view's logit for "not a mask", or else its live logit.
        variance: The mean of DisE's variance.
        distances: The (N, K) squared Mahalanobis distances, summed over the views.
    """

    logit: Tensor
    face_logit: Tensor
    variance: Tensor
    distances: Tensor


def variants_of(stage: Bundle) -> list[Variant]:
    """Return the variants that a stage can be written in."""
    variants = list(stage.description.corrections)
    return [*variants, "int8-arm"] if "int8" in variants else variants


def view_inputs(graph: Graph, views: Views, count: int) -> list[Tensor]:
    """Give a graph a uint8 input for each of the first `count` of a stage's views."""
    shape: Shape = ["faces", views.size, views.size, 3]
    return [graph.input(name, UINT8, shape) for name in INPUTS[:count]]


def _lifted(
    scores: ScoreTensors, exemplars: Exemplars, features: Tensor, is_live: NDArray[np.float32]
) -> ScoreTensors:
    """Apply what `Exemplars.lift` computes, from (V, N, D) features."""
    seen = features.take(list(range(exemplars.views)), 0)
    lengths = (seen * seen).reduce("Sum", 2).then("Sqrt").with_axes(2)
    distances = 1 - (seen / lengths) @ exemplars.centres.transpose(1, 2, 0).copy()
    remoteness = (distances / exemplars.radii.T[:, None].copy()).reduce("Max", 0)
    weights = ((1 - remoteness) / FADE).at_least(0).at_most(1)
    each = weights.with_axes(1) * exemplars.lifts.T.copy()
    lifts = each.reduce("Max", 2).at_least(0) + each.reduce("Min", 2).at_most(0)
    logit, veto, distance = lifts.columns(LIFTS)
    return scores._replace(
        logit=scores.logit + logit,
        face_logit=scores.face_logit + veto,
        distances=scores.distances * (distance.with_axes(1) * -is_live).then("Exp"),
    )


def score_views(
    stage: Bundle, network: onnx.ModelProto, variant: Variant, pixels: Sequence[Tensor]
) -> list[ScoreTensors]:
    """Add a stage's network and its Gaussians to a graph.

    Args:
        stage: The stage. Its second stage, if it has one, is not added.
        network: That variant of the stage's network. It is used up.
        variant: One of the variants that the stage has.
        pixels: One or two views of N faces, which go through the network as one batch.

    Returns:
        The scores on the face view alone and then, if there are two views, on both.
    """
    graph, count, described = pixels[0].graph, len(pixels), stage.description
    place, image = first_image(network.graph)
    if place:  # The network starts with a cast, so each view is cast before they are joined.
        pixels = [view.to(network.graph.node[place - 1].attribute[0].i) for view in pixels]
    outputs = graph.network(network, {image: graph.add("Concat", *pixels, axis=0)})
    features = outputs["features"].then("Reshape", [count, -1, described.features])
    heads = outputs["head"].then("Reshape", [count, -1, described.head_width])
    correction = described.corrections["int8" if variant == "int8-arm" else variant]
    has_own_heads = described.head_width > NOT_MASK_LOGIT

    scores: list[ScoreTensors] = []
    for view, gaussians in enumerate(stage.gaussians[:count]):
        head, feature = heads.take(view, 0), features.take(view, 0)
        logit = head.take(CONTEXT_LOGIT if view and has_own_heads else LOGIT)
        logit += correction.logit_shift[view]
        centred = feature - np.array(gaussians.means, np.float32)[:, None]
        whitened = centred @ np.array(gaussians.factors, np.float32).swapaxes(1, 2)  # (K, N, D)
        distances = (whitened * whitened).reduce("Sum", 2).then("Transpose", perm=[1, 0])
        distances *= correction.distance_scale[view]
        variance = head.take(VARIANCE)
        if view:
            (alone,) = scores
            logit, variance = (alone.logit + logit) / 2, (alone.variance + variance) / 2
            face_logit, distances = alone.face_logit, alone.distances + distances
        else:
            face_logit = head.take(NOT_MASK_LOGIT) if has_own_heads else logit
        scores.append(ScoreTensors(logit, face_logit, variance, distances))
    if stage.refit is None:
        return scores
    is_live = np.array([gaussian.live for gaussian in described.gaussians], np.float32)
    return [
        _lifted(plain, case, features, is_live) if len(case.rows) else plain
        for plain, case in zip(scores, stage.refit.cases, strict=False)
    ]


def standalone(bundle: Bundle, variant: Variant, views: int) -> bytes:
    """Write one stage as a graph that goes from a face's views to its scores.

    Args:
        bundle: The stage. Its second stage, if it has one, is not in the graph.
        variant: One of the variants that the stage has.
        views: How many views the graph takes.

    Returns:
        An ONNX model whose metadata holds the stage's description, thresholds included.
    """
    graph, described = Graph(), bundle.description
    pixels = view_inputs(graph, described.views, views)
    scores = score_views(bundle, derive(bundle.network, variant), variant, pixels)[-1]
    limits = described.thresholds[views - 1]
    per_face = {
        "live_probability": (scores.logit * limits.slope + limits.offset).then("Sigmoid"),
        "confidence": scores.distances.reduce("Min", 1).then("Neg"),
        "uncertainty": scores.variance,
        "logit": scores.logit,
        "face_logit": scores.face_logit,
        "nearest": scores.distances.then("ArgMin", axis=1, keepdims=0).to(INT32),
    }
    outputs: dict[str, tuple[Tensor, Shape]] = {k: (v, ["faces"]) for k, v in per_face.items()}
    outputs["distances"] = scores.distances, ["faces", len(described.gaussians)]
    metadata = {"edgefas": described.model_dump_json(by_alias=True), "card": bundle.card}
    return graph.finish(outputs, metadata)
