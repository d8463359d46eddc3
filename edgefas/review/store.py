"""Stores uncertain tracks, their pictures and the labels that people give them, in SQLite."""

import logging
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edgefas._helpers.database import Database
from edgefas._helpers.labels import LIVE, label_named
from edgefas.errors import InputError
from edgefas.review.retention import DAY_SECONDS, StoreClock

log = logging.getLogger(__name__)
STORE_FILE = "reviews.sqlite3"
MAX_LABEL_LENGTH = 40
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
    """What a stream knows of a track that it could not decide.

    Attributes:
        time: When it was queued, in Unix time.
        camera: The camera's name.
        track: The track's number.
        reason: Why it was uncertain.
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
    """An uncertain track as the store holds it.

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
        waiting: How many entries have no label.
        labels: How many entries have each label.
        days: How long an entry is kept.
        megabytes: The limit on the store's size.
        is_full: Whether labelled entries leave no room, so that new ones are not kept.
    """

    waiting: int
    labels: dict[str, int]
    days: float
    megabytes: float
    is_full: bool


def checked_label(word: str) -> str:
    """Return the label to store for a word that a person typed.

    Args:
        word: "live", or the name of an attack.

    Raises:
        InputError: The word is too long or cannot be a label, or is another word for live.
    """
    label = label_named(word)
    if len(label) > MAX_LABEL_LENGTH:
        raise InputError(f"A label has at max_bytes {MAX_LABEL_LENGTH} characters.")
    if label == LIVE != word:  # "real", typed as an attack's name, must not mean live.
        raise InputError(f"{word!r} means a live person. Choose live, or name the attack.")
    return label


def _used_bytes(database: sqlite3.Connection) -> int:
    query = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    pages, free, size = database.execute(query).fetchone()
    return int((pages - free) * size)


def _make_room(database: sqlite3.Connection, keep: int = 0) -> bool:
    """Delete the oldest unlabelled entries until the store fits, and return whether it does."""
    max_bytes = 1e6 * database.execute("SELECT megabytes FROM limits").fetchone()[0]
    oldest = "SELECT id FROM entries WHERE label IS NULL AND id != ? ORDER BY id LIMIT 1"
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
    """

    def __init__(self, folder: Path) -> None:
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
            self._is_full = not _make_room(database, keep=entry)
            if self._is_full:
                raise InputError("labelled entries fill the store. Delete some, or raise its size.")
        return entry

    def entries(self, labelled: bool, count: int, before: int | None = None) -> list[Entry]:
        """Return one page of entries, newest first.

        Args:
            labelled: Whether to list those that have a label, or those that wait for one.
            count: The size of the page.
            before: List only entries with a lower number than this, to get the next page.
        """
        query = (
            "SELECT id, time, camera, track, reason, nearest, live_probability, label "
            f"FROM entries WHERE label IS {'NOT ' * labelled}NULL "
            "AND id < coalesce(?, 1e18) ORDER BY id DESC LIMIT ?"
        )
        own = "SELECT id FROM pictures WHERE entry = ? ORDER BY id"
        with self._database.transaction() as database:
            return [
                Entry(**row, pictures=[found[0] for found in database.execute(own, [row["id"]])])
                for row in database.execute(query, (before, count)).fetchall()
            ]

    def summary(self) -> Summary:
        """Return the store's counts and limits."""
        with self._database.transaction() as database:
            counts = dict(database.execute("SELECT label, count(*) FROM entries GROUP BY label"))
            days, megabytes = database.execute("SELECT days, megabytes FROM limits").fetchone()
        return Summary(counts.pop(None, 0), counts, days, megabytes, self._is_full)

    def picture(self, number: int) -> StoredPicture | None:
        """Return a picture, or None if there is no such picture.

        Args:
            number: One of an entry's `pictures`.
        """
        with self._database.transaction() as database:
            query = "SELECT jpeg, x, y, w, h FROM pictures WHERE id = ?"
            row = database.execute(query, [number]).fetchone()
        return StoredPicture(row[0], row[1:]) if row else None

    def label(self, entry: int, word: str | None) -> bool:
        """Set an entry's label.

        Args:
            entry: The entry's number.
            word: "live" or the name of an attack. None puts the entry back in the queue.

        Returns:
            Whether there is such an entry.

        Raises:
            InputError: The word cannot be a label.
        """
        label = None if word is None else checked_label(word)
        with self._database.transaction(writes=True) as database:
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
