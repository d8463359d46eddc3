"""Opens SQLite files that only their owner can read, and whose commits survive a crash."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from edgefas._helpers.files import make_folder
from edgefas.errors import InputError, StorageError, from_os_error

_LOCK_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Database:
    """A versioned SQLite file of one kind, such as a review store or a scan journal.

    Attributes:
        path: The file.
        kind: What messages call the file, such as "review store".
        signature: SQLite's application ID: four bytes that tell this kind of file from all others.
        migrations: The statements that lead from version 1 to 2, from 2 to 3, and so on.
    """

    path: Path
    kind: str
    signature: bytes
    migrations: tuple[str, ...] = ()

    @property
    def version(self) -> int:
        """The version that this edgefas writes."""
        return 1 + len(self.migrations)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Open a new connection, so threads and processes share nothing but SQLite's locks."""
        uri = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(uri, _LOCK_TIMEOUT_SECONDS, uri=True)) as connection:
                connection.row_factory = sqlite3.Row
                # secure_delete overwrites deleted faces, which would else stay in free pages.
                connection.executescript(
                    "PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON; PRAGMA synchronous=EXTRA"
                )
                yield connection
        except sqlite3.DatabaseError as error:
            raise StorageError(
                f"Cannot use the {self.kind} {self.path}: {error}. Check the file, its owner and "
                "the free space."
            ) from error

    def create(self, schema: str) -> None:
        """Make the file, unless it exists already, and bring it up to the newest version.

        Args:
            schema: The statements that make version 1.

        Raises:
            InputError: The path cannot be written, or holds something else.
            MachineError: The disk is full, read-only or failing.
        """
        try:
            make_folder(self.path.parent, private=True)
            self.path.touch(0o600)  # SQLite gives its journal the same mode.
        except OSError as error:
            raise from_os_error(
                error, f"Cannot write {self.path}", "Choose a writable folder."
            ) from error
        with self._connection() as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                connection.executescript(
                    f"PRAGMA auto_vacuum=FULL; BEGIN IMMEDIATE; {schema};"
                    f"PRAGMA application_id={int.from_bytes(self.signature, 'big')};"
                    "PRAGMA user_version=1; COMMIT"
                )
        with self.transaction(writes=True) as connection:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            for version, migration in enumerate(self.migrations[found - 1 :], found + 1):
                for statement in (*migration.split(";"), f"PRAGMA user_version={version}"):
                    connection.execute(statement)
        with suppress(PermissionError):  # A Windows share refuses chmod.
            self.path.chmod(0o600)  # A copy or a restore may have loosened the mode.

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """Run a block as one transaction, which reaches the disk whole or not at all.

        Args:
            writes: Take the write lock at the start. Set this if the block changes anything.

        Yields:
            A connection whose rows can be indexed by column name.

        Raises:
            InputError: The file is of another kind, or of a newer version.
            StorageError: The file cannot be read or written.
        """
        with self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            signature, version = connection.execute(
                "SELECT * FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if signature != int.from_bytes(self.signature, "big"):
                raise InputError(f"{self.path} is not an edgefas {self.kind}. Check the path.")
            if version > self.version:
                raise InputError(
                    f"The {self.kind} {self.path} has version {version}, and this edgefas reads "
                    f"up to {self.version}. Upgrade edgefas."
                )
            yield connection
