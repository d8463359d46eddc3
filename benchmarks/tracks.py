"""Compares Stream, Tracker and verify on labelled videos: outcomes, time to live, and cost.

python -m benchmarks.tracks clips/manifest.csv

The manifest has the columns path, label and split. Videos may be given directly too.
"""

import csv
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import typer
from numpy.typing import NDArray

import edgefas
from benchmarks.race import Mean, describe
from edgefas.results import Verdict
from edgefas.video.events import TrackEvent
from edgefas.video.sources.clips import read_clip

_Timed = list[tuple[float, NDArray[np.uint8]]]
_JOINED_FRAMES, _USUAL_FRAMES, _FPS = 30, 60, 30


class _Video(NamedTuple):
    path: Path
    label: str
    split: str


def _videos(paths: list[Path]) -> Iterator[_Video]:
    for path in paths:
        if path.suffix == ".csv":
            for row in csv.DictReader(path.read_text().splitlines()):
                yield _Video(path.parent / row["path"], row["label"], row["split"])
        else:
            yield _Video(path, "unlabelled", "")


def _overall(outcomes: list[Verdict | None]) -> Verdict:
    """Sum up a video's tracks as a track sums up its verdicts: a spoof counts before live."""
    return next((v for v in (Verdict.SPOOF, Verdict.LIVE) if v in outcomes), Verdict.UNCERTAIN)


def _track(frames: _Timed, detector: edgefas.Detector) -> tuple[Verdict, list[float], float, float]:
    """Run `predict` and a Tracker on each frame in turn, so that both meet the same load.

    Returns:
        The outcome, each live track's seconds from its first frame to `live`, and the CPU seconds
        of `predict` and of `Tracker.update`.
    """
    tracker, ended = edgefas.Tracker(detector), []
    starts: dict[int, float] = {}
    waits: dict[int, float] = {}
    costs = [0.0, 0.0]
    for number, (seconds, frame) in enumerate(frames):
        for which in (number % 2, 1 - number % 2):  # The second call finds the frame in the cache.
            began = time.process_time()
            if which:
                tracks = tracker.update(frame, seconds)
            else:
                detector.predict(frame)
            costs[which] += time.process_time() - began
        for track in tracks:
            start = starts.setdefault(track.id, seconds)
            if track.is_live:
                waits.setdefault(track.id, seconds - start)
        ended += tracker.ended
    outcome = _overall([track.outcome for track in ended + tracker.finish()])
    return outcome, list(waits.values()), costs[0], costs[1]


def _report_joined(passed: list[Path], detector: edgefas.Detector) -> None:
    """Join the start of each video that passed to the start of the next, if their sizes match."""
    starts = (
        [frame.to_bgr() for _, frame in itertools.islice(read_clip(path), _JOINED_FRAMES)]
        for path in passed
    )
    results: Counter[str] = Counter()
    for first, second in itertools.pairwise(starts):
        if first[0].shape == second[0].shape:
            decision = edgefas.verify(first + second, detector, fps=_FPS)
            results[str(decision.reason or decision.verdict)] += 1
    print(f"Two videos joined: {dict(results)}")


def _ticking(frames: list[NDArray[np.uint8]], ticks: list[float]) -> Iterator[NDArray[np.uint8]]:
    for frame in frames:
        ticks.append(time.process_time())
        yield frame


def _report_lengths(path: Path, detector: edgefas.Detector) -> None:
    """Time a clip of the usual length and a longer one, by playing a video to and fro."""
    start = [frame.to_bgr() for _, frame in itertools.islice(read_clip(path), _USUAL_FRAMES)]
    for count in (_USUAL_FRAMES, 10 * _USUAL_FRAMES):
        frames = list(itertools.islice(itertools.cycle(start + start[-2:0:-1]), count))
        tracker, ticks = edgefas.Tracker(detector), list[float]()
        for number, frame in enumerate(_ticking(frames, ticks)):
            tracker.update(frame, number / _FPS)
        updates, ticks = Mean((1000 * np.diff([*ticks, time.process_time()])).tolist()), []
        decision = edgefas.verify(_ticking(frames, ticks), detector, fps=_FPS, read_all=True)
        steps = Mean((1000 * np.diff([*ticks, time.process_time()])).tolist())
        print(
            f"{path.name} as {count} frames, CPU time a frame: Tracker {describe(updates)}; verify "
            f"{describe(steps)}, {sum(steps.times) / 1000:.2f} s for {decision.frames} frames"
        )


def main(
    videos: list[Path],
    model: Annotated[Path | None, typer.Option(help="By default, the starter.")] = None,
    split: Annotated[str | None, typer.Option(help="Only this split of a manifest.")] = None,
) -> None:
    cv2.setNumThreads(1)
    detector = edgefas.Detector(model, "cpu", threads=1)
    tally: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    waits, costs, passed = [], [], []
    for video in (video for video in _videos(videos) if split in (None, video.split)):
        frames = [(seconds, frame.to_bgr()) for seconds, frame in read_clip(video.path)]
        events = edgefas.Stream(video.path, detector)
        streamed = _overall([event.outcome for event in events if isinstance(event, TrackEvent)])
        tracked, waited, predict, update = _track(frames, detector)
        decision = edgefas.verify(video.path, detector)
        waits += waited
        costs.append((predict, update, len(frames)))
        passed += [video.path] * decision.is_live
        agree = "agree" if streamed == tracked == decision.verdict else "differ"
        tally[video.split, video.label].update([agree, f"verify {decision.verdict}"])
        print(
            f"{video.path.name}: Stream {streamed}, Tracker {tracked}, verify "
            f"{decision.reason or decision.verdict}; live after {np.round(waited, 2)} s; "
            f"update / predict {update / predict:.2f}"
        )
    for group, counts in sorted(tally.items()):
        print(*group, dict(sorted(counts.items())))
    if waits:
        print(
            f"{len(waits)} live tracks: time to live, median {np.median(waits):.2f} s, "
            f"longest {max(waits):.2f} s"
        )
    predict, update, count = np.sum(costs, axis=0)
    print(
        f"CPU time a frame, over {count:.0f} frames: predict {1000 * predict / count:.2f} ms, "
        f"Tracker.update {1000 * update / count:.2f} ms"
    )
    _report_joined(passed, detector)
    if passed:
        _report_lengths(passed[0], detector)


if __name__ == "__main__":
    typer.run(main)
