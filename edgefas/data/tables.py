"""Reads CSV files in the many forms in which people and spreadsheets save them."""

import csv
import io
import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from edgefas._helpers.files import read_text
from edgefas.errors import InputError

_TITLE_LINES = 20


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, [cell.strip() for cell in row]


def read_table(path: Path, required: Collection[str]) -> list[tuple[str, dict[str, str]]]:
    """Read the rows below a CSV file's header. The separator and the header's line are detected.

    Args:
        path: The file.
        required: The columns that the header must have, in lower case.

    Returns:
        For each row, its file and line for messages, and its cells by lower-case column name.

    Raises:
        InputError: The file cannot be read, lacks a column, or has an ambiguous row.
    """
    text = read_text(path)
    try:
        for separator in ",;\t|":
            rows = _rows(text, separator)
            for _, cells in itertools.islice(rows, _TITLE_LINES):
                header = [cell.lower() for cell in cells]
                if set(required) <= set(header):
                    return _records(path, header, rows)
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}.") from error
    raise InputError(f"{path} needs a header row with the columns {', '.join(required)}.")


def _records(
    path: Path, header: list[str], rows: Iterator[tuple[int, list[str]]]
) -> list[tuple[str, dict[str, str]]]:
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"{path} has the column {repeated.pop()!r} twice. Remove one.")
    records = []
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than the header has. Quote commas.")
        if any(cells) and [cell.lower() for cell in cells] != header:
            row = dict(itertools.zip_longest(header, cells[: len(header)], fillvalue=""))
            records.append((f"{path}, line {line}", row))
    filled = [(place, cell) for place, row in records for cell in row.values()]
    if any(re.fullmatch(r"-?\d+,\d+", cell) for _, cell in filled):
        for place, cell in filled:
            if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell):
                raise InputError(
                    f"{place}: beside decimal commas, {cell} is ambiguous. Leave out the point."
                )
    return records


def numbers(row: dict[str, str], columns: Sequence[str]) -> tuple[float, ...]:
    """Parse cells as numbers. A decimal comma is accepted, unless it could separate thousands.

    Args:
        row: A row from `read_table`.
        columns: The cells to parse.

    Raises:
        InputError: A cell is not a finite number.
    """
    values = []
    for column in columns:
        cell = row.get(column, "")
        try:
            value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or len(cell.partition(",")[2]) == 3:
            raise InputError(f"{column} is {cell!r}. Write a plain number, such as 1234.5.")
        values.append(value)
    return tuple(values)


def relative_path(table: Path, cell: str) -> Path:
    """Resolve the path in `cell`, with either kind of slash, from the folder of `table`."""
    return table.parent / cell.replace("\\", "/")
