"""Defines the events that a stream yields, and the status that it keeps for each camera."""

import math
import time
from dataclasses import asdict, dataclass, field
from typing import Literal, NoReturn

from edgefas.results import Hint, TruthError, Verdict

VALID_SECONDS = 1.0
"""How many seconds a `live` event holds at most, from the capture of its frame."""


@dataclass(frozen=True)
class TrackEvent:
    """Says that a track's verdict changed or was renewed, or that the track ended.

    A track is one face, followed from frame to frame. The box and the scores are those of its last
    frame, and in a `live` event those of its last live frame.

    Attributes:
        event: "verdict", or "end" for the track's last event.
        camera: The source's name.
        track: The track's number, which is unique for its camera.
        verdict: The verdict on the track, from all its recent frames. In an "end" event it is
            always uncertain, since the person has gone.
        reason: Why the verdict is uncertain: a face's `Reason`, or "gathering", "stale", "frozen"
            or "ended". It is None for the other verdicts.
        live_probability: The face's `live_probability`.
        confidence: The face's `confidence`.
        nearest: The face's `nearest` class.
        uncertainty: The face's `uncertainty`.
        box: The face's x, y, width and height, in pixels of the upright frame.
        time: When the event was made, in Unix time.
        position: Seconds into the file, or since the stream began.
        valid_until: The Unix time at which the track stops being live, unless a newer event renews
            it. It is None unless the verdict is live.
        deadline: `valid_until` on this machine's monotonic clock. It is left out of JSON.
        hint: What the person can do about an uncertain verdict, or None.
        outcome: In an "end" event, how the visit came out: spoof if the track was ever a spoof,
            else live if it was ever live, else uncertain. It is None in other events. It is a
            record of the past, so it must not open a door.

    Example:
        for event in edgefas.Stream("door.mp4"):
            if event.event == "verdict":
                print(event.track, event.verdict, event.reason)
    """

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
    position: float
    valid_until: float | None
    deadline: float | None = field(default=None, repr=False, compare=False)
    hint: Hint | None = None
    outcome: Verdict | None = None

    def is_live_at(self, now: float) -> bool:
        """Return whether the track is live at a given time.

        Args:
            now: A Unix time. A time before the event's own is not live, since it means that the
                clock has stepped back.

        Example:
            import time
            for event in edgefas.Stream("door.mp4"):
                print(event.is_live_at(time.time()))
        """
        return self.valid_until is not None and self.time <= now < self.valid_until

    def seconds_left(self) -> float:
        """Return for how many more seconds the track is live, or 0 if it is not.

        The result is at most 1, however the wall clock is set or stepped.

        Example:
            for event in edgefas.Stream("door.mp4"):
                if seconds := event.seconds_left():
                    print(f"Unlock for {seconds:.2f} s")
        """
        now = time.time()
        if self.valid_until is None or not self.is_live_at(now):
            return 0
        steady = math.inf if self.deadline is None else self.deadline - time.monotonic()
        return max(min(self.valid_until - now, steady), 0)

    def __bool__(self) -> NoReturn:
        raise TruthError("An event is neither true nor false. Test event.is_live_at(time.time()).")


@dataclass(frozen=True)
class CameraEvent:
    """Says that a source began or stopped giving frames, or needs attention.

    Attributes:
        event: "online", "offline" or "alert".
        camera: The source's name.
        reason: Why it went offline, or what the alert is about. It is None for "online".
        time: When the event was made, in Unix time.

    Example:
        for event in edgefas.Stream("door.mp4"):
            if event.event == "offline":
                print(event.camera, event.reason)
    """

    event: Literal["online", "offline", "alert"]
    camera: str
    reason: str | None
    time: float

    def is_live_at(self, now: float) -> bool:
        """Return False. The method exists so that a caller need not check an event's kind.

        Args:
            now: A Unix time, which makes no difference.
        """
        return False

    def seconds_left(self) -> float:
        """Return 0. The method exists so that a caller need not check an event's kind."""
        return 0


Event = TrackEvent | CameraEvent


def has_expired(event: Event) -> bool:
    """Return whether this is a `live` event whose time has run out.

    Such an event must not be delivered, since it would open the door to whoever stands there now.

    Args:
        event: An event of any kind.
    """
    is_live = isinstance(event, TrackEvent) and event.valid_until is not None
    return is_live and not event.seconds_left()


def as_record(event: Event) -> dict[str, object]:
    """Return an event's fields as plain values, ready for JSON.

    Args:
        event: An event of any kind. Its `deadline` is left out, since it means nothing on another
            machine.
    """
    items = (item for item in asdict(event).items() if item[0] != "deadline")
    return {key: str(value) if isinstance(value, str) else value for key, value in items}


@dataclass
class CameraStatus:
    """The health and the counts of one source, which its stream keeps up to date.

    Attributes:
        name: The source's name.
        online: Whether it is giving frames.
        fault: Why it last went offline.
        received: How many frames it has given.
        dropped: How many of them were passed over, because newer ones came or they were too old.
        judged: How many of them were judged.
        damaged: How many packets or frames could not be decoded.
        reconnects: How many times it was opened again after a failure.
        frame_age: Seconds from capture to verdict, for the last frame that was judged.
        unfamiliar_share: The share of its recent faces that were unfamiliar.
        tracks: The present state of each track in view.

    Example:
        stream = edgefas.Stream({"door": "door.mp4"})
        events = list(stream)
        print(stream.status["door"].judged, "frames were judged")
    """

    name: str
    online: bool = False
    fault: str | None = None
    received: int = 0
    dropped: int = 0
    judged: int = 0
    damaged: int = 0
    reconnects: int = 0
    frame_age: float = 0
    unfamiliar_share: float = 0
    tracks: list[TrackEvent] = field(default_factory=list)
