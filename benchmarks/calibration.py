"""The calibration experiments of docs/calibration.md. They use the test split, and ship nothing."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import typer

from edgefas import ModelError
from edgefas.bundle import Bundle
from edgefas.calibration.fitting import fit_site
from edgefas.calibration.goals import Goals
from edgefas.calibration.measurements import Measurements
from edgefas.calibration.site import outcomes
from edgefas.calibration.stages import measure
from edgefas.calibration.tracks import number_tracks
from edgefas.data.samples import LIVE, Sample
from edgefas.data.sources import load_samples


def _calibrated(bundle: Bundle, measured: Measurements, goals: Goals) -> Bundle:
    return fit_site(bundle, measured, number_tracks(measured), goals)[0]


def cameras(starter: Bundle, frames: Sequence[Sample], goals: Goals) -> None:
    """Calibrate on the first half of each label's frames, and measure on the second."""
    print(f"{goals!r}\n| Camera | Unfamiliar | Live called live | Attacks called live |")
    for source in sorted({sample.source for sample in frames}):
        measured = measure(starter, [sample for sample in frames if sample.source == source])
        first = np.zeros(len(measured), bool)
        for rows in map(np.flatnonzero, (measured.live, ~measured.live)):
            first[rows[: len(rows) // 2]] = True
        try:
            bundles = starter, _calibrated(starter, measured[first], goals)
        except ModelError as error:
            print(f"| {source} | {error} |")
            continue
        figures = []
        for bundle in bundles:
            live, attacks = (outcome.shares for outcome in outcomes(bundle, measured[~first]))
            figures.append((live["unfamiliar"], live["live"], attacks["live"]))
        cells = (f"{100 * old:.1f} to {100 * new:.1f}" for old, new in zip(*figures, strict=True))
        print(f"| {source} | {' | '.join(cells)} |")


def new_attack(starter: Bundle, masks: Sequence[Sample], live: Sequence[Sample]) -> None:
    """Add each pair of clips as a Gaussian, with no live faces, and measure on the other clips."""
    name = masks[0].material
    examples = measure(starter, [replace(sample, label=name) for sample in masks])
    people = measure(starter, live)
    clips = np.array([sample.subject for sample in examples.samples])
    rows = []
    for pair in itertools.combinations(np.unique(clips), 2):
        shown = np.isin(clips, pair)
        added = _calibrated(starter, examples[shown], Goals(add_attacks=(name,)))
        sets = examples[~shown], people[people.views == 1], people[people.views > 1]
        rows.append(
            [[outcomes(b, faces)[0].shares["live"] for b in (starter, added)] for faces in sets]
        )
    for title, (old, new) in zip(
        (f"Other {name} crops", "Live crops", "Live frames"), np.mean(rows, 0), strict=True
    ):
        print(f"{title} called live, mean of {len(rows)} pairs: {old:.1%} to {new:.1%}")


def main(manifest: str) -> None:
    starter, test = Bundle.load(), [s for s in load_samples([manifest]) if s.split == "test"]
    frames = [sample for sample in test if not sample.is_crop]
    for adapt in (False, True):
        cameras(starter, frames, Goals(reject_rate=0.05, apcer=0.05, adapt=adapt))
    new_attack(
        starter, [s for s in test if s.label == "mask"], [s for s in test if s.label == LIVE]
    )


if __name__ == "__main__":
    typer.run(main)
