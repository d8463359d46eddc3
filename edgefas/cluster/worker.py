"""Runs a Stream on one worker's share of the cameras, as a Ray actor."""

import queue
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from edgefas.cluster.connection import Assignment, worker_detector
from edgefas.errors import safe_cause
from edgefas.video.config import SiteCamera
from edgefas.video.events import CameraStatus, Event
from edgefas.video.service import open_stream
from edgefas.video.stream import Stream

_BACKLOG = 1000
_WAIT_SECONDS = 0.2


@dataclass(frozen=True)
class Report:
    """What a worker has seen since its last report.

    Attributes:
        instance: A random name, which is new whenever Ray restarts the worker.
        asked_at: When the request arrived, on the worker's monotonic clock.
        events: The new events, in order.
        status: Each camera's status. It is empty until the stream has started.
        failed_files: Why each file that could not be read whole failed, by name.
        is_finished: Whether the stream has ended, so that no more events will come.
        error: What ended the stream, if it failed.
    """

    instance: str
    asked_at: float
    events: list[Event]
    status: list[CameraStatus]
    failed_files: dict[str, str]
    is_finished: bool
    error: str | None


class Worker:
    """Iterates a stream in a thread, and queues its events until they are asked for.

    Args:
        assignments: Which detector each camera needs, by name.
        cameras: This worker's cameras, by name.
    """

    def __init__(self, assignments: dict[str, Assignment], cameras: dict[str, SiteCamera]) -> None:
        self._instance = secrets.token_hex(8)
        self._events: queue.Queue[Event] = queue.Queue(_BACKLOG)
        self._stream: Stream | None = None
        self._error: str | None = None
        self._thread = threading.Thread(target=self._run, args=(assignments, cameras), daemon=True)
        self._thread.start()

    def _run(self, assignments: dict[str, Assignment], cameras: dict[str, SiteCamera]) -> None:
        try:
            detectors = {name: worker_detector(each) for name, each in assignments.items()}
            self._stream = open_stream(cameras, detectors)
            for event in self._stream:
                self._events.put(event)
        except Exception as error:
            self._error = safe_cause(error)

    def report(self) -> Report:
        """Return what has happened since the last report, after a short wait if nothing has."""
        asked_at, is_finished = time.monotonic(), not self._thread.is_alive()
        events: list[Event] = []
        with suppress(queue.Empty):
            while True:
                events.append(self._events.get(block=not events, timeout=_WAIT_SECONDS))
        stream = self._stream
        status = list(stream.status.values()) if stream else []
        failed = dict(stream.failed_files) if stream else {}
        return Report(self._instance, asked_at, events, status, failed, is_finished, self._error)
