"""Calibration from end to end: a site's footage in, a new bundle and an account of it out."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from edgefas.backends.cpu import CpuLocator
from edgefas.backends.session import Session
from edgefas.bundle import STARTER, Bundle, check_destination
from edgefas.calibration.fitting import Goals, fit_site
from edgefas.calibration.measurements import Measurements
from edgefas.calibration.tracks import number_tracks, set_aside
from edgefas.data.faces import cut_faces
from edgefas.data.reviews import is_reviewed
from edgefas.data.samples import CALIBRATION_FRAMES, LIVE, UNKNOWN_ATTACK, Sample
from edgefas.data.sources import load_samples
from edgefas.errors import InputError
from edgefas.files import StrPath
from edgefas.locator import Locator
from edgefas.networks import Network
from edgefas.policy import MIN_FACE_SIZE
from edgefas.results import Face
from edgefas.schema import explain

log = logging.getLogger(__name__)
DEFAULT_REJECT_RATE = 0.05
_HELD_BACK = 0.25
_MOST_FRAMES = 20_000


@dataclass(frozen=True)
class Outcome:
    """One label's held-back faces under one bundle."""

    label: str
    judged: list[Face] = field(repr=False)

    @property
    def faces(self) -> int:
        return len(self.judged)

    @property
    def shares(self) -> dict[str, float]:
        """Called live, spoof, unfamiliar, and uncertain for any other reason."""
        counts = Counter(
            str(f.reason if f.reason == "unfamiliar" else f.verdict) for f in self.judged
        )
        return {w: counts[w] / self.faces for w in ("live", "spoof", "unfamiliar", "uncertain")}


@dataclass(frozen=True)
class Calibration:
    bundle: Bundle
    notes: list[str]
    """What was changed, and what is promised."""
    shift: float | None
    """The site's median distance over that of the model's validation faces; 1 is no shift."""
    before: list[Outcome]
    after: list[Outcome]


def measure(
    bundle: Bundle, samples: Sequence[Sample], locator: StrPath | None = None
) -> Measurements:
    described = bundle.description
    cuts = cut_faces(samples, described.views, CpuLocator(Locator.load(locator), MIN_FACE_SIZE))
    return Measurements.of(cuts, Session(Network(bundle.network), described.precision))


def outcomes(bundle: Bundle, measured: Measurements, is_labelled: bool = True) -> list[Outcome]:
    policy = bundle.policy()
    faces = [policy.judge(item) for item in measured.evidence(bundle)]
    labels = measured.labels if is_labelled else np.full(len(faces), "unlabelled")
    return [
        Outcome(label, [faces[row] for row in np.flatnonzero(labels == label)])
        for label in np.unique(labels).tolist()
    ]


def _shift(bundle: Bundle, measured: Measurements) -> float | None:
    typical = bundle.description.typical_distance
    ratios = [e.distance / typical[e.views - 1] for e in measured[measured.live].evidence(bundle)]
    return float(np.median(ratios)) if ratios else None


def calibrate(
    data: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    model: StrPath | None = None,
    locator: StrPath | None = None,
    frames_per_video: int = CALIBRATION_FRAMES,
    **goals: Any,
) -> Calibration:
    """Fit a copy of the model to a camera, and write it to `output`. For `goals`, see Goals.

    With no goal, or with `adapt` alone, the reject rate is 5%.
    """
    try:
        wanted = Goals(**goals)
    except ValidationError as error:
        raise InputError(f"Cannot calibrate: {explain(error)}") from error
    has_rule = wanted.reject_rate or wanted.quantile or wanted.min_confidence
    if not has_rule and (wanted.adapt or not (wanted.apcer or wanted.add_attacks)):
        wanted = wanted.model_copy(update={"reject_rate": DEFAULT_REJECT_RATE})
    check_destination(Path(output), Path(model or STARTER))
    original = Bundle.load(model)

    samples = load_samples(
        data, frames_per_video, "any" if wanted.quantile else "live", wanted.add_attacks
    )
    samples = [sample for sample in samples if sample.split != "test"]
    if len(samples) > _MOST_FRAMES:
        raise InputError(
            f"{len(samples):,} frames are past the limit of {_MOST_FRAMES:,}. Give fewer."
        )
    measured = measure(original, samples, locator)
    tracks = number_tracks(measured)
    held = set_aside(measured.labels, tracks, _HELD_BACK)

    bundle, notes = fit_site(original, measured[~held], tracks[~held], wanted)
    if any(map(is_reviewed, samples)):
        notes.append("Reviewed faces are those that were in doubt: rates hold for such faces only.")
    account = " ".join([f"Calibrated on {(~held).sum():,} faces.", *notes])
    bundle = bundle.changed(thresholds_note=f"{original.description.thresholds_note}\n{account}")
    bundle.save(output)
    known = {LIVE, UNKNOWN_ATTACK, *(gaussian.name for gaussian in bundle.description.gaussians)}
    for label in sorted(set(measured.labels.tolist()) - known):
        log.info("The model has no Gaussian for %r. --add-attack gives it one.", label)
    before, after = (outcomes(b, measured[held], not wanted.quantile) for b in (original, bundle))
    return Calibration(bundle, notes, _shift(original, measured), before, after)
