"""From a stream's uncertain tracks to entries of the review store."""

import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.pipeline.frames import Frame
from edgefas.results import Face, Reason, Verdict
from edgefas.review.store import ReviewStore, StoredPicture, UncertainTrack
from edgefas.video.events import Event, TrackEvent
from edgefas.video.sinks.outbox import Outbox
from edgefas.video.stream import Snapshot
from edgefas.video.tracking.tracker import Sighting

_PICTURES = 5
_PICTURE_SECONDS = 0.2
_PATIENCE_SECONDS = 3
"""After so much doubt a track is queued at once, while the person may still be at the door."""
_MARGIN = 1.2
"""In face sizes: the second view, and room for training to turn it."""
_MAX_FACE_SIZE = 256
_JPEG = [
    *(cv2.IMWRITE_JPEG_QUALITY, 97),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


class _Candidate(NamedTuple):
    rank: tuple[bool, float]
    face: Face
    pixels: NDArray[np.uint8]
    box: tuple[float, ...]


@dataclass
class _OpenTrack:
    last: TrackEvent
    best: list[_Candidate] = field(default_factory=list)
    looked_at: float = -math.inf
    uncertain_track: float = 0
    was_decided: bool = False
    is_queued: bool = False


def _rank(sighting: Sighting) -> tuple[bool, float]:
    """Pictures that the model could judge come first, then the large and sharp."""
    _, face, scores = sighting
    is_judgeable = face.reason in (None, Reason.UNFAMILIAR, Reason.AMBIGUOUS)
    return is_judgeable, min(face.box[2], _MAX_FACE_SIZE) * math.sqrt(scores.quality.sharpness)


def _surroundings(frame: Frame, face: Face) -> tuple[NDArray[np.uint8], tuple[float, ...]]:
    """A copy of the part of the frame around the face, and the box within it."""
    corner, extent = np.reshape(face.box, (2, 2))
    reach = _MARGIN * extent.max()
    low = ((corner - reach).clip(0, np.subtract(frame.size, 2)) // 2 * 2).astype(int)
    high = ((corner + extent + reach) // 2 * 2).clip(low + 2, frame.size).astype(int)
    part = frame.cut(*low, *high).to_bgr()
    size = np.ceil((high - low) * min(_MAX_FACE_SIZE / extent.min(), 1)).astype(int)
    scale = size / (high - low)
    pixels = np.asarray(cv2.resize(part, size.tolist(), interpolation=cv2.INTER_AREA), np.uint8)
    return pixels, (*((corner - low) * scale).tolist(), *(extent * scale).tolist())


class _Writer:
    def __init__(self, store: ReviewStore) -> None:
        self._store = store

    def send(self, item: tuple[UncertainTrack, list[_Candidate]]) -> None:
        uncertain_track, best = item
        encoded = (cv2.imencode(".jpg", each.pixels, _JPEG)[1].tobytes() for each in best)
        self._store.add(
            uncertain_track, [StoredPicture(j, c.box) for j, c in zip(encoded, best, strict=True)]
        )

    def close(self) -> None: ...


class Collector:
    """A track is queued once: when it ends with no verdict, or has been in doubt for a while."""

    def __init__(self, store: ReviewStore) -> None:
        self._cases: dict[tuple[str, int], _OpenTrack] = {}
        self.outbox = Outbox("review", _Writer(store), 64)

    def on_frame(self, snapshot: Snapshot) -> None:
        seen = {sighting.track: sighting for sighting in snapshot.sightings}
        for track in snapshot.tracks:
            case = self._cases.setdefault((track.camera, track.track), _OpenTrack(track))
            elapsed, case.last = track.position - case.last.position, track
            if track.verdict is not Verdict.UNCERTAIN:
                case.was_decided = True
            elif track.track in seen and not case.is_queued:
                self._look(case, snapshot.frame, seen[track.track])
                if track.reason != Reason.TOO_SMALL:  # someone far off may yet come closer
                    case.uncertain_track += elapsed
                if case.uncertain_track >= _PATIENCE_SECONDS:
                    self._queue(case)

    def on_event(self, event: Event) -> None:
        if isinstance(event, TrackEvent) and event.event == "end":
            case = self._cases.pop((event.camera, event.track), None)
            if case and case.best and not case.was_decided:
                self._queue(case)

    def _look(self, case: _OpenTrack, frame: Frame, sighting: Sighting) -> None:
        if case.last.position - case.looked_at < _PICTURE_SECONDS:
            return
        case.looked_at, rank = case.last.position, _rank(sighting)
        if len(case.best) < _PICTURES or rank > case.best[-1].rank:
            case.best.append(_Candidate(rank, sighting.face, *_surroundings(frame, sighting.face)))
            case.best = sorted(case.best, key=lambda c: c.rank, reverse=True)[:_PICTURES]

    def _queue(self, case: _OpenTrack) -> None:
        track = case.last
        face = next((c.face for c in case.best if c.face.reason), case.best[0].face)
        reason = str(face.reason or track.reason)
        uncertain_track = UncertainTrack(
            time.time(), track.camera, track.track, reason, face.nearest, face.live_probability
        )
        self.outbox.put((uncertain_track, case.best))
        case.best, case.is_queued = [], True
