"""The errors that a user can cause. Each message names the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Base of every error that is the caller's to mend, as opposed to a bug in edgefas."""


class InputError(Error):
    """A frame, a box, a file or an option cannot be used."""


class LimitError(InputError):
    """A picture or a batch is past a stated limit."""


class ModelError(Error):
    """A bundle, a locator or a set of Gaussians cannot be used."""


class BackendError(Error):
    """A back end cannot run on this machine, or failed while running."""


def safe_cause(error: Exception) -> str:
    """Another library's message might hold an address, password and all, so only ours is shown."""
    return str(error) if isinstance(error, Error) else type(error).__name__


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into the line that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Error(
            f"{error.name} is not installed. In the edgefas checkout, run: pip install '.[{extra}]'"
        ) from error
