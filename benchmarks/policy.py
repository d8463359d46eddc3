"""Cross-validation of the second stage's rules over whole cameras. It never opens the test split.

A network remembers the cameras that it was tuned on, so each fold gets a short run of its own.
Each fold is judged by thresholds that were set on the other folds.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from numpy.typing import NDArray

from edgefas.backends.cpu import CpuLocator
from edgefas.data.faces import FaceViews, LocatedFace, cut_faces
from edgefas.data.samples import LIVE
from edgefas.data.scenes import live_scene_faces
from edgefas.data.sources import load_samples
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT
from edgefas.pipeline.locator import Locator
from edgefas.pipeline.policy import MIN_FACE_SIZE, Thresholds
from edgefas.pipeline.scores import Correction, FaceScores, ViewScores, combine_views
from edgefas.training.finishing import TrainedStage, view_gaussians
from edgefas.training.loop import autocast
from edgefas.training.pixels import normalise
from edgefas.training.recipe import Recipe, load_recipe
from edgefas.training.thresholds import deciding_thresholds
from edgefas.training.trainer import train_stage
from edgefas.training.transformer import FACE_SHARE

FOLDS = 3
_FIT_SAMPLES = 2400
Rule = Callable[[FaceScores, Thresholds], bool]
RULES: dict[str, Rule] = {
    "The logit": lambda face, limit: face.logit >= limit.live_logit,
    "The mask head": lambda face, limit: face.face_logit >= limit.min_face_logit,
    "The distance": lambda face, limit: face.distance <= limit.max_distance,
    "The nearest Gaussian": lambda face, limit: face.nearest == 0,
}


def deal_cameras(faces: Sequence[LocatedFace], folds: int) -> dict[str, int]:
    """Each camera's fold. Those with the most attacks are dealt first, so every fold has some."""
    frames = [face.sample for face in faces if not face.sample.is_crop]
    attacks = Counter(sample.source for sample in frames if sample.label != LIVE)
    cameras = sorted({sample.source for sample in frames}, key=lambda name: (-attacks[name], name))
    return {name: place % folds for place, name in enumerate(cameras)}


def resplit(faces: Sequence[LocatedFace], fold_of: dict[str, int], fold: int) -> list[LocatedFace]:
    """One fold's cameras are for validation and the others for training. Crops keep their split."""
    splits = {name: "val" if its == fold else "train" for name, its in fold_of.items()}
    return [
        replace(f, sample=replace(f.sample, split=splits.get(f.sample.source, f.sample.split)))
        for f in faces
    ]


def _run(stage: TrainedStage, pixels: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
    with torch.no_grad(), autocast(torch.device("cpu")):
        outputs = stage.model.network(normalise(torch.from_numpy(pixels)))
    return [output.float().numpy() for output in outputs]


def read_held_out(stage: TrainedStage, cuts: Sequence[FaceViews]) -> ViewScores:
    """The stage's numbers for faces from cameras that it has not seen."""
    examples = [
        (_run(stage, b.pixels)[0], b.view, b.gaussian) for b in stage.sampler.batches(_FIT_SAMPLES)
    ]
    fitted, views, members = map(np.concatenate, zip(*examples, strict=True))
    count = len(stage.sampler.classes.names)
    gaussians = [
        view_gaussians(fitted[views == v], members[views == v], count, None) for v in (0, 1)
    ]
    features, heads = map(np.array, zip(*(_run(stage, cut.pixels) for cut in cuts), strict=True))
    distances = np.stack([g.distances(features[:, v]) for v, g in enumerate(gaussians)], 1)
    rows, quality = (
        np.array([cut.face.row for cut in cuts]),
        np.array([cut.quality for cut in cuts]),
    )
    return ViewScores(rows, quality, heads, distances)


@dataclass(frozen=True)
class HeldOut:
    """Every camera's faces, each read by the network that did not see it."""

    recipe: Recipe
    view_scores: ViewScores
    live: NDArray[np.bool_]
    camera: NDArray[np.str_]
    fold: NDArray[np.intp]

    def judged(
        self, apcer: float, face_share: float = FACE_SHARE
    ) -> list[tuple[FaceScores, Thresholds]]:
        """Each face's evidence, with the thresholds that the other folds set."""
        heads = self.view_scores.heads.copy()
        heads[..., LOGIT] *= face_share / FACE_SHARE
        heads[..., CONTEXT_LOGIT] *= (1 - face_share) / (1 - FACE_SHARE)
        faces = combine_views(
            self.view_scores._replace(heads=heads), self.recipe.views, Correction.none(2)
        )
        limits = [
            deciding_thresholds(
                [*compress(faces, self.live & (self.fold != fold))],
                [*compress(faces, ~self.live & (self.fold != fold))],
                apcer,
                self.recipe.targets,
            )
            for fold in range(FOLDS)
        ]
        return [(face, limits[fold]) for face, fold in zip(faces, self.fold, strict=True)]

    def row(self, name: str, hits: Any) -> None:
        """Print the share of live faces and of attacks that are hit. Each camera counts alike."""
        shares = (
            np.mean([hits[among & (self.camera == c)].mean() for c in set(self.camera[among])])
            for among in (self.live, ~self.live)
        )
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def _passed(judged: Sequence[tuple[FaceScores, Thresholds]]) -> NDArray[np.bool_]:
    """(faces, rules)."""
    return np.array([[rule(*pair) for rule in RULES.values()] for pair in judged])


def print_tables(held: HeldOut) -> None:
    apcer = held.recipe.targets.apcer[1]
    print("| Setting | Live faces passed | Attacks passed |")
    for aim in (0.005, 0.01, 0.02, 0.04, 0.08):
        held.row(f"Aiming at {aim:.1%} of attacks", _passed(held.judged(aim)).all(1))
    for share in (0, 0.2, 0.35, 0.5):
        held.row(f"The face view weighs {share}", _passed(held.judged(apcer, share)).all(1))

    judged = held.judged(apcer)
    passed = _passed(judged)
    print("| Condition | Live faces that it alone stops | Attacks that it alone stops |")
    for column, name in enumerate(RULES):
        held.row(name, ~passed[:, column] & np.delete(passed, column, 1).all(1))
    vetoed = held.view_scores.heads[:, 0, LOGIT] < 0
    held.row("A veto by the face view's live logit, not used", vetoed & passed.all(1))
    held.row("Called spoof", np.array([face.logit < limit.spoof_logit for face, limit in judged]))


def main(
    manifests: list[Path],
    scenes: Annotated[Path, typer.Option(help="Everyday photographs, as for edgefas train.")],
    folder: Annotated[Path, typer.Option(help="For the runs, which resume.")] = Path("runs/policy"),
    steps: Annotated[int, typer.Option(help="Of the first stage, as in a recipe.")] = 600,
) -> None:
    recipe = load_recipe("starter", [f"schedule.steps={steps}"]).of_second_stage()
    assert recipe
    locator = Locator.load()
    samples = [sample for sample in load_samples(manifests) if sample.split != "test"]
    cuts, extra = (
        list(cut_faces(part, recipe.views, CpuLocator(locator, MIN_FACE_SIZE)))
        for part in (samples, live_scene_faces(scenes, locator))
    )
    faces = [cut.face for cut in cuts]
    fold_of, parts, order = deal_cameras(faces, FOLDS), [], []
    for fold in range(FOLDS):
        training = [*resplit(faces, fold_of, fold), *(cut.face for cut in extra)]
        stage = train_stage(recipe, training, folder / f"{fold}.safetensors")
        held = [c for c in cuts if fold_of.get(c.face.sample.source) == fold and c.face.views > 1]
        parts.append(read_held_out(stage, held))
        order += [(c.face.sample.label == LIVE, c.face.sample.source, fold) for c in held]
    view_scores = ViewScores(*map(np.concatenate, zip(*parts, strict=True)))
    print_tables(HeldOut(recipe, view_scores, *map(np.array, zip(*order, strict=True))))


if __name__ == "__main__":
    typer.run(main)
