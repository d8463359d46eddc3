"""Picks the best pictures of a stream's refused tracks, and adds them to the review store."""

import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.pipeline.frames import Frame
from edgefas.results import Face, Reason, Verdict
from edgefas.review.store import CALLED_SPOOF, ReviewStore, StoredPicture, UncertainTrack
from edgefas.video.events import Event, TrackEvent
from edgefas.video.sinks.outbox import Outbox
from edgefas.video.stream import Snapshot
from edgefas.video.tracking.state import Sighting

_MAX_PICTURES = 5
_PICTURE_SECONDS = 0.2
_MAX_UNCERTAIN_SECONDS = 3
"""A track that is uncertain for this long is queued, while the person may still be at the door."""
_MARGIN = 1.2
"""The face sizes kept on each side of a face: its wider view, and room for training to turn it."""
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
    considered_at: float = -math.inf
    uncertain_seconds: float = 0
    was_live: bool = False
    was_spoof: bool = False
    is_queued: bool = False


def _rank(sighting: Sighting) -> tuple[bool, float]:
    """Rank a picture of a face. Those that the model could judge win, then the large and sharp."""
    _, face, scores = sighting
    is_judgeable = face.reason in (None, Reason.UNFAMILIAR, Reason.AMBIGUOUS)
    return is_judgeable, min(face.box[2], _MAX_FACE_SIZE) * math.sqrt(scores.quality.sharpness)


def _surroundings(frame: Frame, face: Face) -> tuple[NDArray[np.uint8], tuple[float, ...]]:
    """Return a copy of the part of the frame around the face, and the face's box within it."""
    corner, extent = np.reshape(face.box, (2, 2))
    reach = _MARGIN * extent.max()
    low = ((corner - reach).clip(0, np.subtract(frame.size, 2)) // 2 * 2).astype(int)
    high = ((corner + extent + reach) // 2 * 2).clip(low + 2, frame.size).astype(int)
    part = frame.cut(*low, *high).to_bgr()
    size = np.ceil((high - low) * min(_MAX_FACE_SIZE / extent.min(), 1)).astype(int)
    scale = size / (high - low)
    pixels = np.asarray(cv2.resize(part, size.tolist(), interpolation=cv2.INTER_AREA), np.uint8)
    return pixels, (*((corner - low) * scale).tolist(), *(extent * scale).tolist())


class _StoreWriter:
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
    """Watches a stream, and queues each track that is turned away for review, once.

    A track is queued when it ends without ever being live or a spoof, or when it has been uncertain
    for a few seconds. One that is called a spoof is queued too, since that verdict may be wrong.

    Args:
        store: The store, open for writing.

    Attributes:
        outbox: Writes to the store in a thread. The collector's owner must close it.
    """

    def __init__(self, store: ReviewStore) -> None:
        self._tracks: dict[tuple[str, int], _OpenTrack] = {}
        self.outbox = Outbox("review", _StoreWriter(store), 64)

    def on_frame(self, snapshot: Snapshot) -> None:
        """Keep the best pictures of refused tracks, and queue those that stay refused.

        Args:
            snapshot: A frame that was just judged.
        """
        seen = {sighting.track: sighting for sighting in snapshot.sightings}
        for track in snapshot.tracks:
            state = self._tracks.setdefault((track.camera, track.track), _OpenTrack(track))
            elapsed, state.last = track.position - state.last.position, track
            if track.verdict is Verdict.SPOOF and not state.was_spoof:
                # Earlier pictures may show the person who then held up a phone, and one label
                # must be right for all of an entry's pictures.
                state.was_spoof, state.best, state.considered_at = True, [], -math.inf
            if state.was_spoof:
                sighting = seen.get(track.track)
                if sighting and sighting.face.verdict is Verdict.SPOOF and not state.is_queued:
                    self._consider(state, snapshot.frame, sighting)
                if len(state.best) == _MAX_PICTURES:
                    self._queue(state)
            elif track.verdict is Verdict.LIVE:
                state.was_live = True
            elif track.track in seen and not state.is_queued:
                self._consider(state, snapshot.frame, seen[track.track])
                if track.reason != Reason.TOO_SMALL:  # Someone far off may yet come closer.
                    state.uncertain_seconds += elapsed
                if state.uncertain_seconds >= _MAX_UNCERTAIN_SECONDS:
                    self._queue(state)

    def on_event(self, event: Event) -> None:
        """Queue a track that has ended, if it was a spoof or was never decided.

        Args:
            event: An event of any kind. Only the end of a track matters.
        """
        if isinstance(event, TrackEvent) and event.event == "end":
            state = self._tracks.pop((event.camera, event.track), None)
            if state and state.best and (state.was_spoof or not state.was_live):
                self._queue(state)

    def _consider(self, state: _OpenTrack, frame: Frame, sighting: Sighting) -> None:
        if state.last.position - state.considered_at < _PICTURE_SECONDS:
            return
        state.considered_at, rank = state.last.position, _rank(sighting)
        if len(state.best) < _MAX_PICTURES or rank > state.best[-1].rank:
            state.best.append(_Candidate(rank, sighting.face, *_surroundings(frame, sighting.face)))
            state.best = sorted(state.best, key=lambda c: c.rank, reverse=True)[:_MAX_PICTURES]

    def _queue(self, state: _OpenTrack) -> None:
        track = state.last
        face = next((c.face for c in state.best if c.face.reason), state.best[0].face)
        reason = CALLED_SPOOF if state.was_spoof else str(face.reason or track.reason)
        uncertain_track = UncertainTrack(
            time.time(), track.camera, track.track, reason, face.nearest, face.live_probability
        )
        self.outbox.put((uncertain_track, state.best))
        state.best, state.is_queued = [], True
