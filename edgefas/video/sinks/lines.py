"""Writes lines of text to a file descriptor."""

import os

from edgefas.errors import MachineError


class LineWriter:
    """Writes whole lines, even to a disk that fills in the middle of one and is freed later.

    It does not use Python's buffered files, since a blocked pipe would still hold their lock at
    exit.

    Args:
        descriptor: An open file descriptor, which stays the caller's to close.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._unfinished = descriptor, b""

    def __call__(self, line: str) -> None:
        """Write a line, after the rest of one that was cut off.

        Raises:
            BrokenPipeError: The reader has left.
            MachineError: The line could not be written.
        """
        data = f"{line}\n".encode()
        try:
            self._finish()
            self._unfinished = data[os.write(self._descriptor, data) :]
            self._finish()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise MachineError(
                f"Cannot write the events: {error.strerror}. Check the disk that they go to."
            ) from error

    def _finish(self) -> None:
        while self._unfinished:
            self._unfinished = self._unfinished[os.write(self._descriptor, self._unfinished) :]
