"""Results go to standard output; all else goes to standard error."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from edgefas.errors import MachineError

BAD_INPUT, MACHINE_FAULT = 2, 3
"""Exit statuses."""


def printable(text: object) -> str:
    """A file's name must not be able to steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def reserve_output() -> int:
    """Standard output under a new number. Ray prints its news there, from Python and from C++,
    and that now goes to standard error."""
    results = os.dup(1)
    os.dup2(2, 1)
    return results


def _print(text: str, file: TextIO | None = None) -> None:
    try:
        print(text, file=file, flush=True)
    except BrokenPipeError:  # As with any filter, the command ends quietly when its reader leaves.
        raise
    except OSError as error:
        raise MachineError(
            f"Cannot write the results: {error.strerror}. Check the disk that they go to."
        ) from error


def drop_unwritten_output() -> None:
    """Let go of results that cannot be written, which would change the exit status to 120."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_json(record: dict[str, Any], file: TextIO | None = None) -> None:
    _print(json.dumps(record, allow_nan=False), file)


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    headers = (Column(Text(printable(title)), overflow="fold") for title in titles)
    table = Table(*headers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:  # a pipe has no width to wrap at
        console.width = 10_000
    with console.capture() as captured:
        console.print(table)
    _print("\n".join(line.rstrip() for line in captured.get().splitlines()))
