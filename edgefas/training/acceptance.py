"""Measures a new model on its validation faces, and refuses one that is useless."""

from collections.abc import Sequence
from pathlib import Path

from edgefas._helpers.files import StrPath
from edgefas.bundle import Bundle
from edgefas.data.samples import Sample
from edgefas.detector import Detector
from edgefas.errors import ModelError
from edgefas.evaluation.judging import judge_samples
from edgefas.evaluation.summary import Summary, summarise
from edgefas.training.checkpoint import checkpoint_of


def validation_summary(
    bundle: Bundle, samples: Sequence[Sample], locator: StrPath | None
) -> Summary:
    """Judge the validation split as `edgefas evaluate` does.

    Args:
        bundle: The new model.
        samples: The samples of both splits.
        locator: A locator's ONNX file, or None for the built-in one.

    Returns:
        The summary. The thresholds were set on the same faces, so other faces will do worse.
    """
    validation = [sample for sample in samples if sample.split == "val"]
    with Detector(bundle, "cpu", locator=locator) as detector:
        return summarise(detector, judge_samples(detector, validation, all_levels=True))


def refuse_useless(summary: Summary, min_lead: float | None, output: Path) -> None:
    """Refuse a model that lets live faces in hardly more often than attacks.

    That covers a model that guesses, one that lets nobody in, and one that lets everybody in.

    Args:
        summary: The model's figures on the validation split.
        min_lead: The least difference between the two shares, or None to accept any model.
        output: Where the bundle would go.

    Raises:
        ModelError: The model is useless.
    """
    lead = (summary.live.share or 0) - (summary.attacks.share or 0)
    if min_lead is not None and lead < min_lead:
        raise ModelError(
            f"The model is useless: it lets in {summary.live} of the live faces and "
            f"{summary.attacks} of the attacks. Nothing was written to {output}, and "
            f"{checkpoint_of(output)} is kept. Check the labels, add data or raise schedule.steps, "
            "and train to another output. To write this model anyway, run the same command with "
            "--set targets.min_lead=null."
        )
