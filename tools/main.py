"""Assembles the `edgefas` command, and turns errors into messages and exit statuses."""

import io
import logging
import os
import sys
from typing import Annotated

import typer

from edgefas import __version__
from edgefas._helpers.files import cache_folder
from edgefas._helpers.processor import worker_count
from edgefas.errors import Error, InputError, MachineError, from_os_error
from edgefas.pipeline.images import reuse_decoding_memory

from . import (
    bench,
    calibrate,
    doctor,
    evaluate,
    export,
    predict,
    scan,
    serve,
    stream,
    train,
    train_locator,
)
from .messages import route_messages
from .output import BAD_INPUT, MACHINE_FAULT, drop_unwritten_output

log = logging.getLogger(__name__)
app = typer.Typer(
    help="Face anti-spoofing that says when it does not know.\n\n"
    "Example: edgefas predict photo.jpg",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    predict.predict,
    stream.stream,
    serve.serve,
    scan.scan,
    doctor.doctor,
    calibrate.calibrate,
    export.export,
    bench.bench,
    train.train,
    train_locator.train_locator,
    evaluate.evaluate,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"edgefas {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Declare the options that come before a command's name."""


def _run() -> None:
    if sys.stdout is None:  # The next file to be opened would get its descriptor, and the results.
        sys.stdout = io.StringIO()
        raise InputError("Standard output is closed. To discard it, send it to /dev/null.")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="edgefas")
    except OSError as error:
        raise from_os_error(error, f"Cannot use {error.filename or 'a file'}") from error
    except MemoryError as error:
        raise MachineError("The memory is used up. Free some, or give less at once.") from error


def main() -> None:
    """Run the command that `sys.argv` names, and exit with its status."""
    route_messages()
    reuse_decoding_memory(worker_count())
    # Matplotlib's list of fonts goes with our other cached files, not into the home folder.
    os.environ.setdefault("MPLCONFIGDIR", str(cache_folder() / "matplotlib"))
    try:
        _run()
    except Error as error:
        log.error("Error: %s", error)
        drop_unwritten_output()
        sys.exit(MACHINE_FAULT if isinstance(error, MachineError) else BAD_INPUT)
