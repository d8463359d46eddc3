"""Defines `edgefas scan`, which turns an archive of recordings into a table of tracks."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from edgefas.errors import needs_extra
from edgefas.pipeline.policy import MIN_FACE_SIZE
from edgefas.settings import DetectorSettings

from . import options
from .output import BAD_INPUT, print_json, reserve_output

log = logging.getLogger(__name__)


def scan(
    archive: Annotated[list[Path], typer.Argument(help="Videos, images, and folders to search.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .parquet or .jsonl file to write.")
    ],
    model: options.Model = None,
    backend: options.Backend = options.BackendName.AUTO,
    locator: options.LocatorName = None,
    min_face_size: options.MinFaceSize = MIN_FACE_SIZE,
    strictness: options.Strictness = options.StrictnessName.BALANCED,
    ray: options.Ray = None,
    json: options.Json = False,
) -> None:
    """Write a row for each track in an archive. Run it again to resume, or to add new files.

    Example: edgefas scan recordings/ -o tracks.parquet
    """
    with needs_extra("scan"):
        from edgefas.scanning import scanner

    pool: scanner.Pool = scanner.on_this_machine
    if ray:
        with needs_extra("ray"):
            from edgefas.cluster.scanning import on_cluster
        pool = partial(on_cluster, ray)
    settings = DetectorSettings(
        model=model,
        backend=backend.value,
        locator=locator,
        min_face_size=min_face_size,
        strictness=strictness.value,
    )
    failed, results = 0, os.fdopen(reserve_output(), "w") if ray else None
    for path, scanned in scanner.scan(archive, output, settings, pool):
        if scanned.error:
            failed += 1
            log.error("Error: %s", scanned.error)
        if json:
            record = {"file": str(path), "tracks": len(scanned.rows), "error": scanned.error}
            print_json(record, results)
    log.info("Wrote %s.%s", output, f" {failed} could not be read whole." if failed else "")
    if failed:
        raise typer.Exit(BAD_INPUT)
