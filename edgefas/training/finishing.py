"""From a trained network to a bundle. All is fitted on the exported graph, which is what runs."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.session import Session
from edgefas.bundle import Bundle, Description
from edgefas.calibration.gaussians import fit_gaussians
from edgefas.calibration.known_attacks import remember
from edgefas.calibration.measurements import Measurements
from edgefas.calibration.parity import MOST_FACES, Comparison
from edgefas.calibration.thresholds import fit_thresholds
from edgefas.data.faces import Locate, Located, cut_faces
from edgefas.data.samples import spread_over
from edgefas.data.tables import read_text
from edgefas.errors import InputError
from edgefas.evidence import Correction
from edgefas.gaussians import Gaussians
from edgefas.graphs.quantise import quantise
from edgefas.networks import BACKBONE_OUTPUTS, Network
from edgefas.policy import GaussianName, Thresholds
from edgefas.progress import track
from edgefas.training.classes import NEAREST_ATTACK
from edgefas.training.export import trace
from edgefas.training.model import Objective
from edgefas.training.recipe import Recipe
from edgefas.training.sampler import Sampler

log = logging.getLogger(__name__)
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
    session = Session(Network(graph), recipe.precision)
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


def _with_thresholds(draft: Bundle, measured: Measurements, recipe: Recipe) -> Bundle:
    """And with what calibration will need to know of the validation split."""
    thresholds, typical, known = [], [], []
    for views in range(1, recipe.views.count + 1):
        rows, evidence = measured.case(draft, views)
        is_live = measured.live[rows]
        live, attacks = ([*compress(evidence, mask)] for mask in (is_live, ~is_live))
        if not (live and attacks):
            raise InputError(
                "The validation split's live faces or attacks all fail the quality gates: they "
                "are too small, dark, grey or blurred. Add better ones."
            )
        thresholds.append(
            fit_thresholds(
                live, attacks, recipe.targets.apcer[views - 1], recipe.targets.reject_rate
            )
        )
        typical.append(float(np.median([item.distance for item in live])))
        known.append(remember(measured, draft, views))
    bundle = draft.changed(
        thresholds=thresholds, typical_distance=typical, known_attacks=list(map(len, known))
    )
    return replace(bundle, known_attacks=tuple(known))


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


def _draft(model: Objective, graph: bytes, sampler: Sampler, faces: Sequence[Located]) -> Bundle:
    """All but what the validation split decides. As it is, it calls nothing live."""
    recipe, views = model.recipe, model.recipe.views.count
    cases = zip(recipe.targets.apcer[:views], ("alone", "with surroundings"), strict=False)
    apcers = " and ".join(f"{apcer:.1%} of attacks {case}" for apcer, case in cases)
    note = (
        f"Set on {sum(face.sample.split == 'val' for face in faces):,} validation faces, to pass "
        f"at most {apcers}, and to call "
        f"{recipe.targets.reject_rate:.1%} of live faces unfamiliar."
    )
    names = sampler.classes.names
    least = max(recipe.views.min_surroundings, recipe.targets.surroundings)
    description = Description(
        name=recipe.name,
        precision=recipe.precision,
        views=recipe.views.model_copy(update={"min_surroundings": least}),
        features=model.network.width,
        gaussians=tuple(GaussianName(name=name, live=k == 0) for k, name in enumerate(names)),
        gates=recipe.gates.for_view(recipe.views.size),
        thresholds=(Thresholds(live_logit=0, spoof_logit=0, min_face_logit=0, max_distance=0),)
        * views,
        thresholds_note=note,
        corrections={recipe.precision: Correction.none(views)},
        typical_distance=(1,) * views,
        known_attacks=(0,) * views,
    )
    gaussians = _gaussians(model, graph, sampler)
    return Bundle(
        description, graph, gaussians, _card(recipe, faces, note), np.empty(0, np.float32), ()
    )


def make_bundle(
    model: Objective, sampler: Sampler, faces: Sequence[Located], locate: Locate
) -> Bundle:
    """`faces` holds the training and the validation split."""
    recipe = model.recipe
    traced = trace(model.network, recipe.views.size, BACKBONE_OUTPUTS)
    reference = graph = traced.SerializeToString()
    if recipe.precision == "int8":
        batches = _batches(sampler, min(_CALIBRATION_SAMPLES, recipe.fit_samples))
        graph = quantise(
            traced, (batch[0].astype(np.uint8) for batch in batches)
        ).SerializeToString()
    draft = _draft(model, graph, sampler, faces)

    validation = [face.sample for face in faces if face.sample.split == "val"]
    cuts = list(cut_faces(spread_over(validation, MOST_FACES), recipe.views, locate))
    comparison = Comparison(reference, draft, cuts)
    draft = comparison.corrected()
    session = Session(Network(graph), recipe.precision)
    measured = Measurements.of(cut_faces(validation, recipe.views, locate), session)
    bundle = _with_thresholds(draft, measured, recipe)
    for parity in comparison.gate(bundle):
        log.info(
            "In %s, %.1f%% of the verdicts are FP32's.", parity.form, 100 * parity.same_verdict
        )
    return bundle
