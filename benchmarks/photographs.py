"""Compares a large JPEG's reduced decoding with its full decoding, in verdicts and in time."""

import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import edgefas
from benchmarks.media import enlarged_jpeg
from benchmarks.race import Mean, report
from edgefas.data.media import read_sample
from edgefas.data.sources import load_samples
from edgefas.pipeline.boxes import overlaps


def main(
    manifests: list[Path],
    model: Annotated[Path | None, typer.Option(help="By default, the starter.")] = None,
    split: str = "test",
    count: Annotated[int, typer.Option(help="How many frames to enlarge.")] = 120,
    megapixels: float = 12,
) -> None:
    """Enlarge camera frames, and judge each as a file and as the array of all its pixels."""
    samples = [each for each in load_samples(manifests) if each.split == split and not each.is_crop]
    chosen = np.random.default_rng(0).permutation(len(samples))[:count]
    detector, times = edgefas.Detector(model, "cpu"), defaultdict[str, list[float]](list)
    outcomes, shifts = Counter[str](), []
    for index in chosen:
        jpeg, found = enlarged_jpeg(read_sample(samples[index]), megapixels), []
        for name, reduced in (("edgefas", True), ("full decoding", False)):
            started = time.perf_counter()
            found.append(detector.predict(detector.read_frame(jpeg, reduced=reduced)))
            times[name].append(1000 * (time.perf_counter() - started))
        ours, theirs = (np.reshape([face.box for face in faces], (-1, 4)) for faces in found)
        overlap = overlaps(theirs, ours)
        outcomes["only found reduced"] += int((overlap.max(0, initial=0) < 0.5).sum())
        for full, row in zip(found[1], overlap, strict=True):
            if row.max(initial=0) < 0.5:
                outcomes["only found in full"] += 1
                continue
            face = found[0][int(row.argmax())]
            is_same = face.verdict is full.verdict
            outcomes["same verdict" if is_same else f"{full.verdict} became {face.verdict}"] += 1
            shifts.append(face.live_probability - full.live_probability)
    print(", ".join(f"{outcome}: {number}" for outcome, number in outcomes.most_common()))
    print(f"P(live) moves by {np.mean(np.abs(shifts)):.4f}; with its sign, {np.mean(shifts):+.4f}")
    report(f"{len(chosen)} photographs", {name: Mean(each) for name, each in times.items()})


if __name__ == "__main__":
    typer.run(main)
