"""Follows the faces in one camera's frames, for `Stream`, `Tracker` and `verify` alike."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.base import Search
from edgefas.detector import Detector
from edgefas.pipeline.boxes import BOX, SCORE, overlaps
from edgefas.pipeline.frames import Frame
from edgefas.pipeline.scores import FaceScores
from edgefas.results import Face, Verdict
from edgefas.video.events import TrackEvent
from edgefas.video.tracking.appearance import Likeness
from edgefas.video.tracking.liveness import (
    ENDED,
    REST_SECONDS,
    STALE_SECONDS,
    TrackLiveness,
)
from edgefas.video.tracking.motion import MotionCheck
from edgefas.video.tracking.state import Sighting, TrackState
from edgefas.video.zones import Zone

LOST_SECONDS = 1.0
MAX_FRAME_INTERVAL = 2.5
"""A gap of more seconds than this between frames is an interruption, and not a slow camera."""
_GAP_FRAMES = 2.5
_PENALTY_SECONDS = 30
SEARCH_SECONDS = 0.29
"""While there are tracks, the whole frame is searched for newcomers this often."""
_EMPTY_SECONDS = 0.49
"""An empty scene is searched this often even if nothing moves."""
_MIN_OVERLAP = 0.2
_SAME_FACE_OVERLAP, _SAME_FACE_SECONDS = 0.5, 0.25
"""After a larger jump or a longer absence, a track may have passed to another face."""
_MIN_SIGHTINGS = 2


class CameraTracker:
    """Follows the faces in one camera's frames. Times are in seconds, and never run backwards.

    Args:
        camera: The name that its events carry.
        detector: Judges the faces. It may be replaced between frames.
        zone: Faces outside it are ignored, as if they were not in the frame.
        search_seconds: While there are tracks, how long to search only around them.
    """

    def __init__(
        self,
        camera: str,
        detector: Detector,
        zone: Zone | None = None,
        search_seconds: float = SEARCH_SECONDS,
    ) -> None:
        self._camera, self.detector, self._zone = camera, detector, zone
        self._search_seconds, self._motion = search_seconds, MotionCheck()
        self._frame_size = 0, 0
        self._tracks: list[TrackState] = []
        self._numbers = itertools.count(1)
        self._frame_at = self._checked_at = self._searched_at = -math.inf
        self._intervals: deque[float] = deque(maxlen=5)
        self._followed: list[TrackState] = []
        # These outlive a track, so that an attacker gains nothing by leaving and coming back.
        self._penalty, self._penalty_until, self._confirm_all_until = 0.0, -math.inf, -math.inf

    @property
    def in_view(self) -> Sequence[TrackState]:
        """The tracks whose faces were in the last frame, in the order of those faces."""
        return self._followed

    @property
    def sightings(self) -> list[Sighting]:
        """The faces in the last frame."""
        return [track.last for track in self._followed]

    def update(
        self, frame: Frame, now: float, found: Sequence[FaceScores] | None = None
    ) -> list[Face]:
        """Take the next frame: plan its search, do that, and add the result to the tracks.

        Args:
            frame: The frame, upright.
            now: When it was filmed.
            found: The scores of all its faces that count, if the caller has them already.

        Returns:
            The results for the faces in this frame.
        """
        if found is not None:
            self._advance(frame, now)
        elif (search := self.plan(frame, now)) is not None:
            (found,) = self.detector.search([search])
        return self.add(frame, now, found)

    def plan(self, frame: Frame, now: float) -> Search | None:
        """Start on the next frame, and say what the networks must do. `add` has to follow.

        Args:
            frame: The frame, upright.
            now: When it was filmed.

        Returns:
            The search to do, or None if the last results still stand.
        """
        self._advance(frame, now)
        is_wanted = partial(self._zone.holds, size=frame.size) if self._zone else None
        if self._may_rest(frame, now):
            return None
        self._checked_at, waited = now, now - self._searched_at
        if not self._tracks:
            has_moved = self._motion.has_moved(frame, self.detector.policy.min_face_size)
            if not has_moved and waited < _EMPTY_SECONDS:
                return None
        elif waited < self._search_seconds and len(self._followed) == len(self._tracks):
            return Search(frame, [t.expected_box(now).tolist() for t in self._tracks], is_wanted)
        self._searched_at = now
        return Search(frame, (), is_wanted)

    def add(self, frame: Frame, now: float, found: Sequence[FaceScores] | None) -> list[Face]:
        """Add the frame that was just planned to the tracks.

        Args:
            frame: That frame.
            now: When it was filmed.
            found: The result of its search, or None if it needed none.

        Returns:
            The results for the faces in this frame.
        """
        if found is not None:
            self._associate(found, now)
        for track in self._followed:
            if found is not None:
                likeness = track.appearance.compare(frame, track.last.face.box, now)
                if likeness is Likeness.OTHER:
                    track.restart()
                elif likeness is Likeness.HIDDEN:
                    track.liveness.restart()
            # A frame that was not judged may count against a track, but never for it.
            if found is not None or not track.last.face.is_live:
                self._add_to_liveness(track, frame, now)
            track.note_frame(now)
        return [track.last.face for track in self._followed]

    def _advance(self, frame: Frame, now: float) -> None:
        if 0 < now - self._frame_at <= MAX_FRAME_INTERVAL:
            self._intervals.append(now - self._frame_at)
        self._frame_at = now
        if frame.size != self._frame_size:  # Old boxes say nothing about who is where now.
            self._frame_size, self._searched_at, self._checked_at = frame.size, -math.inf, -math.inf
            for track in self._tracks:
                track.restart()

    def _interval(self) -> float:
        """Return the usual time between frames. One long gap does not change it."""
        return min(sorted(self._intervals)[-2:], default=1)

    def _allowed_gap(self, min_seconds: float) -> float:
        """Return a time limit, stretched for a slow camera."""
        return max(min_seconds, _GAP_FRAMES * self._interval())

    def _carried_penalty(self, now: float) -> float:
        return self._penalty if now < self._penalty_until else 0

    def _may_rest(self, frame: Frame, now: float) -> bool:
        """Return whether the last results stand for this frame, since no face has changed."""
        return (
            now - self._checked_at <= REST_SECONDS
            and all(track in self._followed and track.is_settled(now) for track in self._tracks)
            and all(track.appearance.is_unchanged(frame, now) for track in self._followed)
        )

    def _add_to_liveness(self, track: TrackState, frame: Frame, now: float) -> None:
        """Count the track's newest sighting, after asking the last stage if that is needed."""
        _, face, scores = track.last
        liveness, stillness, policy = track.liveness, track.stillness, self.detector.policy
        liveness.max_gap = self._allowed_gap(STALE_SECONDS)
        if face.is_live:
            stillness.update(frame, face.box, now)
            is_needed = liveness.needs_confirmation(now, stillness.is_moving(now))
            if is_needed and not policy.is_confirmed(scores):
                (scores,) = self.detector.confirm(frame, [scores])
                track.last = Sighting(track.number, face := policy.judge(scores), scores)
                if not face.is_live:
                    liveness.note_refusal()
                    self._confirm_all_until = now + _PENALTY_SECONDS
        if face.is_live:
            liveness.add_live(
                face, now, stillness.moved_at, is_confirmed=policy.is_confirmed(scores)
            )
        else:
            liveness.add_other(face, now)

    def _matches(
        self, boxes: NDArray[np.float64], now: float
    ) -> dict[int, tuple[TrackState, float]]:
        """Match boxes to tracks greedily. Return each box's track and overlap, by its index."""
        expected = np.array([track.expected_box(now) for track in self._tracks]).reshape(-1, 4)
        overlap, matches = overlaps(boxes, expected), {}
        while overlap.size and overlap.max() >= _MIN_OVERLAP:
            found, known = divmod(int(overlap.argmax()), len(expected))
            matches[found] = self._tracks[known], float(overlap[found, known])
            overlap[found], overlap[:, known] = 0, 0
        return matches

    def _associate(self, scores: Sequence[FaceScores], now: float) -> None:
        """Give each face that the locator found to its track, or to a new one."""
        boxes = np.array([item.face[BOX] for item in scores]).reshape(-1, 4)
        matches = self._matches(boxes, now)
        # An attack that jumps across the frame leaves a track that has not ended yet.
        matched = [track for track, _ in matches.values()]
        lost = [
            t.liveness.balance for t in self._tracks if t.liveness.has_spoofed and t not in matched
        ]
        self._followed = []
        for index, (item, box) in enumerate(zip(scores, boxes, strict=True)):
            track, overlap = matches.get(index, (None, 0))
            number = track.number if track else next(self._numbers)
            sighting = Sighting(number, self.detector.policy.judge(item), item)
            if track:
                absence = now - track.located_at
                if overlap < _SAME_FACE_OVERLAP or absence > _SAME_FACE_SECONDS:
                    track.liveness.suspend()
                track.last = sighting
                track.sightings += 1
                track.velocity = (box - track.located_box) / max(absence, 1e-3)
            else:
                liveness = TrackLiveness(
                    now, min([0, *lost, self._carried_penalty(now)]), now < self._confirm_all_until
                )
                self._tracks.append(track := TrackState(number, liveness, sighting, now))
            track.located_box, track.located_at = box, now
            track.locator_score = item.face[SCORE]
            self._followed.append(track)

    def _event(
        self, kind: Literal["verdict", "end"], track: TrackState, now: float, unix_time: float
    ) -> TrackEvent:
        liveness, face = track.liveness, track.last.face
        verdict, reason = (Verdict.UNCERTAIN, ENDED) if kind == "end" else liveness.verdict(now)
        until = deadline = None
        if verdict is Verdict.LIVE and liveness.live_face is not None:
            face, left = liveness.live_face, liveness.live_until - now
            until, deadline = unix_time + left, time.monotonic() + left
        scores = face.live_probability, face.confidence, face.nearest, face.uncertainty
        times = unix_time, now, until, deadline
        advice = (None, track.outcome) if kind == "end" else (track.hint(verdict, reason), None)
        return TrackEvent(
            kind, self._camera, track.number, verdict, reason, *scores, face.box, *times, *advice
        )

    def current(self, now: float, unix_time: float) -> list[TrackEvent]:
        """Return the present state of every track that has been reported.

        Args:
            now: The time, which goes on between a camera's frames.
            unix_time: The Unix time of `now`. It only labels the events.
        """
        return [self._event("verdict", t, now, unix_time) for t in self._tracks if t.reported]

    def end_lost(self, now: float, end_all: bool = False) -> list[TrackState]:
        """End the tracks whose faces have been gone for too long, and return them.

        Args:
            now: The time, which goes on between a camera's frames.
            end_all: Whether to end every track, as when the source is lost.
        """
        allowed = self._allowed_gap(LOST_SECONDS)
        lost = [track for track in self._tracks if end_all or now - track.located_at > allowed]
        for track in lost:
            self._tracks.remove(track)
            self._searched_at = self._checked_at = -math.inf
            self._followed = [other for other in self._followed if other is not track]
            # Only a track's own spoofs prolong the penalty. Otherwise passers-by would hand it on
            # for ever.
            if track.liveness.has_spoofed:
                self._penalty = min(track.liveness.balance, self._carried_penalty(now))
                self._penalty_until = now + _PENALTY_SECONDS
        return lost

    def changes(self, now: float, unix_time: float, end_all: bool = False) -> Iterator[TrackEvent]:
        """Report what has changed. Call it after each frame, and when none comes.

        Args:
            now: The time, which goes on between a camera's frames.
            unix_time: The Unix time of `now`. It only labels the events.
            end_all: Whether to end every track, as when the source is lost.

        Yields:
            New verdicts, renewals of `live`, and the ends of tracks.
        """
        for track in self.end_lost(now, end_all):
            if track.reported:
                yield self._event("end", track, now, unix_time)
        for track in self._tracks:
            # One sighting alone may be the locator's mistake.
            if track.sightings >= _MIN_SIGHTINGS and track.take_due_event(now):
                yield self._event("verdict", track, now, unix_time)
