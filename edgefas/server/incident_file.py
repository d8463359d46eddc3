"""Defines an incident, and stores incidents in SQLite. The file holds no picture and no score."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import TypeAdapter, ValidationError

from edgefas._helpers.database import Database
from edgefas.errors import StorageError, from_os_error

IncidentKind = Literal["attack", "outage", "alert"]
MAX_OF_A_KIND = 200
"""For each camera. So a camera that keeps failing pushes out no attack, and nothing of another."""
_MAX_ROWS = 50_000
"""This also bounds the rows of cameras that no server has any longer."""
_SCHEMA = """
CREATE TABLE incidents (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, camera TEXT NOT NULL,
    time REAL NOT NULL, until REAL, reason TEXT, track INTEGER, count INTEGER NOT NULL
);
CREATE INDEX incidents_by_camera ON incidents (camera, kind, number)
"""
_PUT = """
INSERT INTO incidents VALUES (NULL, :id, :kind, :camera, :time, :until, :reason, :track, :count)
ON CONFLICT (id) DO UPDATE SET until = :until, reason = :reason, count = :count
"""
_TRIM = """
DELETE FROM incidents WHERE number IN (
    SELECT number FROM incidents WHERE {} ORDER BY number DESC LIMIT -1 OFFSET ?
)
"""


@dataclass(frozen=True)
class Incident:
    """An attack, an outage or an alert at one camera.

    Attributes:
        id: A random text that identifies it.
        kind: `attack` for a track that was called a spoof, `outage` for a camera that went
            offline, or `alert` for the camera event of that name.
        camera: The camera's name.
        time: When it began, in Unix time. An outage begins at the camera's last frame.
        until: When an outage ended, in Unix time. It is None while the outage lasts, and for the
            other kinds.
        reason: An outage's latest cause, or what an alert is about. It is None for an attack.
        track: The number of an attack's first track. It is None for the other kinds.
        count: How many spoof tracks, or equal alerts, came within a minute of the first.
    """

    id: str
    kind: IncidentKind
    camera: str
    time: float
    until: float | None
    reason: str | None
    track: int | None
    count: int

    @property
    def is_ongoing(self) -> bool:
        """Whether it is an outage that has not ended."""
        return self.kind == "outage" and self.until is None


def default_path(review: Path | None) -> Path:
    """Return where incidents are kept if the user names no file.

    The cache is no place for them, since they cannot be made again.

    Args:
        review: The review folder, or None if the review queue is off.
    """
    return (review or platformdirs.user_state_path("edgefas")) / "incidents.sqlite3"


class IncidentFile:
    """One SQLite file of incidents, which several servers may share. It is made when it is needed.

    Every method raises an Error if the file is damaged, of another kind, newer than this edgefas
    or out of reach. Such a file is never replaced.

    Args:
        path: The file.
    """

    def __init__(self, path: Path) -> None:
        self._database = Database(path, "incident list", b"efIn")

    def exists(self) -> bool:
        """Return whether anything has been written to the file."""
        try:
            return self._database.path.stat().st_size > 0
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError as error:
            raise from_os_error(error, f"Cannot read {self._database.path}") from error

    def read(self, cameras: Iterable[str]) -> list[Incident]:
        """Return the stored incidents, oldest first.

        Args:
            cameras: The names of the cameras whose incidents are wanted.
        """
        if not self.exists():
            return []
        with self._database.transaction() as database:
            query = "SELECT * FROM incidents WHERE camera = ?"
            rows = [dict(row) for name in cameras for row in database.execute(query, [name])]
        try:
            rows.sort(key=lambda row: row["number"])
            return TypeAdapter(list[Incident]).validate_python(rows)
        except (KeyError, ValidationError) as error:
            raise StorageError(
                f"The incident list {self._database.path} is damaged. Move it away."
            ) from error

    def write(self, incidents: list[Incident]) -> None:
        """Store incidents in one transaction, and delete the oldest that are past the limits.

        Args:
            incidents: New and changed incidents, oldest first.
        """
        if not self.exists():
            self._database.create(_SCHEMA)
        with self._database.transaction(writes=True) as database:
            database.executemany(_PUT, map(vars, incidents))
            _trim(database, {(incident.camera, incident.kind) for incident in incidents})


def _trim(database: sqlite3.Connection, groups: Iterable[tuple[str, str]]) -> None:
    for group in groups:
        database.execute(_TRIM.format("camera = ? AND kind = ?"), (*group, MAX_OF_A_KIND))
    database.execute(_TRIM.format("1"), [_MAX_ROWS])
