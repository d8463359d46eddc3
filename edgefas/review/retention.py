"""Keeps the clock by which a review store's entries grow old.

The wall clock cannot be trusted with deleting: a device with no battery starts in 1970, and a bad
time server can move it by years. So the store counts its own seconds.
"""

import logging
import sqlite3
import time

log = logging.getLogger(__name__)
DAY_SECONDS = 86_400
_MAX_BREAK_SHARE = 0.1
"""A break in the store's use counts for at most this share of the retention time.

So nights and weekends count, but a wrong clock cannot delete much.
"""
_MAX_STEP_SECONDS = 3600
"""A running server ticks every minute, so a longer step is a leap, as of a restored machine."""


class StoreClock:
    """Counts the time for which a store is in use, on the monotonic clock.

    Only the wall clock can measure a break between two uses, so a break counts up to a limit.
    """

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None

    def tick(self, database: sqlite3.Connection) -> float:
        """Bring the stored clock up to date.

        Args:
            database: The store's connection, within a transaction that writes.

        Returns:
            The clock's reading, in seconds.
        """
        query = "SELECT seconds, wall_time, days FROM clock, limits"
        seconds, wall_time, days = database.execute(query).fetchone()
        now, wall_now = time.monotonic(), time.time()
        if self._last:
            reading, read_at = self._last
            # Another process on the same store may have counted these seconds already.
            seconds = max(seconds, reading + min(now - read_at, _MAX_STEP_SECONDS))
        elif wall_time is not None:
            seconds += min(max(wall_now - wall_time, 0), _MAX_BREAK_SHARE * days * DAY_SECONDS)
        if wall_time is not None and abs(wall_now - wall_time) > max(days, 1) * DAY_SECONDS:
            log.warning(
                "The clock has moved by %+.0f days since the review store was last used. Its "
                "entries are kept. Check the date.",
                (wall_now - wall_time) / DAY_SECONDS,
            )
        database.execute("UPDATE clock SET seconds = ?, wall_time = ?", (seconds, wall_now))
        self._last = seconds, now
        return seconds
