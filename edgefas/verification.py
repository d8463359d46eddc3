"""Defines verify, which turns a short video into one decision on one person."""

import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sized
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from edgefas.alignment import PICTURE_SIZE
from edgefas.detector import Detector
from edgefas.errors import InputError, LimitError
from edgefas.given_boxes import locate_in_box
from edgefas.pipeline.boxes import SCORE
from edgefas.pipeline.frames import Color, Frame, is_one_picture
from edgefas.pipeline.locator import Locator
from edgefas.results import Face, Hint, Reason, TruthError, Verdict, plain_fields
from edgefas.tracker import Track, Tracker, checked_number
from edgefas.video.sources.clips import Clip, read_clip
from edgefas.video.tracking.liveness import FROZEN
from edgefas.video.tracking.tracker import MAX_FRAME_INTERVAL

NO_FACE, TOO_SHORT = "no_face", "too_short"
SEVERAL_FACES, FACE_CHANGED = "several_faces", "face_changed"
MAX_SECONDS = 30
"""The default limit on a clip's length."""
MAX_FPS = 240
_MAX_MEAN_FPS = 120
"""A video's timestamps may lie, so it may only have this many frames for each second allowed."""
_SURE_SCORE, _MIN_CLOSE_SCORE = 0.85, 0.75
"""The locator may take a hand or a shirt for a face, but not with the first score, and seldom with
the second when it looks again from close by."""
_MIN_SIGHTINGS, _LONG_FRAME_SECONDS = 2, 0.15
"""A further face must be seen this often, unless one frame stands for this long."""


@dataclass(frozen=True)
class Decision:
    """What `verify` decided about the one person in a clip.

    A Decision is neither true nor false, so `if decision:` raises an error. Test `is_live`.

    Attributes:
        verdict: Live, spoof or uncertain.
        reason: Why it is uncertain: "no_face", "several_faces", "face_changed", "too_short",
            "frozen", or the `Reason` that most of the doubtful frames had. It is None for the other
            verdicts.
        hint: What the person can do in another try, if the verdict is uncertain. Otherwise None.
        face: The face in the frame that decided, or else the last one seen, or None.
        seconds: How far into the clip the decision was reached.
        frames: How many frames were read in all.
        best_picture: The crop to give to a face recogniser, as `align_face` makes it, from a frame
            that was live and confirmed. It is None unless the verdict is live.

    Example:
        decision = edgefas.verify("selfie.mp4")
        print(decision.verdict, decision.reason, decision.hint, decision.seconds)
    """

    verdict: Verdict
    reason: str | None
    hint: Hint | None
    face: Face | None
    seconds: float
    frames: int
    best_picture: NDArray[np.uint8] | None = field(default=None, repr=False, compare=False)

    @property
    def is_live(self) -> bool:
        """Whether the verdict is live. It is False for both spoof and uncertain."""
        return self.verdict is Verdict.LIVE

    def to_dict(self) -> dict[str, Any]:
        """Return the fields and `is_live` as plain values, ready for JSON, without the picture.

        Example:
            import json

            print(json.dumps(edgefas.verify("selfie.mp4").to_dict()))
        """
        return plain_fields(self)

    def __bool__(self) -> NoReturn:
        raise TruthError("A Decision is neither true nor false. Test decision.is_live.")


class _Visit:
    """Adds up the tracks of a clip that should show one and the same person throughout."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._sightings: Counter[int] = Counter()
        self.frames, self.seconds = 0, 0.0
        self.passed: Decision | None = None
        self._last: Track | None = None
        self._person: int | None = None
        self._doubts: Counter[tuple[str, Hint]] = Counter()

    def _decision(self, verdict: Verdict, reason: str | None, hint: Hint | None) -> Decision:
        face = None if self._last is None else self._last.face
        return Decision(verdict, reason, hint, face, self.seconds, self.frames)

    def _is_face(self, track: Track, frame: Frame) -> bool:
        if track.locator_score >= _SURE_SCORE:
            return True
        closer = locate_in_box(frame, track.box, self._locator)
        return closer is not None and closer[SCORE] >= _MIN_CLOSE_SCORE

    def add(self, tracks: list[Track], frame: Frame, seconds: float) -> Decision | None:
        """Count a frame's tracks. Return a refusal if no later frame could undo it."""
        needed = 1 if seconds - self.seconds >= _LONG_FRAME_SECONDS else _MIN_SIGHTINGS
        self.frames, self.seconds = self.frames + 1, seconds
        faces = [t.id for t in tracks if t.id != self._person and self._is_face(t, frame)]
        self._sightings.update(faces)
        if self._person is None:
            self._person = next(iter(faces or [t.id for t in tracks if t.is_live]), None)
        people = [
            t
            for t in tracks
            if t.id == self._person or t.is_live or self._sightings[t.id] >= needed
        ]
        # Until somebody is surely there, a faint face still gives its hint or its spoof.
        candidates = people or (tracks if self._person is None else [])
        if not candidates:
            return None
        self._last = track = candidates[0]
        if len(people) > 1:
            return self._decision(Verdict.UNCERTAIN, SEVERAL_FACES, Hint.ONE_AT_A_TIME)
        if track.changes or self._person not in (None, track.id):
            return self._decision(Verdict.UNCERTAIN, FACE_CHANGED, Hint.HOLD_STILL)
        if track.verdict is Verdict.SPOOF:
            return self._decision(Verdict.SPOOF, None, None)
        if track.is_live and not set(faces) - {track.id}:
            passed = (
                self._decision(Verdict.LIVE, None, None) if self.passed is None else self.passed
            )
            self.passed = replace(passed, best_picture=track.best_picture)
        elif track.face.reason and track.face.hint:
            self._doubts[track.face.reason, track.face.hint] += 1
        elif track.reason == FROZEN:
            self._doubts[FROZEN, Hint.MOVE_SLIGHTLY] += 1
        elif track.face.verdict is Verdict.SPOOF:
            self._doubts[Reason.AMBIGUOUS, Hint.FIND_LIGHT] += 1
        return None

    def conclude(self) -> Decision:
        """Return the decision, when no frame is left and none was a reason to refuse."""
        if not self.frames:
            raise InputError("There are no frames to verify. Give a video of a second or more.")
        if self.passed is not None:
            return replace(self.passed, frames=self.frames)
        if self._last is None:
            return self._decision(Verdict.UNCERTAIN, NO_FACE, Hint.FACE_CAMERA)
        reason, hint = max(
            self._doubts, key=self._doubts.__getitem__, default=(TOO_SHORT, Hint.FACE_CAMERA)
        )
        return self._decision(Verdict.UNCERTAIN, reason, hint)


def _timed(frames: object, fps: float | None) -> Generator[tuple[float, object], None, None]:
    """Give each of a caller's frames its time."""
    if is_one_picture(frames):
        raise InputError("verify takes a video or a list of frames. For one, use Detector.predict.")
    if not isinstance(frames, Iterable) or isinstance(frames, Mapping) or hasattr(frames, "read"):
        raise InputError(
            f"source is a video's path or bytes, or its frames, not {type(frames).__name__}."
        )
    if fps is None:
        raise InputError("Frames need fps=, the number that were filmed in a second.")
    rate = checked_number(fps, "fps", 1 / MAX_FRAME_INTERVAL, MAX_FPS)
    return ((number / rate, frame) for number, frame in enumerate(frames))


def verify(
    source: Clip | Iterable[object],
    detector: Detector | None = None,
    *,
    fps: float | None = None,
    color: Color = "bgr",
    max_seconds: float = MAX_SECONDS,
    read_all: bool | None = None,
    picture_size: int = PICTURE_SIZE,
) -> Decision:
    """Decide whether a short video shows one live person, by the rules of `Tracker`.

    A spoof, a second face or a change of face ends the call at once. When the person has passed,
    frames from an iterator are not read any further, so the decision is about those read so far.
    The rest of a video or a list is still watched, and any of those three signs there overturns
    `live`. Nothing is written to the disk, and no address is opened.

    Args:
        source: A video's path or bytes, or its frames in order, each as for `Detector.predict`. A
            video may have 200 MB, and 4096 x 2304 pixels in a frame.
        detector: Judges the faces. The default loads the starter model for this call, so pass one
            if there will be several calls.
        fps: How many of the frames were filmed in a second, from 0.4 to 240. A video's own
            timestamps are always used instead.
        color: The layout of frames that are arrays. With "rgb", `best_picture` is RGB too.
        max_seconds: The longest clip that is read to its end. A longer one is an error. Where the
            end is not awaited, it is how long to try before the decision is uncertain.
        read_all: Whether to watch the rest after the person has passed. The default is True for
            a video or a list, and False for an iterator, which may be a camera that never ends.
        picture_size: The side of `best_picture`, in pixels.

    Returns:
        The Decision.

    Raises:
        InputError: The source has no frames, is not a video, is damaged or is past a limit, or
            another argument cannot be used. See also `Detector.predict`.

    Example:
        decision = edgefas.verify("selfie.mp4", edgefas.Detector())
        if decision.is_live:
            print("Recognise this crop:", decision.best_picture.shape)
        elif decision.hint:
            print(decision.hint.message)
    """
    limit = checked_number(max_seconds, "max_seconds", 0.1, 3600)
    timed: Iterator[tuple[float, object]]
    if isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        timed, is_finite, max_frames = read_clip(source), True, limit * _MAX_MEAN_FPS
    else:
        timed, is_finite, max_frames = _timed(source, fps), isinstance(source, Sized), np.inf
    read_all = is_finite if read_all is None else read_all
    tracker = Tracker(detector, picture_size=picture_size, search_seconds=0)
    visit = _Visit(tracker.detector.locator)
    with closing(timed):
        for number, (seconds, frame) in enumerate(timed):
            if seconds > limit or number > max_frames:
                if not read_all:
                    break
                passed = f"{limit:g} s" if seconds > limit else f"{max_frames:,.0f} frames"
                raise LimitError(f"The clip is past the limit of {passed}. Shorten it.")
            ready = tracker.detector.read_frame(frame, color=color)
            refusal = visit.add(tracker.update(ready, seconds, color=color), ready, seconds)
            if refusal is not None:
                return refusal
            if visit.passed is not None and not read_all:
                break
    return visit.conclude()
