"""Keeps each camera's newest frame, and passes events to the server's listeners."""

import asyncio
import json
import time
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

import cv2

from edgefas.video.events import CameraStatus, Event, TrackEvent, as_record, has_expired
from edgefas.video.stream import FILE_ENDED, Snapshot
from edgefas.video.tracking.liveness import GATHERING, STALE

MAX_LISTENERS = 64
_BACKLOG = 1000
_RECENT = 50
PICTURE_SIDE = 960
_KEEP_ALIVE_SECONDS = 5
_STALL_GAPS, _STALL_SECONDS = 2, (1.0, 3.0)
"""A camera has stalled after this many of its gaps between frames, but within these seconds."""
CameraState = Literal["connecting", "online", "stalled", "offline", "finished"]


@dataclass(kw_only=True)
class Freshness:
    """How current a camera's newest frame is.

    Attributes:
        state: `connecting` before its first frame or failure, then `online` or `offline`. It is
            `stalled` while it is connected but its frames have stopped, and `finished` if it is a
            file that was played to its end.
        silence: Seconds since its last frame was judged, or None if it has given none.
        max_silence: The silence after which it counts as stalled. A slow camera gets more.
    """

    state: CameraState
    silence: float | None
    max_silence: float


class Feed:
    """Watches the stream on behalf of the routes.

    Attributes:
        recent: The latest camera events and changes of verdict. Renewals, the ends of tracks and
            the passing reasons "gathering" and "stale" are left out.
        snapshots: The newest frame of each camera that is online, by name.
        is_closed: Whether the stream has ended.
    """

    def __init__(self) -> None:
        self.recent: deque[Event] = deque(maxlen=_RECENT)
        self.snapshots: dict[str, Snapshot] = {}
        self._arrivals: dict[str, tuple[float, float]] = {}  # The last frame's time, and its gap.
        self._last_verdicts: dict[tuple[str, int], str] = {}
        self._listeners: dict[asyncio.Event, tuple[asyncio.AbstractEventLoop, deque[Event]]] = {}
        self.is_closed = False

    @property
    def is_full(self) -> bool:
        """Whether there is no room for another listener."""
        return len(self._listeners) >= MAX_LISTENERS

    def on_frame(self, snapshot: Snapshot) -> None:
        """Keep a judged frame as its camera's newest."""
        now = time.monotonic()
        last, _ = self._arrivals.get(snapshot.camera, (now, 0))
        gap = now - last if now - last < _STALL_SECONDS[1] else 0  # An outage is no frame rate.
        self.snapshots[snapshot.camera] = snapshot
        self._arrivals[snapshot.camera] = now, gap

    def freshness(self, camera: CameraStatus) -> Freshness:
        """Say how current a camera is. Its `online` stays true for seconds after a stall begins.

        Args:
            camera: The stream's status of it.
        """
        last, gap = self._arrivals.get(camera.name, (None, 0))
        silence = None if last is None else time.monotonic() - last
        limit = min(max(_STALL_GAPS * gap, _STALL_SECONDS[0]), _STALL_SECONDS[1])
        state: CameraState = "connecting"
        if camera.online and silence is not None:
            state = "stalled" if silence > limit else "online"
        elif not camera.online and camera.fault:
            state = "finished" if camera.fault == FILE_ENDED else "offline"
        return Freshness(state=state, silence=silence, max_silence=limit)

    def on_event(self, event: Event) -> None:
        """Pass an event to every listener, and add it to `recent` if it is a change."""
        if not isinstance(event, TrackEvent):
            self.recent.append(event)
            if event.event == "offline":
                self.snapshots.pop(event.camera, None)
        elif event.event == "end":
            self._last_verdicts.pop((event.camera, event.track), None)
        elif event.reason not in (GATHERING, STALE):
            if self._last_verdicts.get((event.camera, event.track)) != event.verdict:
                self.recent.append(event)
            self._last_verdicts[event.camera, event.track] = event.verdict
        self._wake(event)

    def close(self) -> None:
        """End each listener's iteration, once it has been given the events that it has queued."""
        self.is_closed = True
        self._wake()

    def _wake(self, *events: Event) -> None:
        for arrived, (loop, backlog) in list(self._listeners.items()):
            backlog.extend(events)  # A slow listener loses its oldest events.
            loop.call_soon_threadsafe(arrived.set)

    async def listen(self) -> AsyncIterator[str]:
        """Yield events as the text of server-sent events, until the feed is closed.

        An expired `live` is skipped. When nothing happens, a comment keeps the connection open.
        """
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


def preview(snapshot: Snapshot, side: int) -> bytes:
    """Encode a frame as a JPEG for the console, scaled down if it is large.

    Args:
        snapshot: The frame. Its tracks are not drawn, since the page draws them.
        side: The most pixels on its longer side.
    """
    width, height = snapshot.frame.size
    scale = min(side / max(width, height), 1)
    image = snapshot.frame.to_bgr((max(round(width * scale), 1), max(round(height * scale), 1)))
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
