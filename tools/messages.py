"""Sends log lines, warnings and tracebacks to standard error, with passwords removed."""

import io
import logging
import sys
from contextlib import suppress
from typing import TextIO

from edgefas.errors.redaction import redact

from .output import printable


class _Redacted(io.TextIOBase):
    """Wraps standard error, and removes passwords from all that is written to it.

    A message that cannot be written, as on a full disk, is dropped and stops no camera.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(redact(text))
        return len(text)

    def flush(self) -> None:
        with suppress(OSError, ValueError):  # ValueError means that it is closed.
            self._stream.flush()

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up now, since a progress bar swaps it to stay below the messages.
        sys.stderr.write(f"{printable(record.getMessage())}\n")


def route_messages() -> None:
    """Send the log to standard error, and filter all that any Python code writes there."""
    if not isinstance(sys.stderr, _Redacted):
        sys.stderr = _Redacted(sys.stderr or io.StringIO())  # It is None when it is closed.
    log = logging.getLogger("edgefas")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
