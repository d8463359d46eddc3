"""Holds what is known of one track, and says when it has settled or an event is due."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas.pipeline.scores import FaceScores
from edgefas.results import Face, Hint, Verdict
from edgefas.video.tracking.appearance import Appearance
from edgefas.video.tracking.liveness import (
    FROZEN,
    TrackLiveness,
)
from edgefas.video.tracking.stillness import Stillness

_RENEW_SECONDS = 0.3
_STEADY_SECONDS = 0.5
"""A track that is not live has settled when its frames have had one result for this long."""
_MAX_DRIFT = 0.1
"""How far a face may be expected to move, in face sizes, before it has to be located again."""
_PREDICT_SECONDS = 0.15
_HINT_SECONDS, _HINT_FRAMES = 1.0, 60


class Sighting(NamedTuple):
    """A track's face in one frame.

    Attributes:
        track: The track's number.
        face: The result for this frame alone, which may differ from the track's verdict.
        scores: The networks' scores behind that result.
    """

    track: int
    face: Face
    scores: FaceScores


@dataclass(eq=False)
class TrackState:
    """All that is known of one track. It changes with every frame, so it is never handed out."""

    number: int
    liveness: TrackLiveness
    last: Sighting
    located_at: float
    sightings: int = 1
    stillness: Stillness = field(default_factory=Stillness)
    velocity: NDArray[np.float64] = field(default_factory=lambda: np.zeros(4))
    located_box: NDArray[np.float64] = field(default_factory=lambda: np.zeros(4))
    reported: tuple[Verdict, str | None] | None = None
    reported_at: float = -math.inf
    reported_until: float = -math.inf
    checked_face: Face | None = None
    outcome: Verdict = Verdict.UNCERTAIN
    appearance: Appearance = field(default_factory=Appearance)
    changes: int = 0
    locator_score: float = 0
    steady: tuple[Verdict, str | None] | None = None
    steady_since: float = math.inf
    hints: deque[tuple[float, Hint]] = field(default_factory=lambda: deque(maxlen=_HINT_FRAMES))

    def hint(self, verdict: Verdict, reason: str | None) -> Hint | None:
        """Return what the person can do about the track's present verdict, if anything.

        It is the commonest hint of the last second, since one that flickers cannot be read.
        """
        if verdict is not Verdict.UNCERTAIN:
            return None
        if reason == FROZEN:
            return Hint.MOVE_SLIGHTLY
        counts = Counter(hint for _, hint in self.hints)
        return max(counts, key=counts.__getitem__, default=None)

    def note_frame(self, now: float) -> None:
        """Update the outcome and the recent hints, after a frame has been counted."""
        verdict, _ = self.liveness.verdict(now)
        if verdict is not Verdict.UNCERTAIN and self.outcome is not Verdict.SPOOF:
            self.outcome = verdict
        while self.hints and now - self.hints[0][0] > _HINT_SECONDS:
            self.hints.popleft()
        face = self.last.face
        if face.hint:
            self.hints.append((now, face.hint))
        if (face.verdict, face.reason) != self.steady:
            self.steady, self.steady_since = (face.verdict, face.reason), now

    def is_settled(self, now: float) -> bool:
        """Return whether a few more frames like the last one would change nothing."""
        verdict, reason = self.liveness.verdict(now)
        if np.abs(self.velocity).max() * (now - self.located_at) > _MAX_DRIFT * self.located_box[2]:
            return False
        if self.last.face.is_live:
            return self.liveness.is_full and (verdict is Verdict.LIVE or reason == FROZEN)
        return verdict is not Verdict.LIVE and now - self.steady_since >= _STEADY_SECONDS

    def restart(self) -> None:
        """Make the track earn `live` again from nothing, since its face is another one."""
        self.liveness.restart()
        self.stillness, self.changes = Stillness(), self.changes + 1

    def expected_box(self, now: float) -> NDArray[np.float64]:
        """Return where the face should be now, from where it was found and how it moved."""
        shift = self.velocity * min(now - self.located_at, _PREDICT_SECONDS)
        return self.located_box + shift * (1, 1, 0, 0)

    def take_due_event(self, now: float) -> bool:
        """Return whether an event is due. If so, it counts as reported from now on."""
        liveness, state = self.liveness, self.liveness.verdict(now)
        is_renewed, self.checked_face = (
            liveness.live_face is not self.checked_face,
            liveness.live_face,
        )
        is_due = now - self.reported_at >= _RENEW_SECONDS
        if not self.reported or state[0] != self.reported[0]:
            is_due = True
        elif state[0] is Verdict.LIVE:  # Only a new live frame renews it, never the clock.
            is_due = is_due or self.reported_until - now < _RENEW_SECONDS
            is_due = is_due and is_renewed and liveness.live_until > self.reported_until
        else:  # A reason that flickers is sent no more often than a renewal.
            is_due = is_due and state != self.reported
        if is_due:
            self.reported, self.reported_at, self.reported_until = state, now, liveness.live_until
        return is_due
