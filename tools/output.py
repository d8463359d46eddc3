"""Prints a command's results to standard output, as a table or as JSON Lines."""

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
"""The exit statuses for input that cannot be used, and for a fault of the machine."""


def printable(text: object) -> str:
    """Escape control characters, so that text such as a file's name cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def reserve_output() -> int:
    """Keep standard output for results, and send all other printing to standard error.

    Ray and the GPU's decoder print messages to standard output, from both Python and C++.

    Returns:
        A new file descriptor for the original standard output.
    """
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
    """Discard results that cannot be written, or Python would change the exit status to 120."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_json(record: dict[str, Any], file: TextIO | None = None) -> None:
    """Print one record as a line of JSON.

    Args:
        record: Plain values, with no NaN or infinity.
        file: Where to print. The default is standard output.

    Raises:
        MachineError: The line cannot be written, as on a full disk.
    """
    _print(json.dumps(record, allow_nan=False), file)


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Print a table to standard output.

    Args:
        titles: The title of each column.
        rows: The cells of each row. Control characters in plain strings are escaped.

    Raises:
        MachineError: The table cannot be written, as on a full disk.
    """
    headers = (Column(Text(printable(title)), overflow="fold") for title in titles)
    table = Table(*headers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:  # A pipe has no width to wrap at.
        console.width = 10_000
    with console.capture() as captured:
        console.print(table)
    _print("\n".join(line.rstrip() for line in captured.get().splitlines()))
