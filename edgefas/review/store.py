"""Stores refused tracks, their pictures and the labels that people give them, in SQLite."""

import logging
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import EllipsisType
from typing import NamedTuple

from edgefas._helpers.database import Database
from edgefas._helpers.labels import LIVE, label_named
from edgefas.errors import InputError
from edgefas.review.retention import DAY_SECONDS, StoreClock

log = logging.getLogger(__name__)
STORE_FILE = "reviews.sqlite3"
MAX_LABEL_LENGTH = 40
CALLED_SPOOF = "spoof"
"""The `reason` of an entry whose track was not uncertain, but was called a spoof."""
MAX_WAITING_SPOOFS = 200
"""For each camera. Most are real attacks, which nobody will ever label."""
_WAITING_SPOOF = f"label IS NULL AND reason = '{CALLED_SPOOF}'"
_SCHEMA = """
CREATE TABLE limits (days REAL NOT NULL, megabytes REAL NOT NULL);
INSERT INTO limits VALUES (30, 1000);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, camera TEXT NOT NULL,
    track INTEGER NOT NULL, reason TEXT NOT NULL, nearest TEXT, live_probability REAL NOT NULL,
    label TEXT
);
CREATE INDEX entries_by_label ON entries (label, id);
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    x REAL NOT NULL, y REAL NOT NULL, w REAL NOT NULL, h REAL NOT NULL, jpeg BLOB NOT NULL
);
CREATE INDEX pictures_by_entry ON pictures (entry)
"""
# The entries of version 1 start at the age of zero, since their stamps cannot be checked.
_TO_VERSION_2 = """
ALTER TABLE entries ADD COLUMN added REAL NOT NULL DEFAULT 0;
CREATE TABLE clock (seconds REAL NOT NULL, wall_time REAL);
INSERT INTO clock VALUES (0, NULL)
"""


class StoredPicture(NamedTuple):
    """A picture of a face with its surroundings.

    Attributes:
        jpeg: The picture's bytes.
        box: The face's x, y, width and height within it.
    """

    jpeg: bytes
    box: tuple[float, ...]


@dataclass(frozen=True)
class UncertainTrack:
    """What a stream knows of a track that it could not decide, or that it called a spoof.

    Attributes:
        time: When it was queued, in Unix time.
        camera: The camera's name.
        track: The track's number.
        reason: Why it was uncertain, or "spoof" if that was its verdict.
        nearest: The class that its face was nearest to, if any.
        live_probability: That face's probability of being live.
    """

    time: float
    camera: str
    track: int
    reason: str
    nearest: str | None
    live_probability: float


@dataclass(frozen=True)
class Entry(UncertainTrack):
    """A track as the store holds it.

    Attributes:
        id: The entry's number, which is never used again.
        label: "live" or a kind of attack, or None while it waits for review.
        pictures: The numbers of its pictures, best first.
    """

    id: int
    label: str | None
    pictures: list[int]


@dataclass(frozen=True)
class Summary:
    """A store's counts and limits.

    Attributes:
        waiting: How many uncertain tracks have no label.
        labels: How many entries have each label.
        days: How long an entry is kept.
        megabytes: The limit on the store's size.
        is_full: Whether labelled entries leave no room, so that new ones are not kept.
        spoofs: How many tracks that were called a spoof have no label.
        cameras: How many labelled entries each camera has.
    """

    waiting: int
    labels: dict[str, int]
    days: float
    megabytes: float
    is_full: bool
    spoofs: int
    cameras: dict[str, int]


class LabelChangedError(InputError):
    """An entry's label is no longer the one that the caller saw, so it was left alone.

    Args:
        label: The entry's present label, or None if it waits for one.
    """

    def __init__(self, label: str | None) -> None:
        self.label = label
        change = f"marked this entry as {label}" if label else "put this entry back in the queue"
        super().__init__(f"Someone else has {change}. Nothing was changed.")


def checked_label(word: str) -> str:
    """Return the label to store for a word that a person typed.

    Args:
        word: "live", or the name of an attack.

    Raises:
        InputError: The word is too long or cannot be a label, or is another word for live.
    """
    label = label_named(word)
    if len(label) > MAX_LABEL_LENGTH:
        raise InputError(f"A label has at most {MAX_LABEL_LENGTH} characters.")
    if label == LIVE != word:  # "real", typed as an attack's name, must not mean live.
        raise InputError(f"{word!r} means a live person. Choose live, or name the attack.")
    return label


def _used_bytes(database: sqlite3.Connection) -> int:
    query = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    pages, free, size = database.execute(query).fetchone()
    return int((pages - free) * size)


def _make_room(database: sqlite3.Connection, keep: int = 0, only_spoofs: bool = False) -> bool:
    """Delete unlabelled entries, spoofs and the oldest first. Return whether the store fits."""
    max_bytes = 1e6 * database.execute("SELECT megabytes FROM limits").fetchone()[0]
    oldest = (
        f"SELECT id FROM entries WHERE {_WAITING_SPOOF if only_spoofs else 'label IS NULL'} "
        f"AND id != ? ORDER BY reason != '{CALLED_SPOOF}', id LIMIT 1"
    )
    while _used_bytes(database) > max_bytes:
        if not database.execute(f"DELETE FROM entries WHERE id = ({oldest})", [keep]).rowcount:
            return False
    return True


class ReviewStore:
    """One SQLite file of entries for review. Any thread or process may use it.

    Every method raises InputError if the file is not a review store that this version can read, and
    StorageError if the file is damaged or the disk fails.

    Args:
        folder: The folder of an existing store. Use `create` to make one or to write to it.

    Attributes:
        folder: The same folder.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._database = Database(folder / STORE_FILE, "review store", b"efRv", (_TO_VERSION_2,))
        self._clock, self._is_full = StoreClock(), False

    @classmethod
    def create(
        cls, folder: Path, days: float | None = None, megabytes: float | None = None
    ) -> "ReviewStore":
        """Open a store for writing, and make it if it is missing.

        Args:
            folder: Where the store's file lies.
            days: How long an entry is kept. None keeps the stored limit, which starts at 30.
            megabytes: The limit on its size. None keeps the stored limit, which starts at 1,000.

        Returns:
            The store, cut down to its size limit.

        Raises:
            InputError: A limit is not above zero, or the folder cannot be written.
            MachineError: The disk is full, read-only or failing.
        """
        if not all(limit is None or 0 < limit < 1e9 for limit in (days, megabytes)):
            raise InputError("The review store's days and megabytes must be above zero.")
        store = cls(folder)
        store._database.create(_SCHEMA)
        with store._database.transaction(writes=True) as database:
            database.execute(
                "UPDATE limits SET days = coalesce(?, days), megabytes = coalesce(?, megabytes)",
                (days, megabytes),
            )
            _make_room(database)
        return store

    def expire(self) -> None:
        """Delete the entries that are older than the limit, by the store's own clock."""
        with self._database.transaction(writes=True) as database:
            deleted = database.execute(
                "DELETE FROM entries WHERE added < ? - ? * (SELECT days FROM limits)",
                (self._clock.tick(database), DAY_SECONDS),
            ).rowcount
        if deleted:
            log.info("Deleted %d review entries that were older than --review-days.", deleted)

    def add(self, uncertain_track: UncertainTrack, pictures: Sequence[StoredPicture]) -> int:
        """Add an entry. If the store is too large, the oldest unlabelled entries are deleted.

        A spoof makes room only among the spoofs, and is itself deleted if that is not enough. So
        a run of attacks cannot push out the people who wait for a review.

        Args:
            uncertain_track: The track.
            pictures: Its pictures, best first.

        Returns:
            The new entry's number.

        Raises:
            InputError: Labelled entries leave no room for it.
        """
        with self._database.transaction(writes=True) as database:
            entry = database.execute(
                "INSERT INTO entries VALUES (NULL, :time, :camera, :track, :reason, :nearest, "
                ":live_probability, NULL, :added)",
                vars(uncertain_track) | {"added": self._clock.tick(database)},
            ).lastrowid
            assert entry is not None
            database.executemany(
                "INSERT INTO pictures VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                [(entry, *picture.box, picture.jpeg) for picture in pictures],
            )
            if uncertain_track.reason == CALLED_SPOOF:
                database.execute(
                    f"DELETE FROM entries WHERE id IN (SELECT id FROM entries WHERE camera = ? "
                    f"AND {_WAITING_SPOOF} ORDER BY id DESC LIMIT -1 OFFSET ?)",
                    (uncertain_track.camera, MAX_WAITING_SPOOFS),
                )
                _make_room(database, only_spoofs=True)
                return entry
            self._is_full = not _make_room(database, keep=entry)
            if self._is_full:
                raise InputError("labelled entries fill the store. Delete some, or raise its size.")
        return entry

    def entries(
        self,
        labelled: bool,
        count: int,
        before: int | None = None,
        *,
        spoofs: bool = False,
        label: str | None = None,
        camera: str | None = None,
    ) -> list[Entry]:
        """Return one page of entries, newest first.

        Args:
            labelled: Whether to list those that have a label, or those that wait for one.
            count: The size of the page.
            before: List only entries with a lower number than this, to get the next page.
            spoofs: Of those that wait, list the tracks that were called a spoof, not the uncertain.
            label: List only entries with this label.
            camera: List only this camera's entries.
        """
        waiting = f"label IS NULL AND reason {'=' if spoofs else '!='} '{CALLED_SPOOF}'"
        query = (
            "SELECT id, time, camera, track, reason, nearest, live_probability, label "
            f"FROM entries WHERE {'label IS NOT NULL' if labelled else waiting} "
            "AND label IS coalesce(?, label) AND camera = coalesce(?, camera) "
            "AND id < coalesce(?, 1e18) ORDER BY id DESC LIMIT ?"
        )
        own = "SELECT id FROM pictures WHERE entry = ? ORDER BY id"
        with self._database.transaction() as database:
            return [
                Entry(**row, pictures=[found[0] for found in database.execute(own, [row["id"]])])
                for row in database.execute(query, (label, camera, before, count)).fetchall()
            ]

    def labels(self, entries: Sequence[int]) -> dict[int, str | None]:
        """Return the present labels of some entries. One that has been deleted is left out.

        Args:
            entries: The entries' numbers, at most 999.
        """
        query = f"SELECT id, label FROM entries WHERE id IN ({','.join('?' * len(entries))})"
        with self._database.transaction() as database:
            return dict(database.execute(query, entries))

    def summary(self) -> Summary:
        """Return the store's counts and limits."""
        with self._database.transaction() as database:
            counts = dict(database.execute("SELECT label, count(*) FROM entries GROUP BY label"))
            days, megabytes = database.execute("SELECT days, megabytes FROM limits").fetchone()
            query = f"SELECT count(*) FROM entries WHERE {_WAITING_SPOOF}"
            (spoofs,) = database.execute(query).fetchone()
            query = "SELECT camera, count(*) FROM entries WHERE label IS NOT NULL GROUP BY camera"
            cameras = dict(database.execute(query))
        waiting = counts.pop(None, 0) - spoofs
        return Summary(waiting, counts, days, megabytes, self._is_full, spoofs, cameras)

    def picture(self, number: int) -> StoredPicture | None:
        """Return a picture, or None if there is no such picture.

        Args:
            number: One of an entry's `pictures`.
        """
        with self._database.transaction() as database:
            query = "SELECT jpeg, x, y, w, h FROM pictures WHERE id = ?"
            row = database.execute(query, [number]).fetchone()
        return StoredPicture(row[0], row[1:]) if row else None

    def spoof_pictures(
        self, tracks: Iterable[tuple[str, int, float]], seconds: float
    ) -> list[int | None]:
        """Return the number of each spoof track's best picture, or None where there is none.

        Args:
            tracks: Each track's camera, its number, and the Unix time when it was called a spoof.
            seconds: How much later it may have been queued. Each run uses the numbers again.
        """
        query = (
            "SELECT camera, track, time, (SELECT min(id) FROM pictures WHERE entry = entries.id) "
            "FROM entries WHERE reason = ? ORDER BY id"
        )
        queued: dict[tuple[str, int], list[tuple[float, int | None]]] = {}
        with self._database.transaction() as database:
            for camera, track, time, picture in database.execute(query, [CALLED_SPOOF]):
                queued.setdefault((camera, track), []).append((time, picture))
        return [
            next((p for at, p in queued.get((camera, track), ()) if 0 <= at - time < seconds), None)
            for camera, track, time in tracks
        ]

    def label(
        self, entry: int, word: str | None, expected: str | EllipsisType | None = ...
    ) -> bool:
        """Set an entry's label.

        Args:
            entry: The entry's number.
            word: "live" or the name of an attack. None puts the entry back in the queue.
            expected: The label that the caller saw, or None if it saw none. If this is left out,
                any label is replaced.

        Returns:
            Whether there is such an entry.

        Raises:
            InputError: The word cannot be a label.
            LabelChangedError: The entry's label is not the expected one.
        """
        label = None if word is None else checked_label(word)
        with self._database.transaction(writes=True) as database:
            found = database.execute("SELECT label FROM entries WHERE id = ?", [entry]).fetchone()
            if found and expected not in (..., found["label"]):
                raise LabelChangedError(found["label"])
            query = "UPDATE entries SET label = ? WHERE id = ?"
            return bool(database.execute(query, (label, entry)).rowcount)

    def delete(self, entry: int) -> bool:
        """Delete an entry and its pictures.

        Args:
            entry: The entry's number.

        Returns:
            Whether there was such an entry.
        """
        self._is_full = False
        with self._database.transaction(writes=True) as database:
            return bool(database.execute("DELETE FROM entries WHERE id = ?", [entry]).rowcount)

    def labelled_pictures(self) -> list[tuple[int, int, str, tuple[float, ...]]]:
        """Return each labelled picture's number, its entry's number, its label and its box."""
        query = (
            "SELECT pictures.id, entry, label, x, y, w, h FROM pictures "
            "JOIN entries ON entries.id = entry WHERE label IS NOT NULL ORDER BY pictures.id"
        )
        with self._database.transaction() as database:
            return [(row[0], row[1], row[2], row[3:]) for row in database.execute(query)]
