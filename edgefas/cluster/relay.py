"""Turns a worker's reports into one consistent series of events, however often it restarts."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from edgefas.cluster.worker import Report
from edgefas.results import Verdict
from edgefas.video.events import CameraEvent, CameraStatus, Event, TrackEvent

LOST = "its worker was lost"


class Relay:
    """Passes on one worker's events, and keeps its cameras' status up to date.

    Args:
        status: The status of each of the worker's cameras, by name. It is changed in place.

    Attributes:
        has_run: Whether the worker has ever started its stream.
    """

    def __init__(self, status: Mapping[str, CameraStatus]) -> None:
        self._status = status
        self._instance: str | None = None
        self.has_run = False
        self._open: dict[tuple[str, int], TrackEvent] = {}
        # How each open track has come out so far, for the "end" that a lost worker cannot send.
        self._outcomes: dict[tuple[str, int], Verdict] = {}
        # A restarted worker counts its tracks from 1 again, and no number may mean two people.
        self._highest, self._offsets = dict.fromkeys(status, 0), dict.fromkeys(status, 0)

    def lose(self, reason: str | None) -> Iterator[Event]:
        """End the tracks of a worker that is gone, and mark its cameras as offline.

        Args:
            reason: Why they are offline. With None, as at a normal end, no camera event is made.

        Yields:
            An "end" for each open track, and an "offline" for each camera whose state is new.
        """
        for key, last in self._open.items():
            ended = replace(last, event="end", verdict=Verdict.UNCERTAIN, reason="ended")
            ended = replace(ended, hint=None, outcome=self._outcomes.get(key, Verdict.UNCERTAIN))
            yield replace(ended, time=time.time(), valid_until=None, deadline=None)
        self._open, self._outcomes, self._offsets = {}, {}, dict(self._highest)
        for camera in self._status.values():
            if reason and (camera.online or camera.fault != reason):
                yield CameraEvent("offline", camera.name, reason, time.time())
            camera.online, camera.fault, camera.tracks = False, reason, []

    def _translate(self, event: TrackEvent, clock_shift: float) -> TrackEvent:
        """Give an event a track number that is unique here, and times on this machine's clocks."""
        number = event.track + self._offsets[event.camera]
        self._highest[event.camera] = max(number, self._highest[event.camera])
        if event.deadline is None or event.valid_until is None:
            return replace(event, track=number)
        deadline, now = event.deadline + clock_shift, time.time()
        until = now + deadline - time.monotonic()
        made_at = min(until - (event.valid_until - event.time), now)
        return replace(event, track=number, time=made_at, valid_until=until, deadline=deadline)

    def _note(self, event: TrackEvent) -> None:
        key = event.camera, event.track
        self._open[key] = event
        if event.event == "end":
            del self._open[key]
            self._outcomes.pop(key, None)
        elif event.verdict != Verdict.UNCERTAIN and self._outcomes.get(key) != Verdict.SPOOF:
            self._outcomes[key] = event.verdict

    def take(self, report: Report, asked_at: float) -> Iterator[Event]:
        """Pass on a report's events, with each `live` moved to this machine's clock.

        The worker got the request no earlier than it was sent, and only monotonic clocks are
        compared. So `valid_until` can only come sooner, however either machine's clock is set.

        Args:
            report: The worker's answer.
            asked_at: When it was asked for, on this machine's monotonic clock.

        Yields:
            The events, with track numbers that are never used twice.
        """
        if self._instance not in (None, report.instance):
            yield from self.lose(LOST)
        self._instance, clock_shift = report.instance, asked_at - report.asked_at
        self.has_run = self.has_run or bool(report.status)
        for event in report.events:
            camera = self._status[event.camera]
            if event.event != "offline" and not camera.online:
                camera.online = True
                yield CameraEvent("online", camera.name, None, event.time)
            if isinstance(event, TrackEvent):
                event = self._translate(event, clock_shift)
                self._note(event)
            elif event.event == "offline":
                camera.online = False
            if event.event != "online":
                yield event
        for reported in report.status:
            camera = self._status[reported.name]
            tracks = [self._translate(track, clock_shift) for track in reported.tracks]
            vars(camera).update(vars(reported), online=camera.online, tracks=tracks)
