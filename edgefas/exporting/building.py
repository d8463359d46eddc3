"""Builds from float networks a bundle that passes the parity gate, for training and export."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.data.faces import FaceViews
from edgefas.exporting.parity import Comparison, Parity
from edgefas.exporting.quantise import quantise
from edgefas.graphs.networks import StoredPrecision
from edgefas.pipeline.scores import Correction


@dataclass(frozen=True)
class FloatStage:
    """What one stage of a bundle is built from.

    Attributes:
        model: The float network. Quantising changes it.
        batches: The pictures that calibrate INT8.
        face_views: The faces on which the variants are compared. A second stage must get the same
            faces as the first, cut to its own views.
        draft: Makes the stage, with its Gaussians, from the serialised network that it will store.
        base: The correction that `model` needs, if it is not the trained network itself.
        quantised: An INT8 graph of `model` to store as it is, in place of a new one.
    """

    model: onnx.ModelProto
    batches: Iterable[NDArray[np.uint8]]
    face_views: Sequence[FaceViews]
    draft: Callable[[bytes], Bundle]
    base: Correction | None = None
    quantised: bytes | None = None


def build_bundle(
    stages: Sequence[FloatStage],
    precision: StoredPrecision,
    finish: Callable[[Bundle], Bundle] = lambda bundle: bundle,
) -> tuple[Bundle, list[Parity]]:
    """Quantise each stage, fit a correction for each of its variants, and apply the parity gate.

    Args:
        stages: The first stage, and the second if there is one.
        precision: The precision of the stored weights, "int8" or "fp32".
        finish: Sets the thresholds of the whole bundle, once the corrections are known.

    Returns:
        The bundle, and how each variant of each stage differs from its float network.

    Raises:
        ModelError: A variant has drifted from its float network.
        InputError: Most of the faces fail the quality gates.
    """
    comparisons = []
    for stage in stages:
        reference = graph = stage.model.SerializeToString()
        if precision == "int8":
            graph = stage.quantised or quantise(stage.model, stage.batches).SerializeToString()
        comparisons.append(Comparison(reference, stage.draft(graph), stage.face_views, stage.base))
    first, *later = comparisons
    if not later:
        bundle = finish(first.corrected())
        return bundle, first.gate(bundle)
    (second,) = later
    bundle = finish(replace(first.corrected(), second=second.corrected()))
    # The second stage is judged on every face, since it confirms every live track. The quality
    # gates are the first stage's, as in a Detector.
    alone = bundle.stages[1].changed(gates=bundle.description.gates)
    return bundle, first.gate(bundle, second.stored) + second.gate(alone, stage=1)
