"""Shows progress bars on standard error, so that standard output stays machine-readable."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")
console = Console(stderr=True)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Yield some items while showing a progress bar, if standard error is a terminal.

    Args:
        items: What to go through.
        description: The text beside the bar.
        total: How many items there are, if `items` has no length.
    """
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    # By default Rich sends all printed text to the bar's stream, even when the output is piped.
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not console.is_terminal,
    ) as progress:
        yield from progress.track(items, total, description=description)
