"""Defines `edgefas train-locator`, which trains the network that finds faces."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgefas.errors import needs_extra

from . import options
from .output import print_json

log = logging.getLogger(__name__)


def train_locator(
    scenes: Annotated[Path, Argument(help="Everyday photographs, perhaps with a boxes.csv.")],
    teacher: Annotated[
        Path, Option(help="A YuNet ONNX file, whose faces and features are learnt.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The ONNX file to write.")] = Path(
        "runs/locator.onnx"
    ),
    frames: Annotated[
        list[str] | None, Option(help="Anti-spoofing data whose training frames are added.")
    ] = None,
    steps: Annotated[int, Option(min=1, help="Training steps, of 16 pictures each.")] = 24_000,
    start_from: Annotated[
        Path | None, Option(help="A locator to continue from: its .onnx or its .safetensors.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Train a face locator and write it in INT8. Run it again to resume.

    Example: edgefas train-locator scenes/ --teacher yunet.onnx
    """
    with needs_extra("train"):
        from edgefas.data.sources import load_samples
        from edgefas.training.locator import trainer
        from edgefas.training.loop import is_leader, process_group

    with process_group():
        trainer.train_locator(
            scenes, load_samples(frames or []), teacher, output, steps, start_from
        )
    if is_leader():
        log.info("Wrote %s.", output)
        if json:
            print_json({"locator": str(output)})
