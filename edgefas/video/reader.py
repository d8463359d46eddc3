"""A thread for each source, which always has a picture ready."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import av

from edgefas.errors import safe_cause
from edgefas.video.decoding import Address, Decode, Picture, is_file, pictures
from edgefas.video.events import CameraStatus

BACK_OFF = 0.25, 10.0
"""Seconds before the first new attempt, and at the most."""
_READ_AHEAD = 4
_STEADY_SECONDS = 10


@dataclass(frozen=True)
class Shot:
    picture: Picture
    position: float
    """Seconds into the file, or since the stream began. It never runs backwards."""
    captured: float
    """On the monotonic clock."""


@dataclass(frozen=True)
class Break:
    """The source ended or failed. What follows, if anything, has fresh tracks."""

    cause: str | None


def _cause(error: Exception) -> str:
    """Never the error's own text where that might hold the address, password and all."""
    if isinstance(error, av.error.ExitError | av.error.TimeoutError):
        return "timed out"
    if isinstance(error, av.error.InvalidDataError | av.error.EOFError):
        return "it is not a video, or is damaged or cut off"
    if isinstance(error, av.error.FFmpegError):
        return str(error.strerror)
    return safe_cause(error)


class Reader:
    """A camera keeps only its newest picture, and reconnects. A file waits, and loses none."""

    def __init__(
        self,
        address: Address,
        status: CameraStatus,
        decoder_for: Callable[[Any], Decode],
        arrived: threading.Event,
        paced: bool = False,
    ) -> None:
        self.is_file = is_file(address)
        self._address, self._status, self._decoder_for = address, status, decoder_for
        self._arrived, self._is_paced = arrived, paced and self.is_file
        self.started = time.monotonic()
        self._items: deque[Shot | Break] = deque()
        self._changed, self._stopping = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="edgefas-reader", daemon=True)
        self._thread.start()

    def take(self) -> Shot | Break | None:
        with self._changed:
            self._changed.notify()
            return self._items.popleft() if self._items else None

    def stop(self) -> None:
        self._stopping.set()
        with self._changed:
            self._changed.notify()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _put(self, item: Shot | Break) -> None:
        with self._changed:
            if self.is_file:
                self._changed.wait_for(
                    lambda: len(self._items) < _READ_AHEAD or self._stopping.is_set()
                )
            else:
                if self._items and isinstance(self._items[-1], Shot):
                    self._items.pop()
                    self._status.dropped += 1
                if isinstance(item, Break):
                    self._items.clear()
            self._items.append(item)
        self._arrived.set()

    def _read(self) -> None:
        """This thread alone touches the container: closing it from another can crash."""
        origin, position = None if self.is_file else self.started, 0.0
        with closing(pictures(self._address, self._status, self._decoder_for)) as source:
            for picture in source:
                if self._stopping.is_set():
                    return
                if picture is None:
                    continue
                captured = time.monotonic() - picture.lag
                clock = picture.position if self.is_file else captured
                if origin is None:
                    origin = clock
                # A raw file has no timestamps, and files that were joined start theirs again.
                if clock is None or origin is None or clock - origin < position:
                    position += 1 / 25 if self.is_file else 0
                    origin = clock - position if self.is_file and clock is not None else origin
                else:
                    position = clock - origin
                if self._is_paced:
                    self._stopping.wait(self.started + position - captured)
                    captured = time.monotonic()
                self._status.received += 1
                self._put(Shot(picture, position, captured))

    def _run(self) -> None:
        delay = BACK_OFF[0]
        while True:
            started = time.monotonic()
            try:
                self._read()
                cause = None if self.is_file else "the stream ended"
            except Exception as error:  # whatever one source does must not harm the rest
                cause = _cause(error)
            self._put(Break(cause))
            if time.monotonic() - started > _STEADY_SECONDS:
                delay = BACK_OFF[0]
            if self.is_file or self._stopping.wait(delay):
                return
            delay = min(2 * delay, BACK_OFF[1])
            self._status.reconnects += 1
