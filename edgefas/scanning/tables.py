"""Writes a scan's rows as Parquet or JSON Lines, without holding them all in memory."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, get_type_hints

from edgefas._helpers.files import atomic_write, plain_name
from edgefas.errors import InputError, needs_extra
from edgefas.scanning.rows import Row

_ROWS_PER_GROUP = 20_000
_Writer = Callable[[BinaryIO, Iterator[dict[str, Any]]], None]


def as_record(path: Path, row: Row) -> dict[str, Any]:
    """Return a row's columns by name, with its file's path first.

    Args:
        path: The file that was scanned.
        row: One of its rows.
    """
    return {"file": plain_name(path), **row._asdict()}


def _write_lines(file: BinaryIO, records: Iterator[dict[str, Any]]) -> None:
    file.writelines(f"{json.dumps(record, allow_nan=False)}\n".encode() for record in records)


def _parquet_writer() -> _Writer:
    with needs_extra("scan"):
        import pyarrow
        from pyarrow import parquet
    types = {int: "int64", float: "float64"}
    columns = {"file": str, **get_type_hints(Row)}
    schema = pyarrow.schema([(name, types.get(kind, "string")) for name, kind in columns.items()])

    def write(file: BinaryIO, records: Iterator[dict[str, Any]]) -> None:
        with parquet.ParquetWriter(file, schema) as writer:
            while group := list(itertools.islice(records, _ROWS_PER_GROUP)):
                writer.write_table(pyarrow.Table.from_pylist(group, schema))

    return write


class Table:
    """A scan's output file. It is made before the scan, so that a wrong name fails early.

    Args:
        path: Where to write. Its suffix chooses the format.

    Raises:
        InputError: The suffix is neither .parquet nor .jsonl, or Parquet's extra is missing.
    """

    def __init__(self, path: Path) -> None:
        suffix = path.suffix.lower()
        if suffix not in (".parquet", ".jsonl"):
            raise InputError(f"{path} must end in .parquet or .jsonl. Rename it.")
        self._path, self._write = path, _write_lines if suffix == ".jsonl" else _parquet_writer()

    def write(self, rows: Iterable[tuple[Path, Row]]) -> None:
        """Replace the file, atomically.

        Args:
            rows: Each row, with the path of the file that it came from.

        Raises:
            InputError: The path cannot be written.
            MachineError: The disk is full, read-only or failing.
        """
        with atomic_write(self._path) as file:
            self._write(file, itertools.starmap(as_record, rows))
