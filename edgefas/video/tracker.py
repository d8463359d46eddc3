"""Following one camera's faces, and saying when a verdict changes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas.boxes import BOX, overlaps
from edgefas.evidence import Evidence
from edgefas.frames import Frame
from edgefas.policy import Policy
from edgefas.results import Face, Verdict
from edgefas.video.belief import Belief
from edgefas.video.events import VALID_SECONDS, TrackEvent
from edgefas.video.stillness import Stillness

LOST_SECONDS = 1.0
_RENEW_SECONDS = 0.3
_DEBT_SECONDS = 30
_LOCATE_SECONDS = 0.15
_MOST_DRIFT = 0.06  # in face sizes, between two runs of the locator
_LEAST_OVERLAP = 0.2
_FEWEST_SIGHTINGS = 2


class Sighting(NamedTuple):
    """A track's face in one frame."""

    track: int
    face: Face
    evidence: Evidence


@dataclass(eq=False)
class _Track:
    number: int
    belief: Belief
    last: Sighting
    located_at: float
    sightings: int = 1
    stillness: Stillness = field(default_factory=Stillness)
    velocity: NDArray[np.float64] = field(default_factory=lambda: np.zeros(4))
    located_box: NDArray[np.float64] = field(default_factory=lambda: np.zeros(4))
    told: tuple[Verdict, str | None] | None = None
    told_at: float = -math.inf

    def expected_box(self, now: float) -> NDArray[np.float64]:
        shift = self.velocity * min(now - self.located_at, _LOCATE_SECONDS)
        return self.located_box + shift * (1, 1, 0, 0)


class Tracker:
    """Times are the source's own, in seconds."""

    def __init__(self, camera: str, policy: Policy) -> None:
        self._camera, self.policy = camera, policy
        self._tracks: list[_Track] = []
        self._numbers = itertools.count(1)
        self._located_at = -math.inf
        self._followed: list[_Track] = []
        # The worst that an ended track still owed. Leaving and coming back does not clear it.
        self._debt, self._debt_until = 0.0, -math.inf

    def _owed(self, now: float) -> float:
        return self._debt if now < self._debt_until else 0

    def boxes_to_judge(self, now: float) -> list[NDArray[np.float64]] | None:
        """Where the faces should be, or None if the locator has to look."""
        waited = now - self._located_at
        if waited >= _LOCATE_SECONDS or len(self._followed) < len(self._tracks):
            return None
        for track in self._followed:
            drift = np.abs(track.velocity).max() * waited / track.located_box[2]
            if track.sightings <= _FEWEST_SIGHTINGS or drift > _MOST_DRIFT:
                return None
        return [track.expected_box(now) for track in self._followed]

    @property
    def sightings(self) -> list[Sighting]:
        """The faces in the last frame."""
        return [track.last for track in self._followed]

    def _add(self, track: _Track, now: float, frame: Frame | None) -> None:
        _, face, evidence = track.last
        # A frozen spoof is still a spoof; only a frozen live face proves nothing.
        if frame and track.stillness.repeats(frame, face.box) and face.is_live:
            track.belief.repeat(now)
        else:
            track.belief.add(face, self.policy.thresholds[evidence.views - 1].max_distance, now)

    def follow(
        self, evidence: Sequence[Evidence], now: float, frame: Frame | None = None
    ) -> list[Face]:
        """Take the evidence on the boxes of `boxes_to_judge`."""
        for track, item in zip(self._followed, evidence, strict=True):
            track.last = Sighting(track.number, self.policy.judge(item), item)
            self._add(track, now, frame)
        return [track.last.face for track in self._followed]

    def _matches(self, boxes: NDArray[np.float64], now: float) -> dict[int, _Track]:
        """Greedy, by overlap."""
        expected = np.array([track.expected_box(now) for track in self._tracks]).reshape(-1, 4)
        overlap, matches = overlaps(boxes, expected), {}
        while overlap.size and overlap.max() >= _LEAST_OVERLAP:
            found, known = divmod(int(overlap.argmax()), len(expected))
            matches[found] = self._tracks[known]
            overlap[found], overlap[:, known] = 0, 0
        return matches

    def locate(
        self, evidence: Sequence[Evidence], now: float, frame: Frame | None = None
    ) -> list[Face]:
        """Take the evidence on the faces that the locator found."""
        boxes = np.array([item.face[BOX] for item in evidence]).reshape(-1, 4)
        matches = self._matches(boxes, now)
        self._located_at, self._followed = now, []
        for index, (item, box) in enumerate(zip(evidence, boxes, strict=True)):
            track = matches.get(index)
            number = track.number if track else next(self._numbers)
            sighting = Sighting(number, self.policy.judge(item), item)
            if track:
                track.last = sighting
                track.sightings += 1
                track.velocity = (box - track.located_box) / max(now - track.located_at, 1e-3)
            else:
                # An attack that jumps across the frame leaves a track that has not ended yet.
                lost = [
                    t.belief.balance
                    for t in self._tracks
                    if t.located_at < now and t not in matches.values() and t.belief.has_spoofed
                ]
                debt = min([0, *lost, self._owed(now)])
                self._tracks.append(track := _Track(number, Belief(now, debt), sighting, now))
            track.located_box, track.located_at = box, now
            self._add(track, now, frame)
            self._followed.append(track)
        return [track.last.face for track in self._followed]

    def _event(
        self, kind: Literal["verdict", "end"], track: _Track, now: float, unix: float
    ) -> TrackEvent:
        face = track.last.face
        verdict, reason = (
            (Verdict.UNCERTAIN, "ended") if kind == "end" else track.belief.verdict(now)
        )
        until = (
            unix - (now - track.belief.live_at) + VALID_SECONDS if verdict is Verdict.LIVE else None
        )
        scores = face.live_probability, face.confidence, face.nearest, face.uncertainty
        return TrackEvent(
            kind, self._camera, track.number, verdict, reason, *scores, face.box, unix, now, until
        )

    def current(self, now: float, unix: float) -> list[TrackEvent]:
        return [self._event("verdict", t, now, unix) for t in self._tracks if t.told]

    def changes(self, now: float, unix: float, end_all: bool = False) -> Iterator[TrackEvent]:
        """`unix` is the Unix time of `now`. Call it even when no frame comes: verdicts go stale."""
        for track in list(self._tracks):
            if end_all or now - track.located_at > LOST_SECONDS:
                self._tracks.remove(track)
                self._located_at, self._followed = -math.inf, []
                # Only a track's own spoofs prolong a debt, or passers-by would hand it on for ever.
                if track.belief.has_spoofed:
                    self._debt = min(track.belief.balance, self._owed(now))
                    self._debt_until = now + _DEBT_SECONDS
                if track.told:
                    yield self._event("end", track, now, unix)
            elif track.sightings >= _FEWEST_SIGHTINGS:  # one sighting may be the locator's slip
                state = track.belief.verdict(now)
                # A reason that flickers is reported no more often than a renewal is.
                is_due = now - track.told_at >= _RENEW_SECONDS and (
                    state != track.told or state[0] is Verdict.LIVE
                )
                if is_due or not track.told or state[0] != track.told[0]:
                    track.told, track.told_at = state, now
                    yield self._event("verdict", track, now, unix)
