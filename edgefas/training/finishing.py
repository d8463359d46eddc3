"""Turns trained networks into a bundle.

The Gaussians and thresholds are fitted on the exported graph, since that is what will run.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas._helpers.files import StrPath, read_text
from edgefas._helpers.progress import track
from edgefas.backends.cpu import CpuLocator
from edgefas.backends.session import Session
from edgefas.bundle import Bundle, Description
from edgefas.data.faces import LocatedFace, cut_faces
from edgefas.data.samples import spread_over
from edgefas.exporting.building import FloatStage, build_bundle
from edgefas.exporting.parity import MAX_FACES
from edgefas.fitting.gaussians import fit_gaussians
from edgefas.fitting.stages import cut_again, extract_features
from edgefas.gaussians import Gaussians
from edgefas.graphs.networks import BACKBONE_OUTPUTS, Network
from edgefas.pipeline.locator import Locator
from edgefas.pipeline.policy import MIN_FACE_SIZE, Gates, GaussianName, Thresholds
from edgefas.pipeline.scores import Correction
from edgefas.training.classes import NEAREST_ATTACK
from edgefas.training.descent import describe_descent
from edgefas.training.export import trace
from edgefas.training.model import Objective
from edgefas.training.recipe import Recipe
from edgefas.training.sampler import Sampler
from edgefas.training.thresholds import with_thresholds
from edgefas.training.transformer import TransformerObjective

log = logging.getLogger(__name__)
_BATCH = 16
_CALIBRATION_SAMPLES = 512


class TrainedStage(NamedTuple):
    """One stage after its training.

    Attributes:
        model: The network with its losses.
        sampler: The source of its training examples.
    """

    model: Objective | TransformerObjective
    sampler: Sampler


def view_gaussians(
    features: NDArray[np.float32], members: NDArray[np.int64], count: int, trained: Gaussians | None
) -> Gaussians:
    """Make the Gaussians that a bundle stores for one view.

    Args:
        features: (N, D) features of training examples.
        members: Each example's Gaussian. Every NEAREST_ATTACK in it is replaced in place by the
            index of the nearest attack Gaussian.
        count: The number of Gaussians.
        trained: The Gaussians that were trained with the network, which are then only rescaled.
            With None, new ones are fitted to `features`.
    """
    unknown = members == NEAREST_ATTACK
    if unknown.any():
        guide = trained or fit_gaussians(features[~unknown], members[~unknown], count)
        members[unknown] = 1 + guide.distances(features[unknown])[:, 1:].argmin(1)
    fitted = fit_gaussians(features, members, count)
    if trained is None:
        return fitted
    # Training fixed the determinants. One common scale gives the distances their usual size.
    own = trained.distances(features)[np.arange(len(features)), members]
    scale = np.sqrt(trained.dimension / own.mean())
    seen = np.isin(np.arange(count), members)
    return Gaussians.from_factors(
        np.where(seen[:, None], trained.means, fitted.means),
        np.where(seen[:, None, None], trained.factors * scale, fitted.factors),
    )


def _with_one_covariance(
    gaussians: Gaussians, features: NDArray[np.float32], members: NDArray[np.int64]
) -> Gaussians:
    """Give every Gaussian the pooled covariance.

    A frozen network's live Gaussian holds only a site's few people. It would be the narrowest, so a
    new person would lie nearer to an attack's.
    """
    pooled = fit_gaussians(features - gaussians.means[members], np.zeros_like(members), 1)
    return Gaussians.from_factors(gaussians.means, pooled.factors.repeat(gaussians.count, 0))


def _gaussians(stage: TrainedStage, graph: bytes) -> tuple[Gaussians, ...]:
    model, sampler = stage
    recipe = model.recipe
    session = Session(Network(graph), recipe.precision)
    batches = track(
        sampler.batches(recipe.fit_samples, _BATCH), "Fitting", recipe.fit_samples // _BATCH
    )
    parts = [(session(batch.pixels)[0], batch.view, batch.gaussian) for batch in batches]
    features, views, members = map(np.concatenate, zip(*parts, strict=True))
    result = []
    for view in range(recipe.views.count):
        trained = None
        if model.gaussians is not None and not recipe.ca_fas.refit:
            means, factors = model.gaussians.means[view], model.gaussians.factors()[view]
            trained = Gaussians.from_factors(means.detach().numpy(), factors.detach().numpy())
        examples = features[views == view], members[views == view]
        fitted = view_gaussians(*examples, len(sampler.classes.names), trained)
        result.append(_with_one_covariance(fitted, *examples) if recipe.is_frozen else fitted)
    return tuple(result)


def _card(recipe: Recipe, faces: Sequence[LocatedFace], note: str, locator: StrPath | None) -> str:
    """Write the model card in Markdown."""
    preface = read_text(recipe.card).strip() if recipe.card else ""
    counts = Counter((f.sample.split, f.sample.source, f.sample.label) for f in faces)
    rows = [f"| {' | '.join(map(str, (*key, count)))} |" for key, count in sorted(counts.items())]
    table = "\n".join(["| Split | Source | Label | Faces |", "|---|---|---|---|", *rows])
    settings = recipe.model_dump_json(indent=2, exclude={"card": True, "teacher": {"checkpoint"}})
    descent = "\n".join(f"- {line}" for line in describe_descent(recipe, locator))
    return (
        f"# {recipe.name}\n\n{preface}\n\n## Descends from\n\n{descent}\n\n## Faces\n\n{table}\n\n"
        f"## Thresholds\n\n{note}\n\n## Recipe\n\n```json\n{settings}\n```\n"
    )


def _note(recipe: Recipe, faces: Sequence[LocatedFace]) -> str:
    """Describe in one sentence what the thresholds were set for."""
    targets = recipe.targets
    cases = zip(targets.apcer[: recipe.views.count], ("alone", "with surroundings"), strict=False)
    apcers = " and ".join(f"{apcer:.1%} of attacks {case}" for apcer, case in cases)
    aim = (
        f"to take {targets.mask_rate:.1%} of live faces for masks"
        if recipe.second
        else f"to call {targets.reject_rate:.1%} of live faces unfamiliar"
    )
    count = sum(face.sample.split == "val" for face in faces)
    return f"Set on {count:,} validation faces, with the aims to pass at most {apcers}, and {aim}."


def _draft(stage: TrainedStage, card: str, note: str, gates: Gates, graph: bytes) -> Bundle:
    """Make a stage's bundle with its Gaussians, and placeholder thresholds that pass no face."""
    model, sampler = stage
    recipe, views, names = model.recipe, model.recipe.views.count, sampler.classes.names
    min_surroundings = max(recipe.views.min_surroundings, recipe.targets.surroundings)
    description = Description(
        name=recipe.name,
        precision=recipe.precision,
        views=recipe.views.model_copy(update={"min_surroundings": min_surroundings}),
        features=model.network.width,
        head_width=4 if recipe.tuning else 2,
        gaussians=tuple(GaussianName(name=name, live=k == 0) for k, name in enumerate(names)),
        gates=gates,
        thresholds=(Thresholds(live_logit=0, spoof_logit=0, min_face_logit=0, max_distance=0),)
        * views,
        thresholds_note=note,
        corrections={recipe.precision: Correction.none(views)},
        typical_distance=(1,) * views,
        known_attacks=(0,) * views,
    )
    gaussians = _gaussians(stage, graph)
    return Bundle(description, graph, gaussians, card, np.empty(0, np.float32), ())


def make_bundle(
    stages: Sequence[TrainedStage], faces: Sequence[LocatedFace], locator: StrPath | None
) -> Bundle:
    """Export the networks, fit their Gaussians and thresholds, and apply the parity gate.

    Args:
        stages: The first stage, and the second if there is one.
        faces: The training and the validation split.
        locator: A locator's ONNX file, or None for the built-in one.

    Returns:
        The bundle, which is not yet written.

    Raises:
        ModelError: A precision variant has drifted from the float network.
        InputError: The validation faces are too poor to set thresholds on.
    """
    recipe = stages[0].model.recipe
    note, gates = _note(recipe, faces), recipe.gates.for_view(recipe.views.size)
    validation = [face.sample for face in faces if face.sample.split == "val"]
    locate = CpuLocator(Locator.load(locator), MIN_FACE_SIZE)
    face_views = list(cut_faces(spread_over(validation, MAX_FACES), recipe.views, locate))
    float_stages: list[FloatStage] = []
    for stage, card in zip(stages, (_card(recipe, faces, note, locator), ""), strict=False):
        views = stage.model.recipe.views
        batches = stage.sampler.batches(min(_CALIBRATION_SAMPLES, recipe.fit_samples))
        float_stages.append(
            FloatStage(
                trace(stage.model.network, views.size, BACKBONE_OUTPUTS),
                (batch.pixels for batch in batches),
                list(cut_again(face_views, views)) if float_stages else face_views,
                partial(_draft, stage, card, note, gates),
            )
        )

    def finish(draft: Bundle) -> Bundle:
        return with_thresholds(draft, extract_features(draft, validation, locator), recipe.targets)

    bundle, parities = build_bundle(float_stages, recipe.precision, finish)
    for parity in parities:
        log.info(
            "Stage %d in %s gives %.1f%% of FP32's verdicts.",
            *(parity.stage + 1, parity.variant, 100 * parity.same_verdict),
        )
    return bundle
