"""From float networks to a bundle that has passed the parity gate. Training and export use this."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.data.faces import FaceViews
from edgefas.exporting.parity import Comparison, Parity
from edgefas.exporting.quantise import quantise
from edgefas.pipeline.scores import Correction


@dataclass(frozen=True)
class FloatStage:
    """What one stage is built from."""

    model: onnx.ModelProto
    """Its float network. Quantising changes it."""
    batches: Iterable[NDArray[np.uint8]]
    """Pictures that calibrate INT8."""
    cuts: Sequence[FaceViews]
    """The faces on which its forms are compared. `cut_again` gives a second stage the first's."""
    draft: Callable[[bytes], Bundle]
    """Makes the stage, with its Gaussians, around the network that it will store."""
    base: Correction | None = None
    """The correction that `model` needs, if it is not the trained network itself."""
    quantised: bytes | None = None
    """An INT8 graph of `model` to store as it is, in place of a new one."""


def build_bundle(
    stages: Sequence[FloatStage],
    precision: str,
    finish: Callable[[Bundle], Bundle] = lambda bundle: bundle,
) -> tuple[Bundle, list[Parity]]:
    """Quantise each stage, fit a correction for each of its forms, and apply the parity gate.

    Args:
        stages: The first stage, and the second if there is one.
        precision: Of the stored weights, "int8" or "fp32".
        finish: Sets the thresholds of the whole bundle, once the corrections are known.

    Returns:
        The bundle, and how each form of each stage differs from its float network.

    Raises:
        ModelError: A form has drifted from its float network.
        InputError: Most of the faces fail the quality gates.
    """
    comparisons = []
    for stage in stages:
        reference = graph = stage.model.SerializeToString()
        if precision == "int8":
            graph = stage.quantised or quantise(stage.model, stage.batches).SerializeToString()
        comparisons.append(Comparison(reference, stage.draft(graph), stage.cuts, stage.base))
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
