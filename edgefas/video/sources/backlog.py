"""Finds out whether a camera's packets are piling up on the way, where timestamps cannot tell.

A camera whose timestamps run slow looks exactly like one behind a link that is too slow, and a
camera with no timestamps shows nothing either way. But a new connection starts with no backlog. So
in doubt a second one is opened for a moment, and the two are compared packet by packet.
"""

import math
import threading
import time
import zlib
from collections import OrderedDict

from edgefas.errors import InputError
from edgefas.video.sources.clock import CameraClock
from edgefas.video.sources.connections import Connection, Packet, connect
from edgefas.video.sources.decoding import cpu_decoder_for
from edgefas.video.sources.naming import Address

_TOLERANCE = 0.15
"""Seconds between a packet's arrivals on two connections that still count as the same time."""
_SAMPLE_SECONDS = 0.4
_CATCH_UP_SECONDS = 0.1
_MAX_LATE_SECONDS = 1.0
_MAX_UNCHECKED_SECONDS, _MAX_UNCHECKED_LATE_SECONDS = 10, 3
_REMEMBERED_PACKETS = 1024


class LagError(InputError):
    """The camera's packets are late, and are not catching up."""

    def __init__(self) -> None:
        super().__init__(
            "its pictures arrive more slowly than they are filmed. Lower its bit rate or frame rate"
        )


class _SecondConnection:
    """Opens the camera again in a thread, and notes when its first packets arrive."""

    def __init__(self, address: Address) -> None:
        self.arrivals: list[tuple[int, float]] = []
        self.ended_at, self.is_refused, self.is_wanted = math.inf, False, True
        threading.Thread(
            target=self._run, args=[address], name="edgefas-check", daemon=True
        ).start()

    def _run(self, address: Address) -> None:
        try:
            with connect(address, cpu_decoder_for) as connection:
                for packet in connection.packets:
                    now = time.monotonic()
                    self.arrivals.append((zlib.crc32(packet.data), now))
                    if not self.is_wanted or now - self.arrivals[0][1] > _SAMPLE_SECONDS:
                        break
        except Exception as error:  # Many small cameras take only one client.
            self.is_refused = isinstance(error, ConnectionRefusedError)
        self.ended_at = time.monotonic()


class BacklogGuard:
    """Watches one connection to a camera for packets that arrive late.

    Args:
        address: The camera's address, for opening a second connection.
        connection: The connection to watch.
        clock: It is given each packet, and corrected when its timestamps prove wrong.

    Attributes:
        needs_reopening: Whether a new connection should replace this one, keeping the tracks.
    """

    def __init__(self, address: Address, connection: Connection, clock: CameraClock) -> None:
        self._address, self._connection, self._clock = address, connection, clock
        self._arrivals: OrderedDict[int, float] = OrderedDict()
        self._check: _SecondConnection | None = None
        self._checked_at = self._late_since = time.monotonic()
        self._reopen_at, self.needs_reopening = math.inf, False

    def add(self, packet: Packet, now: float) -> float:
        """Take the connection's next packet.

        Args:
            packet: The packet.
            now: When it was read, on the monotonic clock.

        Returns:
            How many seconds ago it was filmed.

        Raises:
            LagError: The connection has to be dropped, and its backlog with it.
        """
        clock, connection = self._clock, self._connection
        self._arrivals[key := zlib.crc32(packet.data)] = now
        self._arrivals.move_to_end(key)
        if len(self._arrivals) > _REMEMBERED_PACKETS:
            self._arrivals.popitem(last=False)
        if packet.age is not None:
            if packet.age > _MAX_LATE_SECONDS:
                raise LagError
            self._checked_at = now
            return packet.age
        was_late = clock.is_late
        clock.add(packet.stamp, now)
        if not was_late:
            self._late_since = now
        if clock.is_late and connection.has_capture_times:
            if now - self._late_since > _MAX_LATE_SECONDS:
                raise LagError
        elif self._check:
            self._compare(self._check, now)
        elif self._is_check_due(now):
            self._check = _SecondConnection(self._address)
        self.needs_reopening = now >= self._reopen_at
        return clock.lag

    def _is_check_due(self, now: float) -> bool:
        if (interval := self._connection.check_seconds) is None:
            return False
        if self._clock.is_late:
            return now - self._late_since > _CATCH_UP_SECONDS
        return self._clock.may_hide_lag and now - self._checked_at >= interval

    def _compare(self, check: _SecondConnection, now: float) -> None:
        clock, ours = self._clock, self._arrivals
        delays = [ours[key] - theirs for key, theirs in list(check.arrivals) if key in ours]
        # A camera may start a new client on older packets. That is no reason to reconnect, but
        # neither does it show that late timestamps are wrong.
        if any((abs(delay) if clock.is_late else delay) <= _TOLERANCE for delay in delays):
            clock.resynchronise()
            self._reopen_at = math.inf
        elif now < check.ended_at + _TOLERANCE:
            return
        elif clock.is_late:
            if check.arrivals or check.is_refused or clock.lag > _MAX_LATE_SECONDS:
                raise LagError
            clock.resynchronise()  # Without a check, only reconnecting bounds the lag.
            self._reopen_at = min(self._reopen_at, now + _MAX_UNCHECKED_LATE_SECONDS)
        elif clock.may_hide_lag and not check.is_refused:
            # A camera that refused the second connection would refuse a reconnection too.
            wait = 0 if check.arrivals else _MAX_UNCHECKED_SECONDS
            self._reopen_at = min(self._reopen_at, now + wait)
        check.is_wanted, self._check, self._checked_at = False, None, now
