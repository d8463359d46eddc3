"""Progress bars, on standard error so that standard output stays machine-readable."""

from collections.abc import Iterable
from typing import TypeVar

import rich.progress
from rich.console import Console

T = TypeVar("T")
console = Console(stderr=True)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return rich.progress.track(
        items, description, total, console=console, transient=True, disable=not console.is_terminal
    )
