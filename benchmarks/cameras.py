"""Times edgefas, both stages included, against the CPU peer on real cameras' frames."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import edgefas
from benchmarks.cpu_peer import CpuPeer, fastest_peer
from benchmarks.race import Mean, race, report
from edgefas.data.media import read_sample
from edgefas.data.sources import load_samples


def _in_turn(judge: Callable[[Any], object], frames: Sequence[object]) -> Callable[[], object]:
    """Return a call that judges the next frame, so that each frame is timed by itself."""
    judge(frames[0])  # The first frame of a new size allocates memory.
    turns = itertools.cycle(frames)
    return lambda: judge(next(turns))


def main(
    models: Annotated[Path, typer.Argument(help="The folder with YuNet and both MiniFASNets.")],
    manifests: list[Path],
    model: Annotated[Path | None, typer.Option(help="By default, the starter.")] = None,
    split: str = "test",
    rounds: Annotated[int, typer.Option(help="How often each frame is timed.")] = 1,
) -> None:
    """Print the mean time of a frame and its p99, for each camera and over all frames."""
    cameras = defaultdict(list)
    for sample in load_samples(manifests):
        if sample.split == split and not sample.is_crop:
            cameras[sample.source].append(sample)
    detector, totals = edgefas.Detector(model, "cpu"), defaultdict[str, list[float]](list)
    peers: dict[tuple[int, ...], CpuPeer] = {}
    all_asked: list[bool] = []
    for name, samples in sorted(cameras.items()):
        frames = [read_sample(sample) for sample in samples]
        if (shape := frames[0].shape) not in peers:
            peers[shape] = fastest_peer(models, frames[0])
        rivals: dict[str, Any] = {"edgefas": detector.predict, "peer": peers[shape]}
        calls = {rival: _in_turn(judge, frames) for rival, judge in rivals.items()}
        times = race(calls, 0, rounds, at_least=len(frames), warm_ups=0)
        asked = [any(face.second for face in faces) for faces in detector.scores_batch(frames)]
        report(f"{name} (second stage on {sum(asked)} of {len(frames)})", times)
        all_asked += asked
        for rival, mean in times.items():
            totals[rival] += mean.times
    report(
        f"All {len(all_asked)} frames (second stage on {sum(all_asked)})",
        {rival: Mean(each) for rival, each in totals.items()},
    )


if __name__ == "__main__":
    typer.run(main)
