"""Reads each source in a thread of its own, so that a decoded frame is always ready."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

import av

from edgefas.errors import Error, InputError, safe_cause
from edgefas.video.events import CameraStatus
from edgefas.video.sources import connections
from edgefas.video.sources.backlog import BacklogGuard, LagError
from edgefas.video.sources.clock import MAX_LAG, CameraClock, FileClock
from edgefas.video.sources.connections import Connection, Packet
from edgefas.video.sources.decoding import DecodedFrame, DecoderFor
from edgefas.video.sources.naming import Address, is_file

BACK_OFF = 0.25, 10.0
"""The first and the longest wait before a reconnection, in seconds."""
MAX_SECONDS_WITHOUT_FRAME = 10.0
"""If packets give no frame for this long, headers were lost, and the reader reconnects."""
TIMED_OUT = "timed out"
_MAX_FRAME_AGE = 0.4
_READ_AHEAD = 4
_STEADY_SECONDS = 10
_MAX_PAUSE = 3.0
"""A paced file waits no longer for its next frame, whatever the timestamps say."""
_CAUSES = {
    (av.error.ExitError, av.error.TimeoutError): TIMED_OUT,
    (av.error.HTTPUnauthorizedError,): "the user name or password is wrong, or missing",
    (av.error.HTTPForbiddenError,): "the user name or password is wrong, or may not watch it",
    (av.error.HTTPNotFoundError,): "the server has no video at this path",
    (av.error.ProtocolNotFoundError,): "its address does not start with rtsp:// or http://",
}


@dataclass(frozen=True)
class TimedFrame:
    """A decoded frame, with the times that tracking needs."""

    decoded: DecodedFrame
    position: float
    """Seconds into the file, or since the stream began. It never runs backwards."""
    captured: float
    """When it was filmed, on the monotonic clock."""
    expires: float = math.inf
    """When it is too old to be worth judging, on the same clock."""


@dataclass(frozen=True)
class Disconnection:
    """Marks that the source ended or failed. Any frames that follow start fresh tracks."""

    cause: str | None
    """What went wrong, or None for a file that reached its end."""


class _KeyframeGate:
    """Holds packets back, after one was skipped or damaged, until the next key frame.

    Otherwise the decoder would show parts of old frames as new ones.
    """

    def __init__(self) -> None:
        self._is_closed = False
        self._opened_at: float | None = None

    def close(self) -> None:
        self._is_closed = True

    def admits(self, packet: Packet) -> bool:
        if self._is_closed and packet.is_keyframe:
            self._is_closed, self._opened_at = False, packet.stamp
        return not self._is_closed

    def is_current(self, picture: DecodedFrame) -> bool:
        if (
            picture.position is not None
            and picture.position < (self._opened_at or -math.inf) - 1e-3
        ):
            return False
        self._opened_at = None
        return True


class Reader:
    """Reads one source in a thread.

    A camera keeps only its newest frame, and reconnects. A file waits, and loses no frame.

    Args:
        address: The source.
        status: Its counts are kept up to date.
        decoder_for: Chooses the decoder for a video stream.
        arrived: Set whenever there is something to take.
        paced: Whether a file plays no faster than it was filmed.

    Attributes:
        is_file: Whether the source is a file. A URL may turn out to be one.
        started: When a camera's positions start, on the monotonic clock.
    """

    def __init__(
        self,
        address: Address,
        status: CameraStatus,
        decoder_for: DecoderFor,
        arrived: threading.Event,
        paced: bool = False,
    ) -> None:
        self.is_file = is_file(address)
        self._address, self._status, self._decoder_for = address, status, decoder_for
        self._arrived, self._is_paced = arrived, paced
        self.started = self._captured = self._last_packet_at = time.monotonic()
        self._clock = CameraClock()
        self._items: deque[TimedFrame | Disconnection] = deque()
        self._changed, self._stopping = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="edgefas-reader", daemon=True)
        self._thread.start()

    def take(self) -> TimedFrame | Disconnection | None:
        """Return the next frame or disconnection, or None if neither is ready."""
        with self._changed:
            self._changed.notify()
            return self._items.popleft() if self._items else None

    def stop(self) -> None:
        """Ask the thread to end. It does so at the next packet or timeout."""
        self._stopping.set()
        with self._changed:
            self._changed.notify()

    def join(self, seconds: float) -> None:
        """Wait for the thread to end.

        Args:
            seconds: The longest wait.
        """
        self._thread.join(seconds)

    def _put(self, item: TimedFrame | Disconnection) -> None:
        with self._changed:
            if self.is_file:
                self._changed.wait_for(
                    lambda: len(self._items) < _READ_AHEAD or self._stopping.is_set()
                )
            else:
                if self._items and isinstance(self._items[-1], TimedFrame):
                    self._items.pop()
                    self._status.dropped += 1
                if isinstance(item, Disconnection):
                    self._items.clear()
            self._status.received += isinstance(item, TimedFrame)
            self._items.append(item)
        self._arrived.set()

    def _decode(self, packet: Packet) -> list[DecodedFrame] | None:
        """Return a packet's frames, or None if it is damaged."""
        try:
            return list(packet.decode())
        except av.error.InvalidDataError:
            self._status.damaged += 1
            return None

    def _read_file(self, connection: Connection) -> None:
        clock, last, due = FileClock(), 0.0, time.monotonic()
        for packet in connection.packets:
            for picture in self._decode(packet) or ():
                position = clock.position(picture.position)
                due, last = due + min(position - last, _MAX_PAUSE), position
                if self._is_paced:
                    self._stopping.wait(due - time.monotonic())
                self._put(TimedFrame(picture, position, time.monotonic()))
            if self._stopping.is_set():
                return

    def _read_camera(self, connection: Connection) -> bool:
        """Read until the connection ends. Return whether to reconnect at once, keeping tracks."""
        guard = BacklogGuard(self._address, connection, self._clock)
        gate, busy_seconds = _KeyframeGate(), 0.0
        last_frame_at = free_at = time.monotonic()
        for packet in connection.packets:
            now = time.monotonic()
            lag, self._last_packet_at = guard.add(packet, now), now
            if guard.needs_reopening or self._stopping.is_set():
                return guard.needs_reopening
            if now - last_frame_at > MAX_SECONDS_WITHOUT_FRAME:
                raise InputError("it sends no picture that is whole and on time")
            # After a skip there is no frame until the next key frame. So packets are skipped only
            # when slow decoding causes the lag, which busy_seconds measures.
            busy_seconds = max(busy_seconds - (now - free_at), 0)
            if min(lag, busy_seconds) > MAX_LAG or not gate.admits(packet):
                gate.close()
                self._status.received += 1
                self._status.dropped += 1
            elif (pictures := self._decode(packet)) is None:
                gate.close()
            elif any(picture.is_damaged for picture in pictures):
                gate.close()
                self._status.damaged += 1
            else:
                # A snapshot's age does not count, since no fresher one is on its way.
                expires = now + _MAX_FRAME_AGE - lag + (packet.age or 0)
                for picture in filter(gate.is_current, pictures):
                    last_frame_at, self._captured = now, max(self._captured, now - lag)
                    self._put(
                        TimedFrame(picture, self._captured - self.started, now - lag, expires)
                    )
            free_at = time.monotonic()
            busy_seconds = min(busy_seconds + free_at - now, 2 * MAX_LAG)
        return False

    def _read(self) -> None:
        while not self._stopping.is_set():
            self._last_packet_at = time.monotonic()
            with connections.connect(self._address, self._decoder_for) as connection:
                self.is_file = connection.is_file
                if not connection.has_capture_times:  # A counter starts anew with each connection.
                    self._clock = CameraClock()
                if self.is_file:
                    return self._read_file(connection)
                if not self._read_camera(connection):
                    return None
        return None

    def _cause(self, error: Exception | None) -> str | None:
        """Say why the source ended, without the error's own text, which may hold a password."""
        for kinds, cause in _CAUSES.items():
            if isinstance(error, kinds):
                return cause
        # FFmpeg often reports a wait that was cut short as bad data, or as the stream's end.
        is_silent = time.monotonic() - self._last_packet_at >= min(connections.TIMEOUTS)
        if is_silent and not self.is_file and not isinstance(error, Error):
            return TIMED_OUT
        if error is None:
            return None if self.is_file else "the stream ended"
        if isinstance(error, av.error.InvalidDataError | av.error.EOFError):
            return "it is not a video, or is damaged or cut off"
        return str(error.strerror) if isinstance(error, av.error.FFmpegError) else safe_cause(error)

    def _run(self) -> None:
        delay = BACK_OFF[0]
        while True:
            started, is_late = time.monotonic(), False
            try:
                self._read()
                cause = self._cause(None)
            except Exception as error:  # A fault in one source must not harm the others.
                cause, is_late = self._cause(error), isinstance(error, LagError)
            self._put(Disconnection(cause))
            if not is_late:  # Otherwise the clock has to show that the backlog is gone.
                self._clock = CameraClock()
            if time.monotonic() - started > _STEADY_SECONDS:
                delay = BACK_OFF[0]
            if self.is_file or self._stopping.wait(delay):
                return
            delay = min(2 * delay, BACK_OFF[1])
            self._status.reconnects += 1
