"""Trains an anti-spoofing model on labelled samples and writes its bundle."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from edgefas._helpers.files import StrPath
from edgefas.backends.cpu import CpuLocator
from edgefas.bundle import Bundle
from edgefas.data.faces import LocatedFace, cut_faces, require_both_classes
from edgefas.data.samples import Sample
from edgefas.evaluation.summary import Summary
from edgefas.fitting.lineage import check_training_destination
from edgefas.pipeline.locator import Locator
from edgefas.pipeline.policy import MIN_FACE_SIZE
from edgefas.training.acceptance import refuse_useless, validation_summary
from edgefas.training.checkpoint import Checkpoint, checkpoint_of
from edgefas.training.descent import recipe_of
from edgefas.training.finishing import TrainedStage, make_bundle
from edgefas.training.frozen import fit_frozen
from edgefas.training.loop import autocast, fit, is_leader
from edgefas.training.model import Objective, SpoofNetwork
from edgefas.training.recipe import Recipe
from edgefas.training.sampler import Sampler
from edgefas.training.splits import training_samples
from edgefas.training.transformer import TransformerNetwork, TransformerObjective

log = logging.getLogger(__name__)
_EMBEDDING_SAMPLES = 2048
# These settings act only after training. They are left out of a run's identity, so a run with new
# values exports the finished checkpoint again.
_FINISHING = {
    "name": True,
    "precision": True,
    "fit_samples": True,
    "gates": True,
    "targets": True,
    "card": True,
    "second": True,
    "ca_fas": {"refit"},
}


def _identity(recipe: Recipe, faces: Sequence[LocatedFace]) -> str:
    """Describe a run's settings and data, so that no other run resumes from its checkpoint."""
    listing = [
        (f.sample.path.name, f.sample.source, f.sample.label, f.sample.position) for f in faces
    ]
    settings = recipe.model_dump(mode="json", exclude=_FINISHING)  # type: ignore[arg-type]
    return json.dumps(
        {"recipe": settings, "data": hashlib.sha256(repr(listing).encode()).hexdigest()}
    )


def load_network(checkpoint: Path) -> SpoofNetwork | TransformerNetwork:
    """Load the float network from a `checkpoint` of `edgefas train`, in evaluation mode.

    Raises:
        InputError: The file is not such a checkpoint.
    """
    saved = Checkpoint.load(checkpoint)
    recipe = recipe_of(saved, checkpoint)
    network = (TransformerNetwork if recipe.tuning else SpoofNetwork)(recipe, False)
    weights = saved.model.items()
    network.load_state_dict(
        {k.removeprefix("network."): v for k, v in weights if k.startswith("network.")}
    )
    return network.eval()


def train_stage(
    recipe: Recipe, faces: Sequence[LocatedFace], checkpoint: Path, teacher: Any = None
) -> TrainedStage:
    """Train one stage's network, or resume its training.

    Args:
        recipe: The stage's own recipe.
        faces: The located faces. Only those of the training split are used.
        checkpoint: The file that the state is saved to and resumed from.
        teacher: A trained network to distil from, if any.

    Returns:
        The trained network, with the source of its examples.

    Raises:
        InputError: The backbone cannot be loaded, or the checkpoint belongs to another run.
        Error: Training diverged.
    """
    training = [face for face in faces if face.sample.split == "train"]
    sampler = Sampler(training, recipe)
    names = sampler.classes.names
    log.info(
        "Training %s on %d faces. Gaussians: %s.", recipe.backbone, len(training), ", ".join(names)
    )
    torch.manual_seed(recipe.schedule.seed)
    is_new = not checkpoint.exists()
    schedule, identity = recipe.schedule.for_samples(len(training)), _identity(recipe, training)
    model: Objective | TransformerObjective
    if recipe.tuning:
        model, on_step = TransformerObjective(recipe, recipe.pretrained and is_new), None
        if recipe.is_frozen:
            fit_frozen(model, sampler, schedule, checkpoint, identity)
            return TrainedStage(model, sampler)
        if is_new:
            batches = sampler.batches(min(recipe.fit_samples, _EMBEDDING_SAMPLES))
            with autocast(torch.device("cpu")):
                model.fit_embedding(torch.from_numpy(batch.pixels) for batch in batches)
    else:
        model = Objective(recipe, len(names), recipe.pretrained and is_new, teacher)
        on_step = model.on_step
    fit(model, sampler, schedule, checkpoint, identity, on_step)
    return TrainedStage(model, sampler)


def train(
    samples: Sequence[Sample],
    extra: Sequence[Sample],
    recipe: Recipe,
    output: Path,
    locator: StrPath | None = None,
    on_summary: Callable[[Summary], object] = lambda summary: None,
) -> Bundle | None:
    """Train a model and write its bundle. The same call again resumes an interrupted run.

    Args:
        samples: The labelled data. Those with no split are given one. The test split is never
            opened.
        extra: Samples that are used as they are and never held out.
        recipe: The settings of the run.
        output: The bundle to write. The checkpoints are kept beside it.
        locator: A locator's ONNX file, or None for the built-in one.
        on_summary: Is given the model's figures on the validation split, also if it is useless.

    Returns:
        The bundle. Under torchrun, all processes but the first return None.

    Raises:
        InputError: A split lacks live faces or attacks, or `output` or its checkpoint belongs to
            another run.
        ModelError: The model is useless, or a precision variant has drifted from the float network.
            The checkpoints stay, and so does whatever `output` held.
        Error: Training diverged.
    """
    check_training_destination(output, checkpoint_of(output).exists())
    usable = training_samples(samples)
    locate = CpuLocator(Locator.load(locator), MIN_FACE_SIZE)
    faces = [views.face for views in cut_faces([*usable, *extra], recipe.views, locate)]
    for split in ("train", "val"):
        require_both_classes(faces, split, recipe.views.count)

    second, teacher = None, None
    if second_recipe := recipe.of_second_stage():
        second = train_stage(second_recipe, faces, checkpoint_of(output, 1))
    if recipe.teacher and recipe.teacher.checkpoint:
        teacher = load_network(recipe.teacher.checkpoint)
    elif recipe.teacher and second:
        teacher = second.model.network
    first = train_stage(recipe, faces, checkpoint_of(output), teacher)
    if not is_leader():
        return None
    bundle = make_bundle([first, second] if second else [first], faces, locator)
    summary = validation_summary(bundle, usable, locator)
    on_summary(summary)
    refuse_useless(summary, recipe.targets.min_lead, output)
    bundle.save(output)
    return bundle
