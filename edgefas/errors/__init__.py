"""Defines the errors that a user or a machine can cause. Each names its cause and its remedy."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from edgefas.errors.redaction import redact, redact_chain

# After these errors the same request can succeed, once the machine is put right.
_MACHINE_REMEDIES = {
    errno.ENOSPC: "Free some space.",
    errno.EDQUOT: "Free some space, or raise the quota.",
    errno.EFBIG: "Raise the limit on a file's size, or use another disk.",
    errno.EROFS: "Mount the disk for writing, or use another.",
    errno.EIO: "Check the disk.",
    errno.ESTALE: "Mount the network share again.",
    errno.ENOMEM: "Free some memory.",
    errno.EMFILE: "Raise the limit on open files (ulimit -n).",
    errno.ENFILE: "Raise the system's limit on open files.",
    errno.EADDRINUSE: "Stop the program that uses the port, or choose another.",
}


class Error(Exception):
    """The base class of every error that is not a bug in edgefas.

    No password is left in its message, or in the exceptions that its traceback shows.

    Example:
        try:
            edgefas.Detector().predict("missing.jpg")
        except edgefas.Error as error:
            print(error)
    """

    def __init__(self, *parts: object) -> None:
        super().__init__(*(redact(part) if isinstance(part, str) else part for part in parts))
        redact_chain(sys.exc_info()[1])


class InputError(Error):
    """A frame, a box, a file or an option cannot be used.

    Example:
        try:
            edgefas.Detector().predict(b"not a picture")
        except edgefas.InputError as error:
            print("Skipped:", error)
    """


class LimitError(InputError):
    """A picture or a batch is past a stated limit."""


class MissingExtraError(InputError):
    """What was asked for needs an optional dependency. The message has the install line."""


class ModelError(Error):
    """A bundle, a locator or a set of Gaussians cannot be used.

    Example:
        try:
            edgefas.Detector("missing.edgefas")
        except edgefas.ModelError as error:
            print(error)
    """


class MachineError(Error):
    """The request was sound, but the machine could not carry it out, as with a full disk.

    Example:
        from edgefas.bundle import Bundle

        try:
            Bundle.load().save("copy.edgefas")
        except edgefas.MachineError as error:
            print("Try again later:", error)
    """


class BackendError(MachineError):
    """A back end cannot run on this machine, or failed while running.

    Example:
        try:
            edgefas.Detector(backend="tensorrt")
        except edgefas.BackendError as error:
            print("The GPU cannot be used:", error)
    """


class StorageError(MachineError):
    """A review store or a scan journal cannot be read or written."""


def from_os_error(error: OSError, problem: str, remedy: str = "Check the path.") -> Error:
    """Turn the operating system's error into ours, telling a full disk from a wrong path.

    Args:
        error: What a read, a write or a bind raised.
        problem: The start of the message, such as "Cannot write a.jpg".
        remedy: The end of the message, if the request was at fault.

    Returns:
        A MachineError or an InputError, for the caller to raise.
    """
    start = f"{problem}: {error.strerror or type(error).__name__}."
    if error.errno in _MACHINE_REMEDIES:
        return MachineError(f"{start} {_MACHINE_REMEDIES[error.errno]}")
    return InputError(f"{start} {remedy}")


def safe_cause(error: Exception) -> str:
    """Describe an error for an event or a log line.

    Another library's message may quote a password with no address around it, which no filter
    can find. So only our own messages and the operating system's words are shown.

    Args:
        error: Any exception.

    Returns:
        A message that is safe to show, or else only the name of the exception's class.
    """
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return redact(error.strerror)
    return type(error).__name__


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into the line that installs it.

    Args:
        extra: The extra that brings what the block imports.

    Raises:
        MissingExtraError: The block imported a module that is not installed.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. In the edgefas checkout, run: pip install '.[{extra}]'"
        ) from error
