"""Who gets a live track in each of some videos, and how soon after their face appears."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import edgefas
from edgefas.results import Verdict
from edgefas.video.events import TrackEvent
from edgefas.video.stream import Snapshot


def _waits(video: Path, detector: edgefas.Detector) -> list[float]:
    """Print a line for each track, and return the seconds until each live one was live."""
    frames: dict[int, list[tuple[float, bool]]] = defaultdict(list)
    firsts: dict[int, dict[Verdict, float]] = defaultdict(dict)

    def note(snapshot: Snapshot) -> None:
        for sighting in snapshot.sightings:
            frames[sighting.track].append((snapshot.position, sighting.face.is_live))

    for event in edgefas.Stream(video, detector, note):
        if isinstance(event, TrackEvent):
            since = event.position - frames[event.track][0][0]
            firsts[event.track].setdefault(event.verdict, since)
    for track, first in firsts.items():
        share = np.mean([is_live for _, is_live in frames[track]])
        verdicts = [f"{v} after {s:.2f} s" for v, s in first.items() if v is not Verdict.UNCERTAIN]
        outcome = ", ".join(verdicts) or "uncertain"
        print(f"{video.name} #{track}: {share:.0%} of {len(frames[track])} frames live; {outcome}")
    return [first[Verdict.LIVE] for first in firsts.values() if Verdict.LIVE in first]


def main(
    videos: list[Path],
    model: Annotated[Path | None, typer.Option(help="By default, the starter.")] = None,
) -> None:
    detector = edgefas.Detector(model, "cpu", threads=1)
    waits = [wait for video in videos for wait in _waits(video, detector)]
    if waits:
        print(f"{len(waits)} live tracks, with a median time to live of {np.median(waits):.2f} s")


if __name__ == "__main__":
    typer.run(main)
