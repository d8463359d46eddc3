"""Decides a track's verdict from the verdicts on its frames over time.

Each track has a balance, in seconds. A live frame adds its duration, and any other frame takes its
duration away, a spoof four times over. So one lucky frame cannot make a track live. An attack
drives the balance below zero, and live frames must make up that penalty before the track is live.
"""

import math

from edgefas.results import Face, Reason, Verdict
from edgefas.video.events import VALID_SECONDS
from edgefas.video.tracking.stillness import STILL_SECONDS

GATHERING, STALE, FROZEN, ENDED = "gathering", "stale", "frozen", "ended"
STALE_SECONDS = 0.6
CONFIRM_SECONDS = 1.0
_TO_TURN_LIVE, _TO_STAY_LIVE, _MAX_BALANCE = 0.3, 0.15, 0.5
_SPOOF_BALANCE, _MAX_PENALTY, _MAX_UNSURE_PENALTY = -0.6, -2.0, -0.1
_SPOOF_COST = 4
REST_SECONDS = (_MAX_BALANCE - _TO_STAY_LIVE) / _SPOOF_COST
"""Spoof frames take this long to end `live` from a full balance. A frame pays for all the time
since the last one that was judged, so judging no frame for this long delays that end by nothing."""
_MIN_LIVE_FRAMES, _MIN_SPOOF_FRAMES, _MIN_CONFIRMATIONS = 3, 4, 2
_MAX_STEP = 0.2
"""One frame counts for no more seconds than this, since a gap between frames shows nothing."""
_UNSURE_REASONS = (Reason.AMBIGUOUS, Reason.UNFAMILIAR, Reason.INVALID_SCORE)


class TrackLiveness:
    """Keeps one track's balance, and gives its verdict. Times are seconds on any steady clock.

    A frame is confirmed when the model's last stage has passed it, and not only the first.

    Args:
        now: The time of the track's first frame.
        penalty: The balance to start from, zero or less.
        confirms_all: Whether every frame must be confirmed, until the balance is full.

    Attributes:
        balance: The seconds that count towards a live verdict. Below zero it is a penalty.
        max_gap: The longest gap between live frames that still shows one and the same person.
        live_face: The face in the last frame that made or kept the track live. It is None once
            the track may have passed to another face.
        live_until: The time until which that face may be relied on.
        breaks: How many signs there have been that the face may be another one. Frames with the
            same count are one unbroken run of live frames.
    """

    def __init__(self, now: float, penalty: float = 0, confirms_all: bool = False) -> None:
        self.balance, self.max_gap = penalty, STALE_SECONDS
        self.live_face: Face | None = None
        self.breaks = 0
        self.live_until = self._renewed_at = -math.inf
        self._is_live, self._confirms_all = False, confirms_all
        self._live_frames = self._spoof_frames = self._confirmations = 0
        self._reason: str = GATHERING
        self._seen_at = self._moved_at = now
        self._live_at = self._confirmed_at = -math.inf

    @property
    def has_spoofed(self) -> bool:
        """Whether the track has a penalty, and has shown a spoof itself."""
        return self._spoof_frames > 0 and self.balance < 0

    @property
    def is_full(self) -> bool:
        """Whether more live frames would add nothing to the balance."""
        return self.balance >= _MAX_BALANCE

    def _step(self, now: float) -> float:
        return min(now - self._seen_at, _MAX_STEP)

    def _is_enough(self, balance: float, live_frames: int) -> bool:
        needed = _TO_STAY_LIVE if self._is_live else _TO_TURN_LIVE
        return balance >= needed - 1e-6 and live_frames >= _MIN_LIVE_FRAMES

    def _is_confirmed(self, now: float) -> bool:
        """A track turns live only on a confirmed frame, and then needs one every second."""
        return now - self._confirmed_at <= (CONFIRM_SECONDS if self._is_live else 0)

    def needs_confirmation(self, now: float, can_renew: bool) -> bool:
        """Return whether the last stage must judge a frame that only the first has passed.

        Args:
            now: The frame's time.
            can_renew: Whether the face has moved lately. If not, no frame can make the track live.
        """
        if self._confirms_all or now - self._live_at > self.max_gap or not self._confirmations:
            return True
        is_enough = self._is_enough(self.balance + self._step(now), self._live_frames + 1)
        return is_enough and can_renew and not self._is_confirmed(now)

    def forget_confirmation(self) -> None:
        """Make the next renewal wait for the last stage, since the face may be another one."""
        self._confirmed_at = -math.inf
        self.breaks += 1

    def suspend(self) -> None:
        """End `live` until a confirmed frame renews it, since the face jumped or was away."""
        self.forget_confirmation()
        self.live_face, self.live_until = None, -math.inf

    def restart(self) -> None:
        """Forget all that counted towards `live`, since the face is another. A penalty stays."""
        self.suspend()
        self.balance, self._is_live, self._live_at = min(self.balance, 0), False, -math.inf

    def note_refusal(self) -> None:
        """Note that the last stage refused a frame that the first had passed.

        What the first stage alone has gathered is withdrawn, and every frame is confirmed until
        the balance is full again. A live track keeps enough to outlast one such frame.
        """
        self.balance = min(self.balance, _TO_TURN_LIVE if self._is_live else 0)
        self._confirms_all = True

    def add_live(self, face: Face, now: float, moved_at: float, *, is_confirmed: bool) -> None:
        """Count a live frame.

        Args:
            face: The frame's result.
            now: The frame's time.
            moved_at: When the face last moved.
            is_confirmed: Whether the last stage passed it.
        """
        if now - self._live_at > self.max_gap:  # After a gap, it may be another person.
            self.restart()
            self._live_frames, self._confirmations, self._moved_at = 0, 0, now
        self.balance = min(self.balance + self._step(now), _MAX_BALANCE)
        self._confirms_all = self._confirms_all and self.balance < _MAX_BALANCE
        self._live_frames += 1
        self._seen_at = self._live_at = now
        self._moved_at = max(self._moved_at, moved_at)
        is_frozen = now - self._moved_at >= max(STILL_SECONDS, self.max_gap)
        self._reason = FROZEN if is_frozen else GATHERING
        if is_confirmed:
            self._confirmations += 1
            self._confirmed_at = now
        if (
            now - moved_at < STILL_SECONDS
            and self._is_enough(self.balance, self._live_frames)
            and self._confirmations >= _MIN_CONFIRMATIONS
            and self._is_confirmed(now)
        ):
            self._is_live, self.live_face, self._renewed_at = True, face, now
            self.live_until = min(now + VALID_SECONDS, moved_at + STILL_SECONDS)

    def add_other(self, face: Face, now: float) -> None:
        """Count a frame that is a spoof, or uncertain.

        Args:
            face: The frame's result.
            now: The frame's time.
        """
        step, self._seen_at = self._step(now), now
        self._reason = face.reason or GATHERING
        self.forget_confirmation()
        if face.verdict is Verdict.SPOOF:
            self.balance = max(self.balance - _SPOOF_COST * step, _MAX_PENALTY)
            self._spoof_frames += 1
        else:
            # A poor picture is nobody's fault, so it leaves no penalty.
            floor = _MAX_UNSURE_PENALTY if face.reason in _UNSURE_REASONS else 0
            self.balance = min(self.balance, max(self.balance - step, floor))
        self._is_live = self._is_live and self.balance >= _TO_STAY_LIVE
        if self.balance < 0 and face.verdict is Verdict.SPOOF:
            self.live_face = None

    def verdict(self, now: float) -> tuple[Verdict, str | None]:
        """Return the track's verdict, and the reason if it is uncertain.

        Args:
            now: The present time, which may be later than the last frame's.
        """
        if self._is_live and now - self._renewed_at <= self.max_gap and now < self.live_until:
            return Verdict.LIVE, None
        # A penalty from an earlier track delays a person, but does not make them a spoof.
        if self.balance <= _SPOOF_BALANCE and self._spoof_frames >= _MIN_SPOOF_FRAMES:
            return Verdict.SPOOF, None
        is_stale = now - self._seen_at > STALE_SECONDS and (
            self._is_live or now - self._seen_at > self.max_gap
        )
        return Verdict.UNCERTAIN, STALE if is_stale else str(self._reason)
