"""Measures whole frames on a GPU: latency, speed against the peer, and agreement with the CPU."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import edgefas
from benchmarks.race import race, report
from edgefas.data.manifest import read_manifest
from edgefas.diagnostics.scenes import Scenes
from edgefas.diagnostics.timing import placed, time_detector
from edgefas.pipeline.frames import as_frame

app = typer.Typer()
Portrait = Annotated[Path | None, typer.Option(help="The portrait to make frames from.")]


@app.command()
def latency(image: Portrait = None, seconds: float = 2, batch: int = 64) -> None:
    """Time a 1080p frame with one face, from each kind of memory and in a batch."""
    detector, frame = edgefas.Detector(backend="tensorrt"), Scenes(image).frame("1080p", 1)
    stages = "both stages" if detector.scores(frame)[0].second else "the first stage"
    print(f"{detector.runner.device}, {' and '.join(detector.runner.variants)}; judged by {stages}")
    for memory, frames in (("host", 1), ("pinned", 1), ("device", 1), ("device", batch)):
        timing = time_detector(detector, [placed(frame, memory) for _ in range(frames)], seconds)
        laps = ", ".join(f"{stage} {ms:.3f}" for stage, ms in timing.stages_ms.items())
        print(
            f"{memory}, batch {frames}: p50 {timing.p50_ms:.3f} ms, p99 {timing.p99_ms:.3f} ms, "
            f"{timing.frames_per_second:,.0f} frames/s ({laps})",
            flush=True,
        )


@app.command()
def peer(
    models: Annotated[Path, typer.Argument(help="The folder with YuNet.")],
    image: Portrait = None,
    seconds: float = 2,
) -> None:
    """Time edgefas and the GPU peer side by side, on the same numpy frame."""
    from benchmarks.gpu_peer import GpuPeer  # It imports torch, which the others do without.

    detector, frame = edgefas.Detector(backend="tensorrt"), Scenes(image).frame("1080p", 1)
    rival = GpuPeer(models)
    times = race(
        {"edgefas": partial(detector.predict, frame), "peer": partial(rival, frame)}, seconds
    )
    report(f"1080p (found {len(detector.predict(frame))}, {len(rival(frame))})", times)


def same_verdicts(manifest: Path, step: int = 1) -> tuple[float, int]:
    """Compare the verdicts of TensorRT and the CPU on a manifest's test frames.

    Args:
        manifest: The CSV file that lists the frames.
        step: Only one frame in this many is compared.

    Returns:
        The share of frames whose largest face has the same verdict, and the number of frames.
    """
    samples = read_manifest(manifest)
    paths = [each.path for each in samples if each.split == "test" and not each.is_crop][::step]
    gpu, cpu = edgefas.Detector(backend="tensorrt"), edgefas.Detector(backend="cpu")
    same = []
    for frame in map(as_frame, paths):
        gpu.runner.prepare(*frame.size)  # Otherwise the CPU might locate the faces.
        ours, theirs = ([face.verdict for face in each.predict(frame)[:1]] for each in (gpu, cpu))
        same.append(ours == theirs)
    return float(np.mean(same)), len(same)


@app.command()
def agreement(manifest: Path, step: int = 1) -> None:
    """Print how often TensorRT and the CPU give the same verdict on a manifest's test frames."""
    share, frames = same_verdicts(manifest, step)
    print(f"The same verdict on {share:.1%} of {frames} test frames")


if __name__ == "__main__":
    app()
