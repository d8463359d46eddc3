"""Runs the leave-one-source-out protocol, which measures how a recipe does on unseen sources."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from edgefas.data.samples import Sample
from edgefas.detector import Detector
from edgefas.errors import InputError
from edgefas.evaluation.judging import judge_samples
from edgefas.evaluation.metrics import Result, evaluate
from edgefas.training.recipe import Recipe
from edgefas.training.trainer import train

log = logging.getLogger(__name__)


def leave_one_out(
    samples: Sequence[Sample],
    extra: Sequence[Sample],
    recipe: Recipe,
    output: Path,
    locator: str | None,
) -> Iterator[Result]:
    """For each source in turn, train without it and measure on it.

    Models are chosen this way, so the test split takes no part.

    Args:
        samples: The labelled data, from at least two sources.
        extra: Samples that are added to every run and never left out.
        recipe: The settings of every run.
        output: The path from which each run's file name is derived.
        locator: A locator's ONNX file, or None for the built-in one.

    Yields:
        The error rates on each left-out source. Under torchrun only the first process yields.

    Raises:
        InputError: There are fewer than two sources, or `train` refuses a run.
    """
    usable = [sample for sample in samples if sample.split in ("train", "val", None)]
    sources = sorted({sample.source for sample in usable})
    if len(sources) < 2:
        raise InputError("Leaving one source out needs at least two sources.")
    for number, source in enumerate(sources, 1):
        log.info("Leaving out %s (%d of %d).", source, number, len(sources))
        name = re.sub(r"[^\w-]", "_", source)
        path = output.with_stem(f"{output.stem}-{number}-without-{name}")
        rest = [sample for sample in usable if sample.source != source]
        if bundle := train(rest, extra, recipe, path, locator):
            judged_samples = judge_samples(
                Detector(bundle, locator=locator), [s for s in usable if s.source == source]
            )
            yield from (replace(result, source=source) for result in evaluate(judged_samples))
