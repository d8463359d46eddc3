"""Keeps the list of attacks, outages and alerts, which ordinary events cannot push out."""

import logging
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from edgefas._helpers.files import plain_name
from edgefas.errors import Error
from edgefas.results import Verdict
from edgefas.server.incident_file import MAX_OF_A_KIND, Incident, IncidentFile, IncidentKind
from edgefas.video.events import CameraEvent, Event
from edgefas.video.stream import FILE_ENDED, Snapshot

log = logging.getLogger(__name__)
REPEAT_SECONDS = 60
"""Repeats within this time only raise an incident's count, so a waved photograph is one line."""
_RETRY_SECONDS = 5


class Incidents:
    """Watches a stream for incidents. The list is in memory, so no fault of its file affects it.

    Only `sync` touches the disk. Call it often, and not from the stream's thread.

    Args:
        cameras: The cameras' names. A shared file's other cameras are not listed.
        file: Where the list is kept between runs, or None to keep it in memory alone.

    Attributes:
        fault: Why the file cannot be read or written at present, or None.
    """

    def __init__(self, cameras: Collection[str], file: IncidentFile | None) -> None:
        self._cameras, self._file = cameras, file
        self.fault: str | None = None
        self._lock = threading.Lock()
        self._all: dict[str, Incident] = {}  # Oldest first. The wall clock may step back.
        self._unsaved: set[str] = set()
        self._is_loaded, self._retry_at = False, -math.inf
        self._spoofs: set[tuple[str, int]] = set()
        self._repeatable: dict[tuple[str, str, str | None], tuple[str, float]] = {}
        self._online_at: dict[str, float] = {}
        self._last_frame_at: dict[str, float] = {}

    def newest(self, count: int, kind: IncidentKind | None = None) -> list[Incident]:
        """Return the outages that still last, and then the other incidents, newest first.

        Args:
            count: The most to return.
            kind: The only kind to return, or None for all.
        """
        with self._lock:
            found = [each for each in reversed(self._all.values()) if kind in (None, each.kind)]
        return sorted(found, key=lambda each: not each.is_ongoing)[:count]

    def on_frame(self, snapshot: Snapshot) -> None:
        """Note the time of a frame, since an outage is noticed only some seconds after the last."""
        self._last_frame_at[snapshot.camera] = time.time()

    def on_event(self, event: Event) -> None:
        """Add an event to the list, if it begins, repeats or ends an incident."""
        if isinstance(event, CameraEvent):
            with self._lock:
                self._on_camera_event(event)
        elif event.event == "end":
            self._spoofs.discard((event.camera, event.track))
        elif event.verdict is Verdict.SPOOF and (event.camera, event.track) not in self._spoofs:
            self._spoofs.add((event.camera, event.track))
            with self._lock:
                self._count("attack", event, event.track)

    def _on_camera_event(self, event: CameraEvent) -> None:
        if event.event == "alert":
            self._count("alert", event)
        elif event.event == "online":
            self._online_at[event.camera] = event.time
            self._settle_outages()
        elif event.reason != FILE_ENDED:
            self._online_at.pop(event.camera, None)
            self._add("outage", event, self._last_frame_at.pop(event.camera, event.time))

    def _put(self, incident: Incident) -> None:
        self._all[incident.id] = incident
        self._unsaved.add(incident.id)

    def _add(self, kind: IncidentKind, event: Event, began: float, track: int | None = None) -> str:
        key, reason = secrets.token_hex(8), event.reason and plain_name(event.reason)
        self._put(Incident(key, kind, event.camera, began, None, reason, track, 1))
        self._settle_outages()
        self._trim()
        return key

    def _count(self, kind: IncidentKind, event: Event, track: int | None = None) -> None:
        subject, now = (event.camera, kind, event.reason), time.monotonic()
        key, began = self._repeatable.get(subject, ("", -math.inf))
        if now - began < REPEAT_SECONDS and (known := self._all.get(key)):
            self._put(replace(known, count=known.count + 1))
        else:
            self._repeatable[subject] = self._add(kind, event, event.time, track), now

    def _settle_outages(self) -> None:
        """End the outages of cameras that are online, and fold a new cause into one that lasts.

        An outage from an earlier run goes on in the same way, until the camera gives a frame.
        """
        first: dict[str, Incident] = {}
        for outage in [each for each in self._all.values() if each.is_ongoing]:
            if outage.camera in self._online_at:
                self._put(replace(outage, until=self._online_at[outage.camera]))
            elif (earlier := first.setdefault(outage.camera, outage)) is not outage:
                self._put(replace(earlier, reason=outage.reason))
                del self._all[outage.id]

    def _trim(self) -> None:
        seen: Counter[tuple[str, str]] = Counter()
        for incident in [*reversed(self._all.values())]:
            seen[incident.camera, incident.kind] += 1
            if seen[incident.camera, incident.kind] > MAX_OF_A_KIND:
                del self._all[incident.id]
        self._unsaved.intersection_update(self._all)

    def sync(self, is_last: bool = False) -> None:
        """Read the file if that is still to do, and write what has changed. A fault raises nothing.

        Args:
            is_last: Try even if the file failed a moment ago, since no other call will follow.
        """
        if not self._file or (time.monotonic() < self._retry_at and not is_last):
            return
        try:
            self._load(self._file)
            self._save(self._file)
        except Error as error:
            if not self.fault:
                log.warning("Attacks and outages will be lost at a restart. %s", error)
            self.fault, self._retry_at = plain_name(error), time.monotonic() + _RETRY_SECONDS
        else:
            self.fault = None

    def _load(self, file: IncidentFile) -> None:
        if not self._is_loaded:
            stored = {incident.id: incident for incident in file.read(self._cameras)}
            with self._lock:
                self._all, self._is_loaded = stored | self._all, True
                self._settle_outages()
                self._trim()

    def _save(self, file: IncidentFile) -> None:
        if not (self._unsaved or self.fault):
            return
        # A file that has failed may have been replaced, so it gets the whole list.
        needs_all = self.fault or not file.exists()
        with self._lock:
            due = [each for each in self._all.values() if needs_all or each.id in self._unsaved]
            self._unsaved.clear()
        if due:
            file.write(due)
