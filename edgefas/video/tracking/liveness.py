"""A track's verdict, from its frames' evidence over time.

The evidence is a balance, in seconds. Live frames add to it at the rate of the clock. All other
frames draw on it, spoofs fourfold. So a lucky frame buys nothing, and an attack runs up a debt
that must be paid off before anything is live.
"""

import math

from edgefas.results import Face, Reason, Verdict
from edgefas.video.events import VALID_SECONDS
from edgefas.video.tracking.stillness import STILL_SECONDS

GATHERING, STALE, FROZEN = "gathering", "stale", "frozen"
STALE_SECONDS = 0.6
CONFIRM_SECONDS = 1.0
_TO_GAIN, _TO_KEEP, _MAX_BALANCE = 0.3, 0.15, 0.5
_SPOOF_BALANCE, _MAX_PENALTY, _MAX_DOUBT = -0.6, -2.0, -0.1
_SPOOF_COST = 4
_MIN_LIVE_FRAMES, _MIN_SPOOF_FRAMES, _MIN_CONFIRMATIONS = 3, 4, 2
_MAX_STEP = 0.2
"""One frame counts for no more seconds than this, since a gap between frames shows nothing."""
_DOUBTS = (Reason.AMBIGUOUS, Reason.UNFAMILIAR, Reason.INVALID_SCORE)


class TrackLiveness:
    """One track's evidence. Times are in seconds, on any steady clock.

    Args:
        now: The time of the track's first frame.
        debt: The balance to start from, zero or less.
        is_suspect: Whether only frames that the last stage passes count, from the start.

    Attributes:
        balance: The evidence for live, in seconds.
        patience: The longest gap between live frames that still shows one and the same person.
        proof: The last frame's face that made or kept the track live.
        live_until: The time until which that face may be relied on.
    """

    def __init__(self, now: float, penalty: float = 0, is_suspect: bool = False) -> None:
        self.balance, self.patience = penalty, STALE_SECONDS
        self.proof: Face | None = None
        self.live_until = self._proved_at = -math.inf
        self._is_live, self._is_suspect = False, is_suspect
        self._live_frames = self._spoof_frames = self._confirmations = 0
        self._reason: str = GATHERING
        self._seen_at = self._moved_at = now
        self._live_at = self._confirmed_at = -math.inf

    @property
    def has_spoofed(self) -> bool:
        """Whether the track owes a debt for spoofs of its own."""
        return self._spoof_frames > 0 and self.balance < 0

    def _step(self, now: float) -> float:
        return min(now - self._seen_at, _MAX_STEP)

    def _is_enough(self, balance: float, live_frames: int) -> bool:
        needed = _TO_KEEP if self._is_live else _TO_GAIN
        return balance >= needed - 1e-6 and live_frames >= _MIN_LIVE_FRAMES

    def _is_confirmed(self, now: float) -> bool:
        """A track turns live only on a confirmed frame, and then needs one every second."""
        return now - self._confirmed_at <= (CONFIRM_SECONDS if self._is_live else 0)

    def needs_confirmation(self, now: float, is_moving: bool) -> bool:
        """Whether the last stage must be asked about a frame that only the first has passed."""
        if self._is_suspect or now - self._live_at > self.patience or not self._confirmations:
            return True
        is_enough = self._is_enough(self.balance + self._step(now), self._live_frames + 1)
        return is_enough and is_moving and not self._is_confirmed(now)

    def forget_confirmation(self) -> None:
        """Make the next renewal wait for the last stage, since the face may be another one."""
        self._confirmed_at = -math.inf

    def overrule(self) -> None:
        """Note that the last stage refused a frame that the first had passed.

        What the first stage alone has gathered is withdrawn, and every frame is confirmed until
        the balance is full again. A live track keeps enough to outlast one such frame.
        """
        self.balance = min(self.balance, _TO_GAIN if self._is_live else 0)
        self._is_suspect = True

    def add_live(
        self, face: Face, now: float, moved_at: float, *, is_confirmed: bool, is_located: bool
    ) -> None:
        """Count a live frame.

        Args:
            face: The frame's result.
            now: The frame's time.
            moved_at: When the face last moved.
            is_confirmed: Whether the last stage passed it.
            is_located: Whether the face was found in this frame. A box that was only carried
                forward may no longer hold a face, so it adds evidence but renews nothing.
        """
        if now - self._live_at > self.patience:  # Who is there now may not be who was.
            self.balance, self._is_live = min(self.balance, 0), False
            self._live_frames, self._confirmations, self._moved_at = 0, 0, now
        self.balance = min(self.balance + self._step(now), _MAX_BALANCE)
        self._is_suspect = self._is_suspect and self.balance < _MAX_BALANCE
        self._live_frames += 1
        self._seen_at = self._live_at = now
        self._moved_at = max(self._moved_at, moved_at)
        is_frozen = now - self._moved_at >= max(STILL_SECONDS, self.patience)
        self._reason = FROZEN if is_frozen else GATHERING
        if is_confirmed:
            self._confirmations, self._confirmed_at = self._confirmations + 1, now
        if (
            is_located
            and now - moved_at < STILL_SECONDS
            and self._is_enough(self.balance, self._live_frames)
            and self._confirmations >= _MIN_CONFIRMATIONS
            and self._is_confirmed(now)
        ):
            self._is_live, self.proof, self._proved_at = True, face, now
            self.live_until = min(now + VALID_SECONDS, moved_at + STILL_SECONDS)

    def add_other(self, face: Face, now: float) -> None:
        """Count a frame that is a spoof, or uncertain."""
        step, self._seen_at = self._step(now), now
        self._reason = face.reason or GATHERING
        self.forget_confirmation()
        if face.verdict is Verdict.SPOOF:
            self.balance = max(self.balance - _SPOOF_COST * step, _MAX_PENALTY)
            self._spoof_frames += 1
        else:
            # A poor capture is nobody's fault, so it leaves no debt.
            floor = _MAX_DOUBT if face.reason in _DOUBTS else 0
            self.balance = min(self.balance, max(self.balance - step, floor))
        self._is_live = self._is_live and self.balance >= _TO_KEEP

    def verdict(self, now: float) -> tuple[Verdict, str | None]:
        """The verdict at this time, and the reason if it is uncertain."""
        if self._is_live and now - self._proved_at <= self.patience and now < self.live_until:
            return Verdict.LIVE, None
        # An inherited debt delays a person, but does not accuse them.
        if self.balance <= _SPOOF_BALANCE and self._spoof_frames >= _MIN_SPOOF_FRAMES:
            return Verdict.SPOOF, None
        is_stale = now - self._seen_at > STALE_SECONDS and (
            self._is_live or now - self._seen_at > self.patience
        )
        return Verdict.UNCERTAIN, STALE if is_stale else str(self._reason)
