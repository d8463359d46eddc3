"""Tests the papers' claims with short training runs, and prints the table of docs/papers.md.

It reports on the test split, so nothing may be chosen by it. HTER is the half total error rate: the
mean of the share of attacks that pass and the share of live faces that fail.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from edgefas import Detector
from edgefas.augmentation import camera
from edgefas.data.media import read_sample
from edgefas.data.samples import LIVE, Sample
from edgefas.data.sources import load_samples
from edgefas.evaluation.confidence import Confidence
from edgefas.evaluation.judging import judge_samples
from edgefas.evaluation.metrics import ScoreColumns, rates
from edgefas.training.recipe import load_recipe
from edgefas.training.trainer import train

NO_CA_FAS, NO_DISE = "ca_fas.weight=0", "dise.enabled=false"
VARIANTS = {
    "Baseline": [NO_CA_FAS, NO_DISE],
    "CA-FAS": [NO_DISE],
    "DisE": [NO_CA_FAS],
    "CA-FAS and DisE": [],
    "CA-FAS, binary": [NO_DISE, "ca_fas.assignment=binary"],
    "CA-FAS, domain-based": [NO_DISE, "ca_fas.assignment=domain"],
    "CA-FAS, one-class": [NO_DISE, "ca_fas.assignment=one-class"],
}
DEGRADATIONS: dict[str, Callable[[camera.Image], camera.Image]] = {
    "sharp": lambda image: image,
    "blurred": lambda image: cv2.GaussianBlur(image, (0, 0), 4),
    "noisy": lambda image: camera.add_noise(image, np.random.default_rng(0), 30),
}


def _print_row(name: str, detector: Detector, samples: Sequence[Sample]) -> None:
    scores = ScoreColumns.of(judge_samples(detector, samples))
    weights = np.ones(len(scores.margin))
    whole, *rejecting = (
        rates(scores, scores.kept(p, confidence), scores.margin >= 0, weights)
        for p, confidence in (
            (0, Confidence.DISTANCE),
            (0.3, Confidence.DISTANCE),
            (0.3, Confidence.SOFTMAX),
        )
    )
    figures = whole["auc"], whole["hter"], *(found.get("hter", np.nan) for found in rejecting)
    print(f"| {name} | {' | '.join(f'{100 * figure:.1f}' for figure in figures)} |", flush=True)


def _print_variances(name: str, detector: Detector, samples: Sequence[Sample]) -> None:
    for quality, degrade in DEGRADATIONS.items():
        faces = (detector.predict(degrade(read_sample(s)), [s.box])[0] for s in samples if s.box)
        print(
            f"{name}: mean variance, {quality}: {np.mean([f.uncertainty for f in faces]):.2f}",
            flush=True,
        )


def main(
    manifest: str,
    folder: Annotated[Path, typer.Option(help="For the runs, which resume.")] = Path(
        "runs/ablation"
    ),
    size: int = 64,
    steps: int = 700,
) -> None:
    """Train each variant on MANIFEST, and print its error rates."""
    samples = load_samples([manifest])
    frames = [s for s in samples if s.split == "test" and not s.is_crop]

    def trained(name: str, changes: list[str], data: list[Sample]) -> Path:
        path = folder / f"{name}.edgefas"
        short = [f"views.size={size}", f"schedule.steps={steps}", "schedule.warmup_steps=50"]
        recipe = load_recipe(
            "single",
            [*short, "fit_samples=4000", "precision=fp32", "ca_fas.refit=false", *changes],
        )
        if not path.exists():
            train(data, [], recipe, path)
        return path

    print("| Model | AUC | HTER | At p = 0.3 by distance | At p = 0.3 by softmax |")
    for name, changes in VARIANTS.items():
        _print_row(name, Detector(trained(name, changes, samples)), frames)
    _print_row(
        "DisE, with test-time augmentation", Detector(folder / "DisE.edgefas", tta=True), frames
    )

    maskless = trained("maskless", [NO_DISE], [s for s in samples if s.label != "mask"])
    masks = [s for s in samples if s.label == "mask"]
    live_crops = [s for s in samples if s.label == LIVE and s.is_crop and s.split != "train"]
    # As many masks as live faces, so that rejecting a share does not favour either.
    _print_row(
        "CA-FAS, on masks that it never saw",
        Detector(maskless),
        masks[:: len(masks) // len(live_crops)] + live_crops,
    )
    _print_variances("DisE", Detector(folder / "DisE.edgefas"), frames)
    _print_variances("Starter", Detector(), frames)


if __name__ == "__main__":
    typer.run(main)
