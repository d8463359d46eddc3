"""What a stream reports."""

import math
import time
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NoReturn

from edgefas.results import TruthError, Verdict

VALID_SECONDS = 1.0
"""How long a `live` event holds, from the capture of the frame behind it."""


@dataclass(frozen=True)
class TrackEvent:
    """A track's verdict changed, or was renewed, or the track ended."""

    event: Literal["verdict", "end"]
    camera: str
    track: int
    verdict: Verdict
    reason: str | None
    live_probability: float
    confidence: float
    nearest: str | None
    uncertainty: float
    box: tuple[float, float, float, float]
    time: float
    """Unix time."""
    position: float
    """Seconds into the file, or since the stream began."""
    valid_until: float | None
    """Unix time, on `live` alone. Past it, with no newer event, the track is not live."""
    deadline: float | None = field(default=None, repr=False, compare=False)
    """`valid_until` on this machine's monotonic clock. It is left out of the event's record."""

    def is_live_at(self, now: float) -> bool:
        """Whether the track is live at a Unix time.

        A time before the event's own means that the clock has stepped back, and is not live.
        """
        return self.valid_until is not None and self.time <= now < self.valid_until

    def seconds_left(self) -> float:
        """How much longer the track is live: at most 1 s, however the clock is set, or 0."""
        now = time.time()
        if self.valid_until is None or not self.is_live_at(now):
            return 0
        steady = math.inf if self.deadline is None else self.deadline - time.monotonic()
        return max(min(self.valid_until - now, steady), 0)

    def __bool__(self) -> NoReturn:
        raise TruthError("An event is neither true nor false. Test event.is_live_at(time.time()).")


@dataclass(frozen=True)
class CameraEvent:
    """A source began or stopped giving frames, or needs attention."""

    event: Literal["online", "offline", "alert"]
    camera: str
    reason: str | None
    time: float

    def is_live_at(self, now: float) -> bool:
        """Never, so that every kind of event can be asked."""
        return False

    def seconds_left(self) -> float:
        """Always 0, so that every kind of event can be asked."""
        return 0


Event = TrackEvent | CameraEvent


def has_expired(event: Event) -> bool:
    """Delivered late, a `live` would open the door to whoever stands there by then."""
    is_live = isinstance(event, TrackEvent) and event.valid_until is not None
    return is_live and not event.seconds_left()


def as_record(event: Event) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    items = (item for item in asdict(event).items() if item[0] != "deadline")
    return {key: str(value) if isinstance(value, str) else value for key, value in items}


@dataclass
class CameraStatus:
    name: str
    online: bool = False
    fault: str | None = None
    """Why it last went offline."""
    received: int = 0
    dropped: int = 0
    judged: int = 0
    damaged: int = 0
    reconnects: int = 0
    frame_age: float = 0
    """Seconds from capture to verdict, for the last frame that was judged."""
    unfamiliar_share: float = 0
    tracks: list[TrackEvent] = field(default_factory=list)
