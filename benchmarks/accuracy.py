"""A model's error rates with default settings. It prints the tables of docs/model-card.md."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.conditions import CONDITIONS, CUTS, RECAPTURED, judged
from edgefas import Detector, Face
from edgefas.data.media import read_sample
from edgefas.data.samples import LIVE, Sample
from edgefas.data.sources import load_samples
from edgefas.evaluation.judging import JudgedSample, judge_samples
from edgefas.fitting.features import judge_as_detector
from edgefas.pipeline.scores import FaceScores


def share(faces: Sequence[Face | None], verdict: str = "live") -> float:
    """A face that was not found has no verdict, so it counts as turned away."""
    return float(np.mean([face is not None and face.verdict == verdict for face in faces]))


def _cell(faces: Sequence[Face | None], verdict: str = "live") -> str:
    return f"{share(faces, verdict):.1%}" if faces else ""


def _print_row(name: str, samples: Sequence[Sample], faces: Iterable[Face | None]) -> None:
    pairs = list(zip(samples, faces, strict=True))
    live = [face for sample, face in pairs if sample.label == LIVE]
    attacks = [face for sample, face in pairs if sample.label != LIVE]
    cells = len(live) or "", _cell(live), _cell(live, "spoof"), len(attacks) or "", _cell(attacks)
    print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


def _confirmed(detector: Detector, item: JudgedSample) -> FaceScores | None:
    return item.scores and detector.confirm(read_sample(item.sample), [item.scores])[0]


def _print_judged(
    detector: Detector, name: str, judged_samples: Sequence[JudgedSample], confirm: bool
) -> None:
    samples = [item.sample for item in judged_samples]
    _print_row(name, samples, (item.face for item in judged_samples))
    if confirm:
        scores = [_confirmed(detector, item) for item in judged_samples]
        faces = (item and detector.policy.judge(item) for item in scores)
        _print_row(f"{name}, second stage always asked", samples, faces)
        for level in ("lenient", "strict"):
            policy = detector.bundle.policy(strictness=level)
            faces = (item and judge_as_detector(policy, [item])[0] for item in scores)
            _print_row(f"{name}, {level}", samples, faces)


def _print_no_edge(detector: Detector, frames: Sequence[Sample]) -> None:
    live = [sample for sample in frames if sample.label == LIVE]
    attacks = [sample for sample in frames if sample.label != LIVE]
    real = [face for cut in CUTS.values() for face in judged(detector, attacks, cut, True)]
    made = judged(detector, live, RECAPTURED, True)
    for name, faces in (("real", real), ("synthetic", made), ("both", real + made)):
        print(f"| Validation attacks with no edge, {name} | | | | {len(faces)} | {_cell(faces)} |")


def main(
    manifests: list[Path],
    model: Annotated[Path | None, typer.Option(help="By default, the starter.")] = None,
    split: Annotated[str, typer.Option(help="Choose by val, and only report on test.")] = "test",
    every: Annotated[int, typer.Option(help="Try the conditions on one frame in this many.")] = 1,
) -> None:
    detector, samples = Detector(model, "cpu"), load_samples(manifests)
    judged_samples = judge_samples(
        detector, [sample for sample in samples if sample.split == split]
    )
    frames = [item for item in judged_samples if not item.sample.is_crop]
    asked = np.mean([bool(item.scores and item.scores.second) for item in frames])
    print(f"The second stage is asked about {asked:.1%} of the frames' faces.")
    print("| Data | Live faces | Called live | Called spoof | Attacks | Called live |")
    _print_judged(detector, "All frames", frames, True)
    for source, is_crop in sorted({(t.sample.source, t.sample.is_crop) for t in judged_samples}):
        _print_judged(
            detector, source, [t for t in judged_samples if t.sample.source == source], is_crop
        )
    some = [item.sample for item in frames[::every]]
    for name, condition in CONDITIONS.items():
        _print_row(name.capitalize(), some, judged(detector, some, condition))
    _print_no_edge(detector, [s for s in samples if s.split == "val" and not s.is_crop])


if __name__ == "__main__":
    typer.run(main)
