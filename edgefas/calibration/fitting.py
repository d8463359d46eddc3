"""Changing a bundle to suit a site's faces."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from edgefas.bundle import Bundle
from edgefas.calibration.bounds import CERTAINTY, Quantile, tracks_needed, upper_quantile
from edgefas.calibration.gaussians import adapt_gaussian, add_gaussian
from edgefas.calibration.known_attacks import passing_logits
from edgefas.calibration.measurements import Measurements
from edgefas.calibration.thresholds import fit_probability
from edgefas.calibration.tracks import set_aside
from edgefas.data.samples import LIVE, UNKNOWN_ATTACK, label_named
from edgefas.errors import InputError, ModelError
from edgefas.policy import GaussianName, Thresholds
from edgefas.schema import Schema

Rate = Annotated[float, Field(gt=0, lt=1)]
CASES = ("Face alone", "With surroundings")
_FEWEST = 10


class Goals(Schema):
    reject_rate: Rate | None = None
    """The share of live faces that may be called unfamiliar."""
    quantile: Rate | None = None
    """CA-FAS's p: the share of all faces, whatever they are, to call unfamiliar."""
    min_confidence: Annotated[float, Field(lt=0)] | None = None
    """A constant threshold on `face.confidence`."""
    apcer: Rate | None = None
    """The share of attacks that may pass."""
    adapt: bool = False
    add_attacks: tuple[str, ...] = ()
    """Labels in the data that get a Gaussian of their own."""

    @model_validator(mode="after")
    def _one_confidence_rule(self) -> "Goals":
        if sum(map(bool, (self.reject_rate, self.quantile, self.min_confidence))) > 1:
            raise ValueError("give one of reject_rate, quantile and min_confidence")
        if self.quantile and (self.apcer or self.adapt or self.add_attacks):
            raise ValueError("quantile is for unlabelled footage, and goes with no other goal")
        return self


def _require(count: int, what: str) -> None:
    if count < _FEWEST:
        raise InputError(
            f"The data has {count} usable {what} to fit on, and needs at least {_FEWEST}. Add "
            "more, in a folder named for their class."
        )


def _with_new_attacks(bundle: Bundle, measured: Measurements, labels: tuple[str, ...]) -> Bundle:
    for label in map(label_named, labels):
        names = bundle.description.gaussians
        if label in (LIVE, UNKNOWN_ATTACK, *(gaussian.name for gaussian in names)):
            raise InputError(f"The model already knows {label!r}. Give the new kind another name.")
        examples = measured[measured.labels == label]
        _require(len(examples), f"faces labelled {label!r}")
        live = [gaussian.live for gaussian in names].index(True)
        people = measured[measured.live]
        gaussians = tuple(
            add_gaussian(old, live, examples.of_view(view), people.of_view(view))
            for view, old in enumerate(bundle.gaussians)
        )
        named = (*names, GaussianName(name=label, live=False))
        bundle = replace(bundle.changed(gaussians=named), gaussians=gaussians)
    return bundle


def _adapted(bundle: Bundle, measured: Measurements, tracks: NDArray[np.intp]) -> Bundle:
    gaussians, labels = list(bundle.gaussians), measured.labels
    for index, name in enumerate(bundle.description.gaussians):
        for view in range(len(gaussians)):
            rows = (labels == (LIVE if name.live else name.name)) & (measured.views > view)
            if rows.any():
                count = len(np.unique(tracks[rows]))
                gaussians[view] = adapt_gaussian(
                    gaussians[view], index, measured[rows].of_view(view), count
                )
    return replace(bundle, gaussians=tuple(gaussians))


def _with_thresholds(bundle: Bundle, views: int, **changes: Any) -> Bundle:
    thresholds = list(bundle.description.thresholds)
    values = dict(thresholds[views - 1]) | changes
    values["spoof_logit"] = min(values["spoof_logit"], values["live_logit"])
    thresholds[views - 1] = Thresholds(**values)
    return bundle.changed(thresholds=thresholds)


def _promise(found: Quantile, rate: float, claim: str) -> str:
    if found.is_bounded:
        return f"at most {rate:.1%} of {claim} ({CERTAINTY:.0%} certain, {found.tracks} tracks)."
    return (
        f"{rate:.1%} of {claim} in the data. That is too little data for a bound: "
        f"{found.tracks} independent tracks, where {tracks_needed(rate)} are needed."
    )


class _Case:
    """Sets the thresholds for one number of views."""

    def __init__(
        self, bundle: Bundle, measured: Measurements, tracks: NDArray[np.intp], views: int
    ) -> None:
        self.bundle, self.views = bundle, views
        self.notes: list[str] = []
        rows, evidence = measured.case(bundle, views)
        self.live, self.tracks = measured.live[rows], tracks[rows]
        self.distances = np.array([item.distance for item in evidence])
        self.logits = np.array([item.logit for item in evidence])

    def _set(self, note: str, **changes: Any) -> None:
        self.bundle = _with_thresholds(self.bundle, self.views, **changes)
        self.notes.append(f"{CASES[self.views - 1]}: {note}")

    def set_confidence(self, goals: Goals) -> None:
        if goals.min_confidence:
            self._set("a constant confidence threshold.", max_distance=-goals.min_confidence)
        elif goals.quantile:
            _require(len(self.distances), "faces")
            note = f"the least confident {goals.quantile:.1%} of the footage are unfamiliar."
            self._set(note, max_distance=np.quantile(self.distances, 1 - goals.quantile))
        elif goals.reject_rate:
            _require(self.live.sum(), "live faces")
            found = upper_quantile(
                self.distances[self.live], self.tracks[self.live], goals.reject_rate
            )
            self._set(
                _promise(found, goals.reject_rate, "live faces are unfamiliar"),
                max_distance=found.value,
            )

    def set_decision(self, apcer: float, known_to_pass: int) -> None:
        _require(self.live.sum(), "live faces")
        _require((~self.live).sum(), "attacks")
        live, attacks = self.logits[self.live], self.logits[~self.live]
        found = upper_quantile(attacks, self.tracks[~self.live], apcer)
        slope, offset = fit_probability(live.tolist(), attacks.tolist())
        # However easy the site's attacks are, stay above even odds and the known attacks.
        known = passing_logits(
            _with_thresholds(self.bundle, self.views, live_logit=-1e9), self.views
        )
        threshold = max(found.value, -offset / slope, *known[known_to_pass : known_to_pass + 1])
        note = _promise(found, apcer, "attacks pass")
        if threshold > found.value:
            note += " The threshold is stricter, to keep out attacks that the data lacks."
        self._set(note, live_logit=threshold + 1e-6, slope=slope, offset=offset)


def fit_site(
    original: Bundle, measured: Measurements, tracks: NDArray[np.intp], goals: Goals
) -> tuple[Bundle, list[str]]:
    """The changed bundle, and what may be said of it."""
    bundle = _with_new_attacks(original, measured, goals.add_attacks)
    notes = [f"Added a Gaussian for {label}." for label in goals.add_attacks]
    if goals.adapt:
        # A Gaussian flatters the faces that it was fitted on, so thresholds are set on others.
        used = set_aside(measured.labels, tracks, 0.5)
        bundle = _adapted(bundle, measured[used], tracks[used])
        measured, tracks = measured[~used], tracks[~used]
        notes.append(f"Adapted the Gaussians to {used.sum()} faces.")

    for views, name in enumerate(CASES[: original.description.views.count], 1):
        case, before = _Case(bundle, measured, tracks, views), len(passing_logits(original, views))
        # Crops fit only the first case, and that is no reason to refuse them.
        live, attacks = (views == 1 or n >= _FEWEST for n in (case.live.sum(), (~case.live).sum()))
        if live or goals.min_confidence:
            case.set_confidence(goals)
        if goals.apcer and live and attacks:
            case.set_decision(goals.apcer, before)
        if not live or (goals.apcer and not attacks):
            case.notes.append(f"{name}: too few such faces in the data to set every threshold.")
        bundle = case.bundle
        notes += case.notes
        if (after := len(passing_logits(bundle, views))) > before:
            raise ModelError(
                f"Refused: {after} of the model's known attacks would be called live, where "
                f"{before} are now ({name.lower()}). Accept more rejected faces, or add attacks "
                "from this camera and set an APCER."
            )
    return bundle, notes
