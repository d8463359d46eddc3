"""Scans one file into rows. A single machine and a cluster's workers run this same code."""

import threading
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from edgefas.detector import Detector
from edgefas.errors import InputError
from edgefas.pipeline.images import IMAGE_SUFFIXES
from edgefas.results import Face, Verdict
from edgefas.video.stream import Snapshot, Stream


class Row(NamedTuple):
    """One track of a video, or one face of a picture. The table adds the file's name.

    The position, the scores and the box are those of the track's largest face while it had the
    row's verdict. docs/scale.md describes each column.
    """

    track: int
    verdict: str
    reason: str | None
    start: float
    end: float
    frames: int
    live_frames: int
    spoof_frames: int
    position: float
    live_probability: float
    confidence: float
    nearest: str | None
    uncertainty: float
    x: float
    y: float
    w: float
    h: float


class Scanned(NamedTuple):
    """The result of scanning one file. A video that breaks off has both rows and an error.

    Attributes:
        rows: A row for each track or face.
        error: Why the file could not be read whole, or None.
    """

    rows: list[Row]
    error: str | None = None


@dataclass
class _Tally:
    """Sums up one track over its frames."""

    start: float
    end: float = 0
    counts: Counter[Verdict] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    largest: dict[Verdict, tuple[tuple[bool, float], float, Face]] = field(default_factory=dict)

    def add(self, verdict: Verdict, reason: str | None, face: Face, position: float) -> None:
        self.end = position
        self.counts[verdict] += 1
        self.reasons.update([str(reason)] if reason else [])
        rank = face.verdict is verdict, face.box[2] * face.box[3]
        if verdict not in self.largest or rank > self.largest[verdict][0]:
            self.largest[verdict] = rank, position, face

    def row(self, track: int) -> Row:
        """Make the track's row. If it was ever a spoof it is one, however live it also looked."""
        live, spoof = self.counts[Verdict.LIVE], self.counts[Verdict.SPOOF]
        verdict = Verdict.SPOOF if spoof else Verdict.LIVE if live else Verdict.UNCERTAIN
        reason = None if spoof or live else self.reasons.most_common(1)[0][0]
        _, position, face = self.largest[verdict]
        history = self.start, self.end, self.counts.total(), live, spoof, position
        scores = face.live_probability, face.confidence, face.nearest, face.uncertainty
        return Row(track, verdict.value, reason, *history, *scores, *face.box)


def _scan_picture(path: Path, detector: Detector) -> Scanned:
    rows = []
    for number, face in enumerate(detector.predict(path), 1):
        tally = _Tally(0.0)
        tally.add(face.verdict, face.reason, face, 0.0)
        rows.append(tally.row(number))
    return Scanned(rows)


def _scan_video(path: Path, detector: Detector, stopping: threading.Event) -> Scanned:
    tallies: dict[int, _Tally] = {}

    def count(snapshot: Snapshot) -> None:
        if stopping.is_set():
            stream.stop()
        faces = {sighting.track: sighting.face for sighting in snapshot.sightings}
        for track in snapshot.tracks:
            if track.track in faces:
                tally = tallies.setdefault(track.track, _Tally(snapshot.position))
                tally.add(track.verdict, track.reason, faces[track.track], snapshot.position)

    stream = Stream({str(path): path}, detector, count)
    for _ in stream:
        pass
    cause = stream.failed_files.get(str(path))
    rows = [tally.row(number) for number, tally in sorted(tallies.items())]
    return Scanned(rows, cause and f"Cannot read {path}: {cause}. Check the file.")


def scan_file(path: Path, detector: Detector, stopping: threading.Event | None = None) -> Scanned:
    """Judge a picture or a video.

    Args:
        path: The file. Its suffix tells which of the two it is.
        detector: Judges the faces.
        stopping: Once it is set, a video's scan ends early.

    Returns:
        The file's rows. A file that cannot be read gives an `error`, and raises nothing.
    """
    try:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return _scan_picture(path, detector)
        return _scan_video(path, detector, stopping or threading.Event())
    except InputError as error:
        return Scanned([], str(error))
