"""Every GPU figure: edgefas against the GPU peer, latency by memory, batches, and the kernel."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import edgefas
from benchmarks import mahalanobis
from benchmarks.gpu_peer import GpuPeer
from benchmarks.race import race, report
from edgefas.bench.scenes import Scenes
from edgefas.bench.timing import placed, time_detector


def main(
    models: Annotated[Path, typer.Argument(help="The folder with YuNet.")],
    image: Annotated[Path | None, typer.Option(help="The portrait to make frames from.")] = None,
    seconds: float = 2,
) -> None:
    detector, frame = edgefas.Detector(backend="tensorrt"), Scenes(image).frame("1080p", 1)
    print(detector.runner.device)
    for memory, batch in (("host", 1), ("pinned", 1), ("device", 1), ("device", 64)):
        timing = time_detector(detector, [placed(frame, memory) for _ in range(batch)], seconds)
        print(f"{memory} memory, batch {batch}: {timing}", flush=True)
    mahalanobis.on_gpu(seconds)
    peer = GpuPeer(models)
    times = race(
        {"edgefas": partial(detector.predict, frame), "peer": partial(peer, frame)}, seconds
    )
    report(f"1080p (found {len(detector.predict(frame))}, {len(peer(frame))})", times)


if __name__ == "__main__":
    typer.run(main)
