"""Remembers which files a scan has finished, so that it can resume or be run again."""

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
    return os.fsencode(os.path.abspath(path))  # noqa: PTH100 (A link and its target stay apart.)


class Journal:
    """A SQLite file beside a scan's table, which holds every scanned file's rows.

    A file's stamp is its size, its modification time and the detector's fingerprint. A file is
    scanned again when its stamp changes.

    Args:
        output: The table's path. The journal has the same name, with ".journal" added.
        fingerprint: Identifies the model and the settings that judge the files.

    Raises:
        InputError: The table exists without a journal, or the journal cannot be written or used.
        MachineError: The disk is full, read-only or failing.
    """

    def __init__(self, output: Path, fingerprint: str) -> None:
        path = output.with_name(f"{output.name}.journal")
        if output.exists() and not path.exists():
            raise InputError(f"{output} exists, and no scan's journal lies beside it. Move it.")
        self._database, self._fingerprint = Database(path, "scan journal", b"efSc"), fingerprint
        self._database.create(_SCHEMA)

    def unfinished(self, files: Iterable[Path]) -> dict[Path, str]:
        """Find the files that are new, have changed, failed, or were judged with other settings.

        Args:
            files: All the archive's files.

        Returns:
            The stamp of each file to scan. It is taken before the scan, so a file that is still
            growing will be scanned again.
        """
        stamps = {}
        with self._database.transaction() as database:
            for path in files:
                stamp = ""
                with suppress(OSError):  # Scanning the file will report the cause.
                    file = path.stat()
                    stamp = f"{file.st_size} {file.st_mtime_ns} {self._fingerprint}"
                query = "SELECT 1 FROM files WHERE path = ? AND stamp = ?"
                if not database.execute(query, (_key(path), stamp)).fetchone():
                    stamps[path] = stamp
        return stamps

    def record(self, results: Iterable[tuple[Path, str, Scanned]]) -> None:
        """Store the rows of scanned files, in one transaction.

        Args:
            results: Each file's path, its stamp from `unfinished`, and what its scan gave.

        Raises:
            StorageError: The journal cannot be written.
        """
        with self._database.transaction(writes=True) as database:
            for path, stamp, scanned in results:
                done = None if scanned.error else stamp
                values = _key(path), os.fsencode(path), done, json.dumps(scanned.rows)
                # A file that cannot be opened today keeps the rows that it gave before.
                action = "IGNORE" if scanned.error and not scanned.rows else "REPLACE"
                database.execute(f"INSERT OR {action} INTO files VALUES (?, ?, ?, ?)", values)

    def rows(self) -> Iterator[tuple[Path, Row]]:
        """Yield each row with its file's path, for every file ever scanned into this table."""
        with self._database.transaction() as database:
            for name, rows in database.execute("SELECT name, rows FROM files ORDER BY path"):
                yield from ((Path(os.fsdecode(name)), Row(*row)) for row in json.loads(rows))
