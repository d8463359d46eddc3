"""What a stream reports."""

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

    def is_live_at(self, now: float) -> bool:
        return self.valid_until is not None and now < self.valid_until

    def __bool__(self) -> NoReturn:
        raise TruthError("An event is neither true nor false. Test event.is_live_at(time.time()).")


@dataclass(frozen=True)
class CameraEvent:
    event: Literal["online", "offline", "alert"]
    camera: str
    reason: str | None
    time: float

    def is_live_at(self, now: float) -> bool:
        return False


Event = TrackEvent | CameraEvent


def has_expired(event: Event) -> bool:
    """Delivered late, a `live` would open the door to whoever stands there by then."""
    is_live = isinstance(event, TrackEvent) and event.valid_until is not None
    return is_live and not event.is_live_at(time.time())


def as_record(event: Event) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    return {key: str(v) if isinstance(v, str) else v for key, v in asdict(event).items()}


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
