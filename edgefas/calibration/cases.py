"""Sets a site's thresholds for one case: faces alone, or faces with their surroundings.

The last stage decides, so its thresholds are the ones that follow the site. They are set on all
faces, since that stage also confirms tracks that the first finds clear. The first of two stages
only routes: its thresholds may pass more faces on to the second, and never let more in.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas.bundle import Bundle
from edgefas.calibration.goals import DEFAULT_REJECT_RATE, Goals
from edgefas.errors import InputError
from edgefas.fitting.bounds import CERTAINTY, Quantile, tracks_needed, upper_quantile
from edgefas.fitting.features import FeatureTable, judge_as_detector
from edgefas.fitting.known_attacks import known_scores, passing_logits
from edgefas.fitting.thresholds import fit_probability
from edgefas.pipeline.policy import Thresholds
from edgefas.pipeline.scores import FARTHEST, FaceScores
from edgefas.results import Face, Reason

CASES = ("Face alone", "With surroundings")
MIN_FACES = 10
_MARGIN = 1e-6
_ROUTING_MARGIN = 0.01
"""A share of a distance. It covers the rounding of a FeatureTable's features to FP16."""


def require_faces(count: int, what: str, minimum: int = MIN_FACES) -> None:
    """Check that there are enough faces to fit on.

    Args:
        count: How many there are.
        what: What the message calls them, such as "live faces".
        minimum: How many are needed.

    Raises:
        InputError: There are fewer.
    """
    if count < minimum:
        raise InputError(
            f"The data has {count} usable {what} to fit on, and needs at least {minimum}. Add "
            "more, in a folder named for their class."
        )


def with_thresholds(stage: Bundle, views: int, **changes: Any) -> Bundle:
    """Change a stage's thresholds for one number of views.

    Args:
        stage: The stage.
        views: 1 for faces alone, 2 for faces with their surroundings.
        **changes: New values for fields of `Thresholds`.

    Returns:
        The changed stage, whose spoof threshold is never above its live threshold.
    """
    thresholds = list(stage.description.thresholds)
    values = dict(thresholds[views - 1]) | changes
    values["spoof_logit"] = min(values["spoof_logit"], values["live_logit"])
    thresholds[views - 1] = Thresholds(**values)
    return stage.changed(thresholds=thresholds)


def with_last_stage(bundle: Bundle, stage: Bundle) -> Bundle:
    """Return `bundle` with its last stage replaced by `stage`."""
    return replace(bundle, second=stage) if bundle.second else stage


def _describe_bound(found: Quantile, rate: float, claim: str, thresholds: int = 1) -> str:
    """Word a rate as a guarantee if there were enough tracks, and otherwise as a target."""
    if found.is_bounded:
        return f"at most {rate:.1%} of {claim} ({CERTAINTY:.0%} certain, {found.tracks} tracks)."
    return (
        f"the target is that at most {rate:.1%} of {claim}. There is too little data for a bound: "
        f"{found.tracks} independent tracks, where {tracks_needed(rate, thresholds)} are needed."
    )


def _is_unfamiliar(face: Face) -> bool:
    return face.reason is Reason.UNFAMILIAR


class Case:
    """Sets the thresholds for one number of views.

    Args:
        bundle: The model, with its final Gaussians.
        table: The faces to fit on.
        tracks: Each face's track.
        views: 1 for faces alone, 2 for faces with their surroundings.
        known_to_pass: How many of the last stage's known attacks may be called live.

    Attributes:
        bundle: The model with the thresholds that have been set so far.
        live: Whether each face of this case is labelled live.
    """

    def __init__(
        self,
        bundle: Bundle,
        table: FeatureTable,
        tracks: NDArray[np.intp],
        views: int,
        known_to_pass: int,
    ) -> None:
        self.bundle, self.views, self._known_to_pass = bundle, views, known_to_pass
        rows, self._scores = table.case(bundle, views, of_last_stage=True)
        self.live, self._tracks = table.live[rows], tracks[rows]
        self._distances = np.array([item.last.distance for item in self._scores])
        self._logits = np.array([item.last.logit for item in self._scores])
        self._notes: list[tuple[str, NDArray[np.bool_], Callable[[Face], bool]]] = []

    def _set(self, **changes: Any) -> None:
        stage = with_thresholds(self.bundle.stages[-1], self.views, **changes)
        self.bundle = with_last_stage(self.bundle, stage)

    def _route(self, min_logit: float = -FARTHEST, max_distance: float = FARTHEST) -> None:
        """Let the first of two stages find nothing clear beyond these limits."""
        if self.bundle.second is None:
            return
        # The first stage may judge some of these faces on another number of views.
        for views in {self.views, *(item.views for item in self._scores)}:
            limits = self.bundle.description.thresholds[views - 1]
            self.bundle = with_thresholds(
                self.bundle,
                views,
                live_logit=max(limits.live_logit, min_logit),
                max_distance=min(limits.max_distance, max_distance),
            )

    def _loosen_distance(self, is_new_data: bool) -> None:
        """Apply the default rule, as far as it lets no more remembered or labelled attacks in."""
        stage = self.bundle.stages[-1]
        present = stage.description.thresholds[self.views - 1].max_distance
        policy = with_thresholds(stage, self.views, max_distance=FARTHEST).policy()

        def passing(attacks: Iterable[FaceScores]) -> list[float]:
            return sorted(item.distance for item in attacks if policy.judge(item).is_live)

        known = passing(known_scores(stage, self.views))[self._known_to_pass :]
        own = passing(item.last for item in compress(self._scores, ~self.live))
        cap = min([FARTHEST, *known, *(d for d in own if d > present)]) * (1 - _MARGIN)
        rate = DEFAULT_REJECT_RATE
        found = upper_quantile(self._distances[self.live], self._tracks[self.live], rate)
        # The limit is never tightened, since that turns more people away.
        self._set(max_distance=max(present, min(found.value, cap)))
        note = f"the target is that at most {rate:.1%} of live faces are unfamiliar."
        if found.value > max(present, cap):
            note += " The threshold is tighter, to keep attacks out."
        elif is_new_data:
            note = _describe_bound(found, rate, "live faces are unfamiliar")
        self._notes.append((note, self.live, _is_unfamiliar))

    def set_confidence(self, goals: Goals, is_new_data: bool = True) -> None:
        """Set the distance past which a face is unfamiliar.

        Args:
            goals: Gives the rule: a constant, a quantile of all faces, or a rate of live faces.
            is_new_data: False if the Gaussians were fitted to these faces, so that no bound holds.

        Raises:
            InputError: There are too few faces for the rule.
        """
        all_faces = np.ones_like(self.live)
        if goals.min_confidence:
            self._set(max_distance=-goals.min_confidence)
            self._route(max_distance=-goals.min_confidence)
            note = f"faces with a confidence below {goals.min_confidence:g} are unfamiliar."
            self._notes.append((note, all_faces, _is_unfamiliar))
        elif goals.quantile:
            require_faces(len(all_faces), "faces")
            limit = np.quantile(self._distances, 1 - goals.quantile)
            self._set(max_distance=limit)
            unfamiliar = (item.distance for item in self._scores if item.last.distance > limit)
            self._route(max_distance=min(unfamiliar, default=FARTHEST) * (1 - _ROUTING_MARGIN))
            note = f"the target is that the least confident {goals.quantile:.1%} are unfamiliar."
            self._notes.append((note, all_faces, _is_unfamiliar))
        elif goals.uses_default_rate:
            if self.live.any():
                self._loosen_distance(is_new_data)
        elif rate := goals.reject_rate:
            require_faces(self.live.sum(), "live faces")
            found = upper_quantile(self._distances[self.live], self._tracks[self.live], rate)
            self._set(max_distance=found.value)
            note = _describe_bound(found, rate, "live faces are unfamiliar")
            self._notes.append((note, self.live, _is_unfamiliar))

    def set_decision(self, apcer: float) -> None:
        """Set the logit that `live` needs, and the probability's calibration.

        Args:
            apcer: The share of attacks that may pass (attack presentation classification error
                rate).

        Raises:
            InputError: There are too few live faces or attacks.
        """
        require_faces(self.live.sum(), "live faces")
        require_faces((~self.live).sum(), "attacks")
        live, attacks = self._logits[self.live], self._logits[~self.live]
        stages = len(self.bundle.stages)
        found = upper_quantile(attacks, self._tracks[~self.live], apcer, stages)
        limits = self.bundle.stages[-1].description.thresholds[self.views - 1]
        line = fit_probability(live.tolist(), attacks.tolist())
        slope, offset = line or (limits.slope, limits.offset)
        # However easy the site's attacks are, stay above even odds and the known attacks.
        known = passing_logits(
            with_thresholds(self.bundle.stages[-1], self.views, live_logit=-1e9), self.views
        )
        threshold = max(found.value, -offset / slope, *known[self._known_to_pass :])
        self._set(live_logit=threshold + _MARGIN, slope=slope, offset=offset)
        if self.bundle.second:
            self._route_attacks()
        note = _describe_bound(found, apcer, "attacks pass", stages)
        if threshold > found.value:
            note += " The threshold is stricter, to keep out attacks that the data lacks."
        if line is None:
            note += " These attacks score as high as the live faces, so few people will get in."
        self._notes.append((note, ~self.live, lambda face: face.is_live))

    def _route_attacks(self) -> None:
        """Raise the first stage's threshold until it passes none of the site's attacks."""
        policy = self.bundle.policy()
        alone: list[FaceScores] = [item._replace(second=None) for item in self._scores]
        passing = (
            item.logit
            for item, is_live in zip(alone, self.live, strict=True)
            if not is_live and policy.judge(item).is_live
        )
        self._route(min_logit=max(passing, default=-FARTHEST) + _MARGIN)

    def notes(self) -> list[str]:
        """Say what each rule aimed at, and then what was measured with the final thresholds."""
        faces = judge_as_detector(self.bundle.policy(), self._scores)
        notes = []
        for aim, rows, counts in self._notes:
            count = sum(counts(faces[row]) for row in np.flatnonzero(rows))
            measured = f"Measured on those that it was fitted on: {count:,} of {rows.sum():,}."
            notes.append(f"{CASES[self.views - 1]}: {aim} {measured}")
        return notes
