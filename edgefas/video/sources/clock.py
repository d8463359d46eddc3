"""Works out steady times for frames, from their timestamps and the times at which they arrive.

Nothing here reads the wall clock, and no fault in a timestamp outlasts the frame that carries it.
"""

import math

MAX_LAG = 0.25
"""A camera that is more than this many seconds behind is late."""
_DEFAULT_INTERVAL = 1 / 25
_CLOCK_DRIFT = 0.03
"""A camera's clock may run slow by this share without counting as lag."""
_DRIFT_MARGIN = 1.25


def _is_usable(stamp: float | None) -> bool:
    return stamp is not None and math.isfinite(stamp)


class FileClock:
    """Gives each frame of a file its position, in seconds from the first frame."""

    def __init__(self) -> None:
        self._position: float | None = None
        self._origin: float | None = None
        self._interval = _DEFAULT_INTERVAL

    def position(self, stamp: float | None) -> float:
        """Place the next frame, always after the one before it.

        Args:
            stamp: The frame's timestamp in seconds. A raw file has none, and files that were
                joined start theirs again.

        Returns:
            The frame's position.
        """
        last, origin = self._position, self._origin
        position = 0.0 if last is None else last + self._interval
        if stamp is not None and _is_usable(stamp):
            if last is not None and origin is not None and stamp - origin > last:
                position = stamp - origin
                self._interval = min(position - last, 2 * self._interval)  # A gap is not a rate.
            else:
                self._origin = stamp - position
        self._position = position
        return position


class CameraClock:
    """Works out how long ago a camera filmed each packet.

    Arrival times alone would hide lag, since late packets wait unseen on the way. So lag is the
    time by which arrivals have fallen behind the timestamps. It is added up packet by packet, and
    a timestamp that is missing or runs backwards leaves it as it was.

    Attributes:
        lag: Seconds by which the last packet was late.
    """

    def __init__(self) -> None:
        self.lag = 0.0
        self._drift = _CLOCK_DRIFT
        self._raw_lag = 0.0  # This is the lag with no allowance for drift.
        self._unstamped = 0.0
        self._reference: tuple[float, float] | None = None
        self._arrival = self._checked_at = math.inf

    @property
    def is_late(self) -> bool:
        """Whether the timestamps show too much lag."""
        return self.lag > MAX_LAG

    @property
    def may_hide_lag(self) -> bool:
        """Whether drift or missing timestamps could cover more lag than is allowed."""
        return self._unstamped + self._raw_lag - self.lag > MAX_LAG

    def add(self, stamp: float | None, arrival: float) -> None:
        """Take the next packet.

        Args:
            stamp: Its timestamp in seconds, by the camera's clock, if it has one.
            arrival: When it was read, on the monotonic clock.
        """
        waited, self._arrival = max(arrival - self._arrival, 0), arrival
        self._checked_at = min(self._checked_at, arrival)
        last_stamp, last_arrival = self._reference or (math.inf, arrival)
        if stamp is None or not _is_usable(stamp) or stamp == last_stamp:
            self._unstamped += waited
            return
        self._reference = stamp, arrival
        if stamp < last_stamp:
            self._unstamped += waited
            return
        elapsed = arrival - last_arrival
        growth = elapsed - (stamp - last_stamp)
        self._raw_lag = max(self._raw_lag + growth, 0)
        self.lag = max(self.lag + growth - self._drift * elapsed, 0)

    def resynchronise(self) -> None:
        """Take the last packet as on time, after a second connection has shown that it was.

        If the timestamps said otherwise, they run slow, and their rate is allowed for from now on.
        """
        seen = self._raw_lag / max(self._arrival - self._checked_at, 1e-3)
        drift = _CLOCK_DRIFT + _DRIFT_MARGIN * seen
        self._drift = drift if self.is_late else min(drift, self._drift)
        self.lag = self._raw_lag = self._unstamped = 0
        self._checked_at = self._arrival
