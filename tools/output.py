"""Results go to standard output; all else goes to standard error."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def printable(text: object) -> str:
    """A file's name must not be able to steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def reserve_output() -> int:
    """Standard output under a new number. Ray prints its news there, from Python and from C++,
    and that now goes to standard error."""
    results = os.dup(1)
    os.dup2(2, 1)
    return results


def print_json(record: dict[str, Any], file: TextIO | None = None) -> None:
    print(json.dumps(record, allow_nan=False), file=file, flush=True)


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
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
