"""The `edgefas` command."""

import io
import logging
import sys

import typer

from edgefas.errors import Error
from edgefas.images import reuse_decoding_memory
from edgefas.processor import worker_count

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
from .output import printable

BAD_INPUT = 2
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


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up now, since a progress bar swaps it to stay below the messages.
        print(printable(record.getMessage()), file=sys.stderr)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("edgefas")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    reuse_decoding_memory(worker_count())
    try:
        app(prog_name="edgefas")
    except Error as error:
        log.error("Error: %s", error)
        sys.exit(BAD_INPUT)
