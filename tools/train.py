"""Defines `edgefas train`, which trains an anti-spoofing model."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edgefas.data.samples import TRAINING_FRAMES
from edgefas.errors import needs_extra
from edgefas.pipeline.locator import Locator

from . import options
from .evaluate import print_results, print_summary
from .output import print_json

log = logging.getLogger(__name__)


def train(
    data: options.Data,
    output: options.Output = Path("runs/model.edgefas"),
    recipe: Annotated[
        str, Option(help="starter, single, site, teacher, ca-fas, dise, or a YAML file.")
    ] = "starter",
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change the recipe. Can be repeated."),
    ] = None,
    scenes: Annotated[
        Path | None, Option(help="Everyday photographs, whose faces are added as live.")
    ] = None,
    sources: options.Sources = None,
    exclude: options.Exclude = None,
    leave_one_out: Annotated[
        bool,
        Option("--leave-one-out", help="Train without each source in turn, and measure on it."),
    ] = False,
    frames_per_video: options.FramesPerVideo = TRAINING_FRAMES,
    locator: options.LocatorName = None,
    json: options.Json = False,
) -> None:
    """Train a model, measure it, and write its bundle. Run it again to resume.

    Example: edgefas train manifest.csv -o door.edgefas --set schedule.steps=2000
    """
    with needs_extra("train"):
        from edgefas.data.scenes import live_scene_faces
        from edgefas.data.sources import load_samples, select
        from edgefas.evaluation.summary import Summary
        from edgefas.training import protocols, trainer
        from edgefas.training.descent import describe_descent
        from edgefas.training.loop import process_group
        from edgefas.training.recipe import load_recipe

    settings = load_recipe(recipe, changes or (), output.stem)
    samples = select(load_samples(data, frames_per_video), sources or (), exclude or ())
    extra = live_scene_faces(scenes, Locator.load(locator)) if scenes else []
    record: dict[str, Any] = {"bundle": str(output)}

    def show(summary: Summary) -> None:
        log.info("These figures are from the validation faces, which also set the thresholds.")
        if json:
            record.update(summary=asdict(summary))
        else:
            print_summary(summary)

    with process_group():
        if leave_one_out:
            if results := list(protocols.leave_one_out(samples, extra, settings, output, locator)):
                print_results(results, json)
        elif bundle := trainer.train(samples, extra, settings, output, locator, show):
            log.info("\n  ".join(["It descends from:", *describe_descent(settings, locator)]))
            log.info("Wrote %s. %s", output, bundle.description.thresholds_note)
            if json:
                print_json(record | bundle.description.model_dump(mode="json", by_alias=True))
