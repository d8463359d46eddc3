"""Atomic writes, and the folder for what edgefas can make or fetch again."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

from edgefas.errors import InputError

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file that appears under `path` whole or not at all."""
    path = Path(path)
    draft = path.with_name(f".edgefas-{secrets.token_hex(8)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a writable place with free space."
        ) from error


def plain_name(name: object) -> str:
    """As text that can be written in UTF-8, which a file's name need not be."""
    return str(name).encode(errors="backslashreplace").decode()


def cache_folder() -> Path:
    return Path(os.environ.get("EDGEFAS_CACHE") or platformdirs.user_cache_dir("edgefas"))


def check_suffix(output: Path | None, suffix: str) -> None:
    """A slip on the command line must not write a report over a model or a manifest."""
    if output and output.suffix.lower() != suffix:
        raise InputError(f"{output} must end in {suffix}. Rename it.")
