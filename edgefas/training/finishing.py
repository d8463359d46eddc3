"""From a trained network to a bundle. All is fitted on the exported graph, which is what runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.base import Setup
from edgefas.backends.cpu import CpuBackend
from edgefas.backends.session import Session
from edgefas.bundle import Bundle, Description
from edgefas.calibration.gaussians import fit_gaussians
from edgefas.calibration.thresholds import fit_thresholds
from edgefas.data.faces import Located
from edgefas.data.media import read_sample
from edgefas.data.samples import LIVE
from edgefas.data.tables import read_text
from edgefas.evidence import Evidence, weigh
from edgefas.frames import as_frame
from edgefas.gaussians import Gaussians
from edgefas.locator import Locator
from edgefas.networks import BACKBONE_OUTPUTS, Network
from edgefas.policy import MIN_FACE_SIZE, GaussianName, Thresholds
from edgefas.progress import track
from edgefas.training.classes import NEAREST_ATTACK
from edgefas.training.export import to_stored, trace
from edgefas.training.model import Objective
from edgefas.training.recipe import Recipe
from edgefas.training.sampler import Sampler

_BATCH = 16
_CALIBRATION_SAMPLES = 512


def _batches(sampler: Sampler, count: int) -> Iterator[list[NDArray[np.generic]]]:
    rng = np.random.default_rng(0)
    for _ in range(0, count, _BATCH):
        yield [np.array(part) for part in zip(*(sampler(rng) for _ in range(_BATCH)), strict=True)]


def _view_gaussians(
    features: NDArray[np.float32], members: NDArray[np.int64], count: int, trained: Gaussians | None
) -> Gaussians:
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


def _gaussians(model: Objective, graph: bytes, sampler: Sampler) -> tuple[Gaussians, ...]:
    recipe = model.recipe
    session = Session(Network(graph, BACKBONE_OUTPUTS), recipe.precision)
    batches = track(_batches(sampler, recipe.fit_samples), "Fitting", recipe.fit_samples // _BATCH)
    parts = [
        (session(pixels.astype(np.uint8))[0], view, member) for pixels, view, _, member in batches
    ]
    features, views, members = map(np.concatenate, zip(*parts, strict=True))
    result = []
    for view in range(recipe.views.count):
        trained = None
        if model.gaussians is not None and not recipe.ca_fas.refit:
            means, factors = model.gaussians.means[view], model.gaussians.factors()[view]
            trained = Gaussians.from_factors(means.detach().numpy(), factors.detach().numpy())
        chosen = views == view
        result.append(
            _view_gaussians(features[chosen], members[chosen], len(sampler.classes.names), trained)
        )
    return tuple(result)


def _thresholds(draft: Bundle, faces: Sequence[Located], recipe: Recipe) -> tuple[Thresholds, ...]:
    """A whole frame counts for both cases, since it can be judged as a crop too."""
    views = recipe.views
    backend = CpuBackend(Setup(draft, Locator.load(), MIN_FACE_SIZE))
    as_crop = views.model_copy(update={"min_surroundings": np.inf})
    evidence: list[dict[bool, list[Evidence]]] = [{True: [], False: []} for _ in range(views.count)]
    for face in track(faces, "Setting thresholds"):
        readings = backend.read_faces(as_frame(read_sample(face.sample)), face.row[None])
        for case, geometry in zip(evidence, (as_crop, views)[: face.views], strict=False):
            case[face.sample.label == LIVE] += weigh(readings, geometry)
    targets = recipe.targets
    return tuple(
        fit_thresholds(case[True], case[False], targets.apcer, targets.reject_rate)
        for case in evidence
    )


def _card(recipe: Recipe, faces: Sequence[Located], note: str) -> str:
    preface = read_text(recipe.card).strip() if recipe.card else ""
    counts = Counter((f.sample.split, f.sample.source, f.sample.label) for f in faces)
    rows = [f"| {' | '.join(map(str, (*key, count)))} |" for key, count in sorted(counts.items())]
    table = "\n".join(["| Split | Source | Label | Faces |", "|---|---|---|---|", *rows])
    settings = recipe.model_dump_json(indent=2, exclude={"card": True, "teacher": {"checkpoint"}})
    return (
        f"# {recipe.name}\n\n{preface}\n\n## Faces\n\n{table}\n\n## Thresholds\n\n{note}\n\n"
        f"## Recipe\n\n```json\n{settings}\n```\n"
    )


def make_bundle(model: Objective, sampler: Sampler, faces: Sequence[Located]) -> Bundle:
    """`faces` holds the training and the validation split."""
    recipe = model.recipe
    calibration = (
        batch[0].astype(np.uint8)
        for batch in _batches(sampler, min(_CALIBRATION_SAMPLES, recipe.fit_samples))
    )
    traced = trace(model.network, recipe.views.size, BACKBONE_OUTPUTS)
    graph = to_stored(traced, calibration if recipe.precision == "int8" else None)
    validation = [face for face in faces if face.sample.split == "val"]
    note = (
        f"Set on {len(validation):,} validation faces in {recipe.precision}, to pass at most "
        f"{recipe.targets.apcer:.1%} of attacks and to call {recipe.targets.reject_rate:.1%} of "
        "live faces unfamiliar."
    )
    refuse_all = Thresholds(live_logit=0, spoof_logit=0, min_face_logit=0, max_distance=0)
    description = Description(
        name=recipe.name,
        precision=recipe.precision,
        views=recipe.views,
        features=model.network.width,
        gaussians=tuple(
            GaussianName(name=name, live=k == 0) for k, name in enumerate(sampler.classes.names)
        ),
        thresholds=(refuse_all,) * recipe.views.count,
        thresholds_note=note,
    )
    draft = Bundle(
        description, graph, _gaussians(model, graph, sampler), _card(recipe, faces, note)
    )
    thresholds = _thresholds(draft, validation, recipe)
    return replace(draft, description=description.model_copy(update={"thresholds": thresholds}))
