"""A two-stage bundle that is quick to run, for tests of everything around the networks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgefas.bundle import Bundle
from edgefas.pipeline.scores import Correction

TOY = Path(__file__).with_name("stored") / "bundle-1.edgefas"


def with_limits(bundle, **limits):
    """The same stage with these thresholds, for any number of views."""
    thresholds = [limit.model_copy(update=limits) for limit in bundle.description.thresholds]
    return bundle.changed(thresholds=thresholds)


def two_stages(first=None):
    """The second stage is the first with a head of four columns, whose three logits are equal.

    The first finds nothing clear unless its logit is beyond 1,000, so every face is asked twice.
    """
    first = first or Bundle.load(TOY)
    model = onnx.load_model_from_string(first.network)
    for node in model.graph.node:
        node.output[:] = ["two_columns" if name == "head" else name for name in node.output]
    model.graph.initializer.append(numpy_helper.from_array(np.array([0, 1, 0, 0]), "columns"))
    model.graph.node.append(
        helper.make_node("Gather", ["two_columns", "columns"], ["head"], axis=1)
    )
    model.graph.output[1].type.tensor_type.shape.dim[1].dim_value = 4

    def widened(rows):
        return np.concatenate([rows, rows[..., [-1, -1]]], -1)

    corrections: dict[str, Correction] = dict(first.description.corrections)
    del corrections["int8-tensorrt"]
    second = replace(
        first.changed(head_width=4, corrections=corrections),
        network=model.SerializeToString(),
        golden_outputs=widened(first.golden_outputs),
        known_attacks=tuple(map(widened, first.known_attacks)),
        known_live=tuple(map(widened, first.known_live)),
    )
    return replace(with_limits(first, live_logit=1000, spoof_logit=-1000), second=second)
