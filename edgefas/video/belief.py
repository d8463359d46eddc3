"""A track's verdict, from its frames' evidence over time.

The evidence is a balance, in seconds. Live frames pay in at the rate of the clock, less for an
unsure model. All other frames draw on it, spoofs fourfold. So a lucky frame buys nothing, and an
attack runs up a debt that must be paid off before anything is live.
"""

import math

from edgefas.results import Face, Reason, Verdict

GATHERING, STALE, FROZEN = "gathering", "stale", "frozen"
STALE_SECONDS = 0.6
_TO_GAIN, _TO_KEEP, _MOST = 0.3, 0.15, 0.5
_SPOOF, _MOST_DEBT, _MOST_DOUBT = -0.6, -2.0, -0.1
_SPOOF_COST, _REPEAT_COST = 4, 0.35
_FEWEST_FRAMES = 4
_LONGEST_STEP = 0.2  # a gap between frames is no evidence of life
_DOUBTS = (Reason.AMBIGUOUS, Reason.UNFAMILIAR, Reason.INVALID_SCORE)


class Belief:
    def __init__(self, now: float, debt: float = 0) -> None:
        self.balance = debt
        self._is_live = False
        self._live_frames = self._spoof_frames = 0
        self._reason: str = GATHERING
        self._changed_at, self._seen_at, self.live_at = now, now, -math.inf

    @property
    def has_spoofed(self) -> bool:
        return self._spoof_frames > 0 and self.balance < 0

    def repeat(self, now: float) -> None:
        """The same picture again. This must outweigh a codec's stirring it at key frames."""
        shown, self._seen_at = now - self._seen_at, now
        self.balance = min(self.balance, max(self.balance - _REPEAT_COST * shown, 0))
        self._is_live = self._is_live and self.balance >= _TO_KEEP
        if now - self._changed_at > STALE_SECONDS:
            self._reason = FROZEN

    def add(self, face: Face, max_distance: float, now: float) -> None:
        shown, step = now - self._seen_at, now - self._changed_at
        self._seen_at = self._changed_at = now
        self._reason = face.reason or GATHERING
        if face.is_live:
            if now - self.live_at > STALE_SECONDS:  # who is there now may not be who was
                self.balance, self._live_frames, self._is_live = min(self.balance, 0), 0, False
            # DisE's variance and CA-FAS's distance each take up to half the weight away.
            weight = (1 + face.confidence / max(max_distance, 1e-9) / 2) / min(
                max(face.uncertainty, 1), 2
            )
            self.balance = min(self.balance + weight * min(shown, _LONGEST_STEP), _MOST)
            self._live_frames, self.live_at = self._live_frames + 1, now
        elif face.verdict is Verdict.SPOOF:
            self.balance = max(self.balance - _SPOOF_COST * step, _MOST_DEBT)
            self._spoof_frames += 1
        else:
            # A poor capture is nobody's fault, so it leaves no debt.
            floor = _MOST_DOUBT if face.reason in _DOUBTS else 0
            self.balance = min(self.balance, max(self.balance - step, floor))
        needed = _TO_KEEP if self._is_live else _TO_GAIN
        self._is_live = self.balance >= needed and self._live_frames >= _FEWEST_FRAMES

    def verdict(self, now: float) -> tuple[Verdict, str | None]:
        if self._is_live and now - self.live_at <= STALE_SECONDS:
            return Verdict.LIVE, None
        # An inherited debt delays a person, but does not accuse them.
        if self.balance <= _SPOOF and self._spoof_frames >= _FEWEST_FRAMES:
            return Verdict.SPOOF, None
        return Verdict.UNCERTAIN, STALE if now - self._seen_at > STALE_SECONDS else str(
            self._reason
        )
