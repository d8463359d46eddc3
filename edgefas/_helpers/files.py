"""Checks paths, writes files atomically, and finds the cache folder."""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from edgefas._helpers import limits
from edgefas.errors import InputError, from_os_error
from edgefas.errors.redaction import looks_like_address

StrPath = str | os.PathLike[str]
_DRAFT = ".edgefas-{}.part"
_MAX_SWEEP_SHARE = 0.02
"""The share of the time that sweeps may take. Listing a large folder at each write is too slow."""
_next_sweep: dict[Path, float] = {}


def refuse_address(path: StrPath) -> None:
    """Refuse a camera's address that was given as a path, before a file is named after it.

    Args:
        path: What the user gave as a path.

    Raises:
        InputError: The path looks like an address, and no file or folder has that name.
    """
    if looks_like_address(os.fspath(path)) and not os.path.lexists(path):
        raise InputError(
            f"{path} is an address, but a file or a folder is needed here. "
            "For a camera, use edgefas stream."
        )


def checked_path(value: object, name: str) -> Path:
    """Take a caller's argument as a path.

    Args:
        value: What was passed.
        name: The argument's name, for the message.

    Raises:
        InputError: It is not a path, is an address, or is one that the system cannot look up.
    """
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} is a path, not {type(value).__name__}.")
    path = Path(os.fsdecode(value))
    refuse_address(os.fsdecode(value))
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except OSError as error:
        raise from_os_error(error, f"Cannot use {path}") from error
    except ValueError as error:
        raise InputError(f"{name} is not a path: {error}.") from error
    return path


def make_folder(folder: Path, private: bool = False) -> None:
    """Make a folder, and any that are missing above it.

    Args:
        folder: The folder, which may exist already.
        private: Let only the owner open the new folders.

    Raises:
        InputError: The path is an address.
        OSError: A folder cannot be made.
    """
    refuse_address(folder)
    for missing in reversed([each for each in (folder, *folder.parents) if not each.is_dir()]):
        missing.mkdir(0o700 if private else 0o777, exist_ok=True)


def create_file(path: Path, private: bool = False, buffering: int = -1) -> BinaryIO:
    """Open a new binary file for writing.

    Args:
        path: The file, which must not exist.
        private: Let only the owner read it, from the moment that it is made.
        buffering: As for `open`.

    Raises:
        OSError: It exists already, or cannot be made.
    """
    mode = 0o600 if private else 0o666
    return open(path, "xb", buffering, opener=lambda name, flags: os.open(name, flags, mode))


def remove_leftovers(folder: Path) -> None:
    """Delete the drafts that killed processes left in a folder.

    A writer holds a lock on its draft, and the kernel drops that lock when the writer dies. So
    no clock is needed to tell a leftover from another process's work in progress.

    Args:
        folder: The folder to sweep. It is skipped if it was swept a moment ago.
    """
    started = time.monotonic()
    if started < _next_sweep.get(folder, 0):
        return
    for draft in folder.glob(_DRAFT.format("*")):
        with suppress(OSError), draft.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.unlink()
    _next_sweep.clear()
    _next_sweep[folder] = started + (time.monotonic() - started) / _MAX_SWEEP_SHARE


def _new_draft(folder: Path, private: bool) -> tuple[Path, BinaryIO]:
    while True:
        draft = folder / _DRAFT.format(secrets.token_hex(8))
        file = create_file(draft, private)
        with suppress(OSError):  # Where locks do not work, no draft is taken for a leftover.
            fcntl.flock(file, fcntl.LOCK_EX)
        if draft.exists():  # Another writer may have swept it before it was locked.
            return draft, file
        file.close()


@contextmanager
def atomic_write(path: StrPath, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that appears under `path` whole or not at all.

    Args:
        path: Where it goes. Missing folders are made, and an older file is replaced.
        private: Let only the owner read it. Use this for anything that shows a face.

    Yields:
        A hidden draft beside `path`, which takes its name when the block ends without an error.

    Raises:
        InputError: The path is a folder or a device, or this user may not write there.
        MachineError: The disk is full, read-only or failing.
    """
    path = Path(path)
    refuse_address(path)
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        make_folder(path.parent, private)
        remove_leftovers(path.parent)
        draft, file = _new_draft(path.parent, private)
        try:
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise from_os_error(error, f"Cannot write {path}", "Choose a writable place.") from error


def plain_name(name: object) -> str:
    """Return a name as valid UTF-8 text, escaping the bytes of a file name that is not."""
    return str(name).encode(errors="backslashreplace").decode()


def cache_folder() -> Path:
    """Return the folder for files that can be made again: EDGEFAS_CACHE, or the user's cache."""
    return Path(os.environ.get("EDGEFAS_CACHE") or platformdirs.user_cache_dir("edgefas"))


def check_suffix(output: Path | None, suffix: str) -> None:
    """Check an output's suffix, so that a typing slip cannot write over a model or a manifest.

    Args:
        output: The file to write, or None if the user asked for none.
        suffix: The required suffix, in lower case and with its dot.

    Raises:
        InputError: The file has another suffix.
    """
    if output and output.suffix.lower() != suffix:
        raise InputError(f"{output} must end in {suffix}. Rename it.")


def read_text(path: Path, max_bytes: int = limits.TABLE_BYTES) -> str:
    """Read a user's UTF-8 text file, which may start with a byte order mark.

    Args:
        path: The file.
        max_bytes: The largest size to accept.

    Raises:
        InputError: The file is missing, too large or not UTF-8.
        MachineError: The disk is failing.
    """
    refuse_address(path)
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is past the limit of {max_bytes:,} bytes. Check the path.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise from_os_error(error, f"Cannot read {path}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
