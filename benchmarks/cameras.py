"""Times edgefas, both stages included, against the CPU peer on real cameras' frames."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import edgefas
from benchmarks.cpu_peer import CpuPeer, fastest_peer
from benchmarks.race import race, report
from edgefas.data.media import read_sample
from edgefas.data.sources import load_samples


def _judge_all(judge: Callable[[Any], object], frames: Sequence[object]) -> None:
    for frame in frames:
        judge(frame)


def main(
    models: Annotated[Path, typer.Argument(help="The folder with YuNet and both MiniFASNets.")],
    manifests: list[Path],
    model: Annotated[Path | None, typer.Option(help="By default, the starter.")] = None,
    split: str = "test",
) -> None:
    """Print the mean time of a frame for each camera, and over all frames."""
    cameras = defaultdict(list)
    for sample in load_samples(manifests):
        if sample.split == split and not sample.is_crop:
            cameras[sample.source].append(sample)
    detector, totals = edgefas.Detector(model, "cpu"), defaultdict[str, float](float)
    peers: dict[tuple[int, ...], CpuPeer] = {}
    for name, samples in sorted(cameras.items()):
        frames = [read_sample(sample) for sample in samples]
        if (shape := frames[0].shape) not in peers:
            peers[shape] = fastest_peer(models, frames[0])
        rivals: dict[str, Any] = {"edgefas": detector.predict, "peer": peers[shape]}
        times = race(
            {k: partial(_judge_all, v, frames) for k, v in rivals.items()},
            0,
            2,
            at_least=1,
            warm_ups=0,
        )
        report(name, {rival: time / len(frames) for rival, time in times.items()})
        for rival, time in times.items():
            totals[rival] += time
    count = np.sum([len(samples) for samples in cameras.values()])
    report(f"All {count} frames", {rival: time / count for rival, time in totals.items()})


if __name__ == "__main__":
    typer.run(main)
