from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from edgefas import ModelError
from edgefas.data.sources import load_samples
from edgefas.exporting.parity import Comparison, Parity
from edgefas.fitting.stages import first_cuts
from edgefas.graphs.derive import derive
from edgefas.pipeline.scores import Correction
from tests.toy_stages import with_limits


@pytest.mark.parametrize(
    ("faces", "flips", "passes"), [(7, 1, True), (7, 2, False), (400, 14, False)]
)
def test_the_face_on_the_threshold_alone_fails_no_gate(faces, flips, passes):
    assert (Parity("fp16", faces, 1 - flips / faces, 0, 0, flips / faces).faults() == []) == passes


@pytest.mark.parametrize(
    ("changed", "to_live", "of_attacks", "fault"),
    [
        (13, 0, 0, None),
        (13, 8, 2, None),
        (9, 9, 0, "2.2% of the faces become live"),
        (3, 3, 3, "2.0% of the attacks become live"),
    ],
)
def test_a_change_towards_live_counts_for_more(changed, to_live, of_attacks, fault):
    faults = Parity("int8", 400, 1 - changed / 400, 0, 0, 0, 0, to_live, 150, of_attacks).faults()
    assert [text.partition(" (")[0] for text in faults] == ([fault] if fault else [])


@pytest.fixture(scope="module")
def face_views(cascade, striped):
    return list(first_cuts(cascade, load_samples(striped)))


def with_head_scaled(stage, factors):
    """The stage in FP32, with each column of its head multiplied by a factor."""
    model = derive(stage.network, "fp32")
    for node in model.graph.node:
        node.output[:] = ["exact" if name == "head" else name for name in node.output]
    model.graph.initializer.append(numpy_helper.from_array(np.float32(factors), "factors"))
    model.graph.node.append(helper.make_node("Mul", ["exact", "factors"], ["head"]))
    onnx.checker.check_model(model)
    return replace(stage.changed(precision="fp32"), network=model.SerializeToString())


def gate(stage, factors, face_views):
    reference = with_head_scaled(stage, [1] * len(factors)).network
    comparison = Comparison(reference, with_head_scaled(stage, factors), face_views)
    return comparison.gate(comparison.corrected())


@pytest.mark.parametrize("column", [0, 2, 3])
def test_every_logit_is_compared_though_no_verdict_changes(cascade, face_views, column):
    with pytest.raises(ModelError, match=r"FP32: [\d.]+% is the mean error of one of its logits"):
        gate(cascade.second, 1 + (np.arange(4) == column), face_views)


def test_an_exact_variant_passes_and_counts_the_attacks(cascade, face_views):
    parity = gate(cascade.second, [1] * 4, face_views)[-1]
    attacks = sum(item.face.sample.label == "replay" for item in face_views[1::2])
    assert (parity.same_verdict, parity.logit_error, parity.attacks) == (1, 0, attacks)


def test_attacks_that_become_live_are_refused_though_few_verdicts_change(cascade, face_views):
    """Two faces cross the live threshold. That passes, unless they are labelled as attacks."""
    stage, exact = with_head_scaled(cascade.second, [1] * 4), Correction.none(2)
    scores = Comparison(stage.network, stage, face_views).stored.scores(stage, exact)
    judged = list(enumerate(scores))[1::2]
    live = sorted((item.logit, row) for row, item in judged if stage.policy().judge(item).is_live)
    (lowest, first), (second_lowest, second), (third_lowest, _) = live[:3]
    threshold = (second_lowest + third_lowest) / 2
    shifted = exact.model_copy(update={"logit_shift": (threshold - lowest + 0.01,) * 2})
    drifted = with_limits(stage, live_logit=threshold).changed(
        corrections={"fp16": exact, "fp32": shifted}
    )

    def gate_with(label):
        relabelled = list(face_views)
        for row in (first, second):
            face = face_views[row].face
            face = replace(face, sample=replace(face.sample, label=label))
            relabelled[row] = face_views[row]._replace(face=face)
        return Comparison(stage.network, stage, relabelled).gate(drifted)

    assert gate_with("live")[-1].turned_live == 2
    with pytest.raises(ModelError, match=r"FP32: [\d.]+% of the attacks become live [^;]*$"):
        gate_with("print")


def test_a_first_stage_is_judged_by_the_verdicts_of_both(cascade, face_views, table):
    reference = with_head_scaled(cascade, [1, 1]).network
    comparison = Comparison(reference, with_head_scaled(cascade, [1, 1]), face_views)
    bundle = comparison.corrected()
    # The shift makes some faces clearly live that the float network passes to the second stage.
    eager = {
        variant: correction.model_copy(update={"logit_shift": (0.2, 0.2)})
        for variant, correction in bundle.description.corrections.items()
    }
    bundle = bundle.changed(corrections=eager)
    assert comparison.gate(bundle, table.second)[-1].same_verdict == 1
    stricter = replace(bundle, second=with_limits(bundle.second, min_face_logit=99))
    with pytest.raises(ModelError, match="of the faces become live"):
        comparison.gate(stricter, table.second)
