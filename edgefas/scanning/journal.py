"""What a scan has finished, kept beside its output, so that it resumes and can be run again."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from edgefas._helpers.database import Database
from edgefas.errors import InputError
from edgefas.scanning.rows import Row, Scanned

_SCHEMA = "CREATE TABLE files (path BLOB PRIMARY KEY, name BLOB, stamp TEXT, rows TEXT NOT NULL)"


def _key(path: Path) -> bytes:
    return os.fsencode(os.path.abspath(path))  # noqa: PTH100 (links stay apart)


class Journal:
    def __init__(self, output: Path, fingerprint: str) -> None:
        path = output.with_name(f"{output.name}.journal")
        if output.exists() and not path.exists():
            raise InputError(f"{output} exists, and no scan's journal lies beside it. Move it.")
        self._database, self._fingerprint = Database(path, "scan journal", b"efSc"), fingerprint
        self._database.create(_SCHEMA)

    def unfinished(self, files: Iterable[Path]) -> dict[Path, str]:
        """Those that are new, have changed, failed, or were judged with other settings.

        Each has its stamp from before the scan, so a file that is still growing is scanned again.
        """
        stamps = {}
        with self._database.transaction() as database:
            for path in files:
                stamp = ""
                with suppress(OSError):  # scanning it will say why
                    file = path.stat()
                    stamp = f"{file.st_size} {file.st_mtime_ns} {self._fingerprint}"
                query = "SELECT 1 FROM files WHERE path = ? AND stamp = ?"
                if not database.execute(query, (_key(path), stamp)).fetchone():
                    stamps[path] = stamp
        return stamps

    def record(self, results: Iterable[tuple[Path, str, Scanned]]) -> None:
        with self._database.transaction(writes=True) as database:
            for path, stamp, scanned in results:
                done = None if scanned.error else stamp
                values = _key(path), os.fsencode(path), done, json.dumps(scanned.rows)
                # A file that cannot be opened today keeps the rows that it gave before.
                action = "IGNORE" if scanned.error and not scanned.rows else "REPLACE"
                database.execute(f"INSERT OR {action} INTO files VALUES (?, ?, ?, ?)", values)

    def rows(self) -> Iterator[tuple[Path, Row]]:
        """Of every file that was ever scanned into this table."""
        with self._database.transaction() as database:
            for name, rows in database.execute("SELECT name, rows FROM files ORDER BY path"):
                yield from ((Path(os.fsdecode(name)), Row(*row)) for row in json.loads(rows))
