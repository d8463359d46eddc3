"""Progress bars, on standard error so that standard output stays machine-readable."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")
console = Console(stderr=True)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    # Rich would send what is printed meanwhile to the bar's stream, even if it is being piped.
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not console.is_terminal,
    ) as progress:
        yield from progress.track(items, total, description=description)
