"""Training an anti-spoofing model, from samples to a bundle."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path

import torch

from edgefas.backends.cpu import CpuLocator
from edgefas.bundle import Bundle, check_destination
from edgefas.data.faces import Located, cut_faces, require_both_classes
from edgefas.data.samples import Sample, with_splits
from edgefas.errors import InputError
from edgefas.locator import Locator
from edgefas.policy import MIN_FACE_SIZE
from edgefas.training.checkpoint import Checkpoint, checkpoint_of
from edgefas.training.finishing import make_bundle
from edgefas.training.loop import fit, is_leader
from edgefas.training.model import Network, Objective
from edgefas.training.recipe import Recipe
from edgefas.training.sampler import Sampler

log = logging.getLogger(__name__)
# These act after training, so changing them exports a finished checkpoint again.
_FINISHING = {
    "name": True,
    "precision": True,
    "fit_samples": True,
    "gates": True,
    "targets": True,
    "card": True,
    "ca_fas": {"refit"},
}


def _identity(recipe: Recipe, faces: Sequence[Located]) -> str:
    listing = [
        (f.sample.path.name, f.sample.source, f.sample.label, f.sample.position) for f in faces
    ]
    settings = recipe.model_dump(mode="json", exclude=_FINISHING)  # type: ignore[arg-type]
    return json.dumps(
        {"recipe": settings, "data": hashlib.sha256(repr(listing).encode()).hexdigest()}
    )


def load_network(checkpoint: Path) -> Network:
    """The float network of a run."""
    saved = Checkpoint.load(checkpoint)
    try:
        network = Network(Recipe.model_validate(json.loads(saved.identity)["recipe"]), False)
    except (ValueError, KeyError) as error:
        raise InputError(f"{checkpoint} is not a checkpoint of `edgefas train`.") from error
    weights = saved.model.items()
    network.load_state_dict(
        {k.removeprefix("network."): v for k, v in weights if k.startswith("network.")}
    )
    return network.eval()


def train(
    samples: Sequence[Sample],
    extra: Sequence[Sample],
    recipe: Recipe,
    output: Path,
    locator: Locator,
) -> Bundle | None:
    """Write the bundle to `output`, with its float checkpoint beside it. Run again, it resumes.

    The test split is never opened, and `extra` is never held out. Under torchrun, all processes
    but the first return None.
    """
    check_destination(output)
    usable = [sample for sample in with_splits(samples) if sample.split in ("train", "val")]
    locate = CpuLocator(locator, MIN_FACE_SIZE)
    faces = [cut.face for cut in cut_faces([*usable, *extra], recipe.views, locate)]
    for split in ("train", "val"):
        require_both_classes(faces, split, recipe.views.count)
    training = [face for face in faces if face.sample.split == "train"]
    sampler = Sampler(training, recipe)
    log.info(
        "Training on %d faces. Gaussians: %s.", len(training), ", ".join(sampler.classes.names)
    )

    checkpoint = checkpoint_of(output)
    torch.manual_seed(recipe.schedule.seed)
    teacher = load_network(recipe.teacher.checkpoint) if recipe.teacher else None
    pretrained = recipe.pretrained and not checkpoint.exists()
    model = Objective(recipe, len(sampler.classes.names), pretrained, teacher)
    fit(
        model,
        sampler,
        recipe.schedule.for_samples(len(training)),
        checkpoint,
        _identity(recipe, training),
    )
    if not is_leader():
        return None
    bundle = make_bundle(model, sampler, faces, locate)
    bundle.save(output)
    return bundle
