"""Rows to Parquet or JSON Lines, a piece at a time."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, get_type_hints

from edgefas._helpers.files import atomic_write, plain_name
from edgefas.errors import InputError, needs_extra
from edgefas.scanning.rows import Row

_ROWS_A_GROUP = 20_000
_Writer = Callable[[BinaryIO, Iterator[dict[str, Any]]], None]


def as_record(path: Path, row: Row) -> dict[str, Any]:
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
            while group := list(itertools.islice(records, _ROWS_A_GROUP)):
                writer.write_table(pyarrow.Table.from_pylist(group, schema))

    return write


class Table:
    def __init__(self, path: Path) -> None:
        """Its faults show now, not after the scan."""
        suffix = path.suffix.lower()
        if suffix not in (".parquet", ".jsonl"):
            raise InputError(f"{path} must end in .parquet or .jsonl. Rename it.")
        self._path, self._write = path, _write_lines if suffix == ".jsonl" else _parquet_writer()

    def write(self, rows: Iterable[tuple[Path, Row]]) -> None:
        with atomic_write(self._path) as file:
            self._write(file, itertools.starmap(as_record, rows))
