"""A Ray actor that runs a Stream on its share of the cameras."""

import queue
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from edgefas.cluster.connection import Assignment, worker_detector
from edgefas.errors import safe_cause
from edgefas.video.config import Camera
from edgefas.video.events import CameraStatus, Event
from edgefas.video.stream import Stream

_BACKLOG = 1000
_WAIT_SECONDS = 0.2


@dataclass(frozen=True)
class Report:
    life: str
    """New whenever Ray restarts the worker."""
    asked_at: float
    """On the worker's monotonic clock."""
    events: list[Event]
    status: list[CameraStatus]
    failed_files: dict[str, str]
    is_finished: bool
    error: str | None


class Worker:
    def __init__(self, assignment: Assignment, cameras: dict[str, Camera]) -> None:
        self._life = secrets.token_hex(8)
        self._events: queue.Queue[Event] = queue.Queue(_BACKLOG)
        self._stream: Stream | None = None
        self._error: str | None = None
        self._thread = threading.Thread(target=self._run, args=(assignment, cameras), daemon=True)
        self._thread.start()

    def _run(self, assignment: Assignment, cameras: dict[str, Camera]) -> None:
        try:
            self._stream = Stream(cameras, worker_detector(assignment))
            for event in self._stream:
                self._events.put(event)
        except Exception as error:
            self._error = safe_cause(error)

    def report(self) -> Report:
        """What has happened since the last one. It waits a little for something to happen."""
        asked_at, is_finished = time.monotonic(), not self._thread.is_alive()
        events: list[Event] = []
        with suppress(queue.Empty):
            while True:
                events.append(self._events.get(block=not events, timeout=_WAIT_SECONDS))
        stream = self._stream
        status = list(stream.status.values()) if stream else []
        failed = dict(stream.failed_files) if stream else {}
        return Report(self._life, asked_at, events, status, failed, is_finished, self._error)
