"""Provides `edgefas.calibrate`, which turns a site's footage into a calibrated bundle."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from edgefas._helpers.files import StrPath, checked_path
from edgefas._helpers.schema import explain
from edgefas.bundle import Bundle, check_destination
from edgefas.calibration.changes import fit_site
from edgefas.calibration.checks import Baseline, Check, WorseResultError
from edgefas.calibration.goals import Goals
from edgefas.calibration.learning import Recapture, learn_site
from edgefas.calibration.previous import previous_path, save_and_keep
from edgefas.calibration.recaptures import make_recaptures
from edgefas.calibration.screening import refuse_attacks_as_live, scores_as_attack
from edgefas.calibration.tracks import number_tracks, set_aside
from edgefas.data.reviews import is_reviewed, of_camera
from edgefas.data.samples import CALIBRATION_FRAMES, LIVE, UNKNOWN_ATTACK
from edgefas.data.sources import load_samples
from edgefas.errors import InputError
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.lineage import added_attacks, descends_from, starting_point, with_account
from edgefas.fitting.stages import Networks
from edgefas.results import Face

log = logging.getLogger(__name__)
_HELD_BACK = 0.25
_MAX_FRAMES = 20_000


@dataclass(frozen=True)
class Outcome:
    """One bundle's verdicts on the held-back faces of one label.

    Attributes:
        label: The faces' label, or "unlabelled" with `quantile`.
        judged: The result for each face.

    Example:
        for outcome in edgefas.calibrate("footage/", "door.edgefas").after:
            print(outcome.label, outcome.faces, outcome.shares["live"])
    """

    label: str
    judged: list[Face] = field(repr=False)

    @property
    def faces(self) -> int:
        """The number of faces."""
        return len(self.judged)

    @property
    def shares(self) -> dict[str, float]:
        """The shares called "live", "spoof", "unfamiliar", and "uncertain" for another reason."""
        counts = Counter(
            str(f.reason if f.reason == "unfamiliar" else f.verdict) for f in self.judged
        )
        return {w: counts[w] / self.faces for w in ("live", "spoof", "unfamiliar", "uncertain")}


@dataclass(frozen=True)
class Calibration:
    """The result of `calibrate`.

    Attributes:
        bundle: The bundle that was written.
        notes: Sentences on what was changed, and on which rates hold.
        shift: The median distance of the site's live faces, divided by that of the model's
            validation faces. 1 means no shift. It is None if there are no live faces.
        before: The verdicts on the held-back faces before the calibration, by label.
        after: The verdicts on the same faces after it.
        checks: How many live faces and attacks are let in before and after, for each group that
            the result was checked on. The held-back faces come first.
        previous: Where the replaced bundle is kept, or None if `output` was new.

    Example:
        result = edgefas.calibrate("footage/", "door.edgefas")
        print(result.shift, *result.notes)
    """

    bundle: Bundle
    notes: list[str]
    shift: float | None
    before: list[Outcome]
    after: list[Outcome]
    checks: list[Check]
    previous: Path | None = None


def outcomes(bundle: Bundle, table: FeatureTable, is_labelled: bool = True) -> list[Outcome]:
    """Judge faces as a Detector would, and group the results by label.

    Args:
        bundle: The model.
        table: Its outputs on the faces.
        is_labelled: If False, all faces form one group, named "unlabelled".
    """
    faces = table.judge(bundle)
    labels = table.labels if is_labelled else np.full(len(faces), "unlabelled")
    return [
        Outcome(label, [faces[row] for row in np.flatnonzero(labels == label)])
        for label in np.unique(labels).tolist()
    ]


def _shift(stage: Bundle, table: FeatureTable) -> float | None:
    typical = stage.description.typical_distance
    ratios = [s.distance / typical[s.views - 1] for s in table[table.live].scores(stage)]
    return float(np.median(ratios)) if ratios else None


def calibrate_faces(baseline: Baseline, table: FeatureTable, recapture: Recapture) -> Calibration:
    """Fit a bundle to a site's faces and check the result. Nothing is written.

    Args:
        baseline: The bundle to build on, and what is asked for.
        table: The outputs of its stages on the faces.
        recapture: Makes synthetic attacks from live faces.

    Returns:
        The new bundle, with its figures.

    Raises:
        InputError: The data does not suit the goals, or live footage scores as an attack.
        WorseResultError: The result would let fewer people or more attacks in.
    """
    original, goals, tracks = baseline.original, baseline.goals, number_tracks(table)
    if not (goals.quantile or goals.confirm_live):
        refuse_attacks_as_live(original, table, tracks)
    held = set_aside(table.labels, tracks, _HELD_BACK)
    bundle, notes = fit_site(baseline, table[~held], tracks[~held], recapture)
    on_footage = list(baseline.on_footage(bundle, table[held], "Held-back"))
    checks = [*on_footage, *baseline.on_remembered(bundle)]
    if any(check.is_worse for check in checks):
        raise WorseResultError(checks)
    before, after = (outcomes(b, table[held], not goals.quantile) for b in (original, bundle))

    # A person who was labelled should get in, even if their track happened to be held back.
    fitted = int((~held).sum())
    has_errors = any(check.after != (check.faces if check.is_live else 0) for check in on_footage)
    if has_errors and not goals.sets_threshold and goals.learns:
        final, _ = learn_site(bundle, table, recapture, baseline)
        if final is not bundle:
            bundle, fitted = final, len(table)
            checks = [*on_footage, *baseline.on_remembered(bundle)]
            notes.append("Last, it learnt the held-back faces too. Their figures are from before.")
    people = table[table.live]
    is_poor = np.isnan(scores_as_attack(original, people))
    if is_poor.any():
        notes.append(f"{is_poor.sum():,} faces fail a quality gate, which no calibration changes.")
    if any(map(is_reviewed, table.samples)):
        notes.append("Reviewed faces are those that were in doubt: rates hold for such faces only.")
    shift = _shift(original.stages[-1], table.stages[-1])
    return Calibration(with_account(bundle, fitted, notes), notes, shift, before, after, checks)


def calibrate(
    data: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    model: StrPath | None = None,
    locator: StrPath | None = None,
    frames_per_video: int = CALIBRATION_FRAMES,
    camera: str | None = None,
    overwrite: bool = False,
    confirm_live: bool = False,
    reject_rate: float | None = None,
    quantile: float | None = None,
    min_confidence: float | None = None,
    apcer: float | None = None,
    adapt: bool = False,
    add_attacks: Sequence[str] = (),
) -> Calibration:
    """Fit a model to a camera, and write the result to `output`.

    If `output` holds a bundle already, the calibration builds on it, and so keeps what it learnt.
    That bundle is kept, and `edgefas.restore` brings it back. With no goal, or with `adapt`, the
    model learns the site's faces. Give at most one of `reject_rate`, `quantile` and
    `min_confidence`. A result that lets fewer people or more attacks in is not written, unless a
    goal asks for that trade.

    Args:
        data: Live footage, folders named by class, manifests or review stores.
        output: The bundle to write.
        model: The bundle to start from, which is never changed. By default the starter.
        locator: A locator's ONNX file. By default the built-in one.
        frames_per_video: How many frames are taken from each video.
        camera: Of a review store's entries, use only those of this camera.
        overwrite: Start from `model` and replace the bundle at `output`, whatever it holds.
        confirm_live: Take footage as live, and learn it, even where it scores as an attack.
        reject_rate: The share of live faces that may be called unfamiliar, between 0 and 1.
        quantile: The share of all faces to call unfamiliar, between 0 and 1. It is for unlabelled
            footage, and goes with no other goal.
        min_confidence: A negative constant. A face whose `confidence` is lower is unfamiliar.
        apcer: The share of attacks that may pass (attack presentation classification error rate),
            between 0 and 1. It needs both live faces and attacks in the data.
        adapt: Move the Gaussians towards the site's faces.
        add_attacks: Labels in the data that each get a Gaussian of their own.

    Returns:
        The new bundle, what was changed, and the verdicts on held-back faces before and after.

    Raises:
        InputError: A goal is out of range or conflicts with another, the data does not suit the
            goals, live footage scores as an attack, or `output` holds a model that would be lost.
        WorseResultError: The result would let fewer people or more attacks in.
        ModelError: The model cannot be read.

    Example:
        edgefas.calibrate("footage/", "door.edgefas", reject_rate=0.05)
        detector = edgefas.Detector("door.edgefas")
    """
    try:
        goals = Goals(
            reject_rate=reject_rate,
            quantile=quantile,
            min_confidence=min_confidence,
            apcer=apcer,
            adapt=adapt,
            confirm_live=confirm_live,
            add_attacks=add_attacks,  # type: ignore[arg-type]  # pydantic makes it a tuple.
        )
    except ValidationError as error:
        raise InputError(f"Cannot calibrate: {explain(error)}") from error
    named = Bundle.load(model)
    output = checked_path(output, "output")
    original = starting_point(output, Path(model) if model else None, named, overwrite)
    if output.exists():
        check_destination(previous_path(output))
    if original is not named:
        log.info("Building on %s. With --overwrite, it would be replaced.", output)

    # Footage of a kind that an earlier calibration added must not be taken as live either.
    learnt = added_attacks(original)
    samples = load_samples(
        data, frames_per_video, "any" if goals.quantile else "live", [*goals.add_attacks, *learnt]
    )
    samples = [sample for sample in samples if sample.split != "test"]
    if camera is not None:
        samples = of_camera(samples, camera)
    if len(samples) > _MAX_FRAMES:
        raise InputError(
            f"{len(samples):,} frames are past the limit of {_MAX_FRAMES:,}. Give fewer."
        )
    networks = Networks(original)
    table = networks.extract(samples, locator, every_face=True)
    baseline = Baseline(original, goals, named if descends_from(original, named) else None)
    result = calibrate_faces(baseline, table, partial(make_recaptures, networks))
    described = result.bundle.description
    known = {LIVE, UNKNOWN_ATTACK, *(gaussian.name for gaussian in described.gaussians)}
    for label in sorted(set(table.labels.tolist()) - known):
        log.info("The model has no Gaussian for %r. --add-attack gives it one.", label)
    return replace(result, previous=save_and_keep(result.bundle, output))
