"""What the cameras show now, and their events, for any number of listeners."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator

import cv2

from edgefas.video.events import Event, TrackEvent, as_record, has_expired
from edgefas.video.stream import Snapshot
from edgefas.video.tracking.liveness import GATHERING, STALE

MAX_LISTENERS = 64
_BACKLOG = 1000
_RECENT = 50
_PICTURE_SIDE = 960
_KEEP_ALIVE_SECONDS = 5


class Feed:
    def __init__(self) -> None:
        self.recent: deque[Event] = deque(maxlen=_RECENT)
        """Changes, without the renewals and the comings and goings between them."""
        self.snapshots: dict[str, Snapshot] = {}
        self._told: dict[tuple[str, int], str] = {}
        self._listeners: dict[asyncio.Event, tuple[asyncio.AbstractEventLoop, deque[Event]]] = {}
        self.is_closed = False

    @property
    def is_full(self) -> bool:
        return len(self._listeners) >= MAX_LISTENERS

    def on_frame(self, snapshot: Snapshot) -> None:
        self.snapshots[snapshot.camera] = snapshot

    def on_event(self, event: Event) -> None:
        if not isinstance(event, TrackEvent):
            self.recent.append(event)
            if event.event == "offline":
                self.snapshots.pop(event.camera, None)
        elif event.event == "end":
            self._told.pop((event.camera, event.track), None)
        elif event.reason not in (GATHERING, STALE):
            if self._told.get((event.camera, event.track)) != event.verdict:
                self.recent.append(event)
            self._told[event.camera, event.track] = event.verdict
        self._wake(event)

    def close(self) -> None:
        self.is_closed = True
        self._wake()

    def _wake(self, *events: Event) -> None:
        for arrived, (loop, backlog) in list(self._listeners.items()):
            backlog.extend(events)  # a slow listener loses its oldest
            loop.call_soon_threadsafe(arrived.set)

    async def listen(self) -> AsyncIterator[str]:
        """Server-sent events."""
        arrived, backlog = asyncio.Event(), deque[Event](maxlen=_BACKLOG)
        self._listeners[arrived] = asyncio.get_running_loop(), backlog
        try:
            yield ": listening\n\n"
            while backlog or not self.is_closed:
                if not backlog:
                    try:
                        await asyncio.wait_for(arrived.wait(), _KEEP_ALIVE_SECONDS)
                    except asyncio.TimeoutError:
                        yield ": listening\n\n"
                    arrived.clear()
                elif not has_expired(event := backlog.popleft()):
                    yield f"data: {json.dumps(as_record(event))}\n\n"
        finally:
            del self._listeners[arrived]


def preview(snapshot: Snapshot) -> bytes:
    """A JPEG, made only when somebody looks."""
    width, height = snapshot.frame.size
    scale = min(_PICTURE_SIDE / max(width, height), 1)
    image = snapshot.frame.to_bgr((max(round(width * scale), 1), max(round(height * scale), 1)))
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
