"""Defines Tracker, which follows the faces in a program's own frames and gives each a verdict."""

import math
from dataclasses import dataclass, field
from numbers import Real
from time import monotonic
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgefas.alignment import PICTURE_SIZE, check_picture_size
from edgefas.detector import Detector
from edgefas.errors import InputError
from edgefas.given_boxes import checked_boxes
from edgefas.pipeline.boxes import BoxFormat
from edgefas.pipeline.frames import Color
from edgefas.results import Face, Hint, TruthError, Verdict, plain_fields
from edgefas.video.tracking.liveness import ENDED
from edgefas.video.tracking.pictures import BestPicture
from edgefas.video.tracking.state import TrackState
from edgefas.video.tracking.tracker import SEARCH_SECONDS, CameraTracker


@dataclass(frozen=True)
class Track:
    """One person's state at one frame. It is a snapshot, which later frames do not change.

    A Track is neither true nor false, so `if track:` raises an error. Test `track.is_live`.

    Attributes:
        id: The track's number, which its tracker never uses again.
        verdict: The verdict from all the track's recent frames.
        reason: Why it is uncertain: a face's `Reason`, or "gathering", "stale", "frozen" or
            "ended". It is None for the other verdicts.
        hint: What the person can do about an uncertain verdict. It is None if they need only wait.
        face: The result for this frame alone, whose verdict may differ from the track's. While
            the track is settled and its face is unchanged, it is repeated for up to 0.09 s.
        time: The frame's time, on the clock that `update` was given.
        valid_until: The time on that clock at which `live` runs out, at most 1 s after `time`. It
            is None unless the verdict is live.
        outcome: How the visit has come out so far: spoof if the track was ever a spoof, else live
            if it was ever live, else uncertain. It is a record, so it must not open a door.
        changes: How many times the face seems to have been replaced by another. Each time, the
            track has to earn `live` again, so recognise the person again too.
        locator_score: How sure the locator last was that this is a face, from 0 to 1.
        best_picture: The crop to give to a face recogniser, as `align_face` makes it. It comes from
            a frame that was live and confirmed, and a live track always has one. It is None before
            the track was live, and after any sign that the face is another one.

    Example:
        import cv2

        tracker = edgefas.Tracker()
        for track in tracker.update(cv2.imread("photo.jpg")):
            print(track.id, track.verdict, track.reason, track.box)
    """

    id: int
    verdict: Verdict
    reason: str | None
    hint: Hint | None
    face: Face
    time: float
    valid_until: float | None
    outcome: Verdict
    changes: int
    locator_score: float
    best_picture: NDArray[np.uint8] | None = field(default=None, repr=False, compare=False)

    @property
    def is_live(self) -> bool:
        """Whether the verdict was live at this frame. It is False for both spoof and uncertain."""
        return self.verdict is Verdict.LIVE

    @property
    def box(self) -> tuple[float, float, float, float]:
        """The face's x, y, width and height in this frame."""
        return self.face.box

    @property
    def live_probability(self) -> float:
        """This frame's `face.live_probability`. Decide by `is_live`."""
        return self.face.live_probability

    def to_dict(self) -> dict[str, Any]:
        """Return the fields and `is_live` as plain values, ready for JSON, without the picture.

        Example:
            import json

            for track in edgefas.Tracker().update("photo.jpg"):
                print(json.dumps(track.to_dict()))
        """
        return plain_fields(self)

    def __bool__(self) -> NoReturn:
        raise TruthError("A Track is neither true nor false. Test track.is_live.")


def checked_number(value: object, name: str, low: float, high: float) -> float:
    """Return an argument as a float, or raise an InputError unless it is a number in its range."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} is a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


class Tracker:
    """Follows the faces in one camera's frames, and judges each over time, as `Stream` does.

    One lucky frame does not make a track live, a picture that does not move is never live, and
    trying an attack again only makes it harder. Keep one Tracker for each camera for as long as
    the camera runs, and call it from one thread at a time. Trackers may share a Detector.

    Args:
        detector: Judges the faces. The default uses the starter model.
        picture_size: The side of each track's `best_picture`, in pixels.
        search_seconds: While there are tracks, the locator searches only around them, and the
            whole frame once this many seconds have passed. It is from 0 to 1.

    Attributes:
        detector: The detector that it was given.
        ended: The tracks that the last `update` or `finish` ended, each with its `outcome`.

    Raises:
        InputError: An argument cannot be used.

    Example:
        import cv2

        camera, tracker = cv2.VideoCapture("door.mp4"), edgefas.Tracker()
        while (frame := camera.read()[1]) is not None:
            seconds = camera.get(cv2.CAP_PROP_POS_FRAMES) / camera.get(cv2.CAP_PROP_FPS)
            for track in tracker.update(frame, time=seconds):
                if track.is_live:
                    print(track.id, track.best_picture.shape)
    """

    def __init__(
        self,
        detector: Detector | None = None,
        *,
        picture_size: int = PICTURE_SIZE,
        search_seconds: float = SEARCH_SECONDS,
    ) -> None:
        if not isinstance(detector, Detector | None):
            raise InputError(f"detector is an edgefas.Detector, not {type(detector).__name__}.")
        check_picture_size(picture_size, "picture_size")
        seconds = checked_number(search_seconds, "search_seconds", 0, 1)
        self._tracker = CameraTracker("", detector or Detector(), search_seconds=seconds)
        self._picture_size, self._time = picture_size, -math.inf
        self._pictures: dict[int, BestPicture] = {}
        self.ended: list[Track] = []

    @property
    def detector(self) -> Detector:
        """The detector that judges the faces."""
        return self._tracker.detector

    def update(
        self,
        frame: object,
        time: float | None = None,
        boxes: ArrayLike | None = None,
        *,
        box_format: BoxFormat = "xywh",
        color: Color = "bgr",
        stream: object = None,
    ) -> list[Track]:
        """Judge the camera's next frame.

        Args:
            frame: As for `Detector.predict`. No reference to it is kept. If its size differs from
                the last frame's, every track has to earn `live` again.
            time: When it was filmed, in seconds on any steady clock. The default is
                `time.monotonic()`, which suits a camera that is read as it films, but not a file.
            boxes: The faces in this frame, as for `Detector.predict`. Give them all, since a face
                that is left out is not seen.
            box_format: As for `Detector.predict`.
            color: As for `Detector.predict`. With "rgb", `best_picture` is RGB too.
            stream: As for `Detector.predict`.

        Returns:
            One Track for each face in this frame, largest first or in the order of `boxes`. A
            track whose face is missing from the frame is left out, even if it has not ended yet.

        Raises:
            InputError: The time is not a finite number or is before the last frame's, or the frame
                or a box cannot be used. The tracks are then unchanged. See also `Detector.predict`.

        Example:
            tracker = edgefas.Tracker()
            for number in range(45):
                (track,) = tracker.update("photo.jpg", time=number / 30)
            assert not track.is_live  # One picture, repeated, is a frozen feed.
        """
        now, detector = self._checked_time(time), self.detector
        ready, found = detector.read_frame(frame, color=color, stream=stream), None
        if boxes is not None:
            found = detector.scores(
                ready, checked_boxes(ready, boxes, box_format, detector.locator)
            )
        self._time = now
        self._end(self._tracker.end_lost(now))
        self._tracker.update(ready, now, found)
        for state in self._tracker.in_view:
            picture = self._pictures.setdefault(state.number, BestPicture(self._picture_size))
            picture.update(state, ready, color, detector)
        return [self._snapshot(s, *s.liveness.verdict(now)) for s in self._tracker.in_view]

    def finish(self) -> list[Track]:
        """End every track, as when the camera stops. An attack's penalty stays for new tracks.

        Returns:
            The tracks that it ended, each with its `outcome`. None of them is live.

        Example:
            tracker = edgefas.Tracker()
            tracker.update("photo.jpg")
            print([track.outcome for track in tracker.finish()])
        """
        self._end(self._tracker.end_lost(self._time, end_all=True))
        return self.ended

    def _checked_time(self, time: object) -> float:
        now = monotonic() if time is None else time
        if isinstance(now, bool) or not isinstance(now, Real) or not math.isfinite(now):
            raise InputError(f"time is a finite number of seconds, not {time!r}.")
        if float(now) < self._time:
            raise InputError(
                f"time ran backwards, from {self._time} to {now}. Give frames in order and on one "
                "steady clock, and make a new Tracker for another camera or file."
            )
        return float(now)

    def _end(self, states: list[TrackState]) -> None:
        self.ended = [self._snapshot(state, Verdict.UNCERTAIN, ENDED) for state in states]
        for state in states:
            self._pictures.pop(state.number, None)

    def _snapshot(self, state: TrackState, verdict: Verdict, reason: str | None) -> Track:
        picture = self._pictures.get(state.number)
        return Track(
            id=state.number,
            verdict=verdict,
            reason=reason,
            hint=state.hint(verdict, reason),
            face=state.last.face,
            time=self._time,
            valid_until=state.liveness.live_until if verdict is Verdict.LIVE else None,
            outcome=state.outcome,
            changes=state.changes,
            locator_score=state.locator_score,
            best_picture=picture.copy() if picture else None,
        )
