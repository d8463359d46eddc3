"""Runs the experiments of docs/calibration.md. They use the test split, and save no model."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import typer

from edgefas import InputError, ModelError
from edgefas.bundle import Bundle
from edgefas.calibration.changes import fit_site
from edgefas.calibration.checks import Baseline
from edgefas.calibration.goals import Goals
from edgefas.calibration.site import outcomes
from edgefas.calibration.tracks import number_tracks
from edgefas.data.samples import LIVE, Sample
from edgefas.data.sources import load_samples
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.stages import extract_features

_GOALS = {
    "No option": Goals(),
    "`--adapt`": Goals(adapt=True),
    "`--reject-rate 0.05`": Goals(reject_rate=0.05),
    "`--apcer 0.05`": Goals(apcer=0.05),
}


def _calibrated(bundle: Bundle, table: FeatureTable, goals: Goals) -> Bundle:
    return fit_site(Baseline(bundle, goals), table, number_tracks(table))[0]


def _shares(bundle: Bundle, table: FeatureTable) -> str:
    """Format the percent of live faces and of attacks that are called live."""
    passed = np.array([face.is_live for face in table.judge(bundle)])
    parts = (passed[rows] for rows in (table.live, ~table.live))
    return " / ".join(f"{100 * part.mean():.1f}" if len(part) else "-" for part in parts)


def cameras(starter: Bundle, frames: Sequence[Sample]) -> None:
    """Calibrate on the first half of each label's frames, and print the rates on the second.

    Args:
        starter: The model to calibrate.
        frames: Whole frames. Each source counts as a camera.
    """
    print(f"| Camera | Frames | Before | {' | '.join(_GOALS)} |")
    for source in sorted({sample.source for sample in frames}):
        table = extract_features(starter, [sample for sample in frames if sample.source == source])
        first = np.zeros(len(table), bool)
        for rows in map(np.flatnonzero, (table.live, ~table.live)):
            first[rows[: len(rows) // 2]] = True
        cells = [_shares(starter, table[~first])]
        for goals in _GOALS.values():
            try:
                fitted = _calibrated(starter, table[first], goals)
                cells.append(_shares(fitted, table[~first]))
            except InputError:
                cells.append("too few")
            except ModelError:
                cells.append("refused")
        print(f"| {source} | {(~first).sum()} | {' | '.join(cells)} |")


def new_attack(starter: Bundle, masks: Sequence[Sample], live: Sequence[Sample]) -> None:
    """Add each pair of clips as a Gaussian, with no live faces, and measure on the other clips.

    Args:
        starter: The model to calibrate.
        masks: Clips of masks of one material.
        live: Live faces, which show what the new Gaussian costs.
    """
    name = masks[0].material
    examples = extract_features(starter, [replace(sample, label=name) for sample in masks])
    live_faces = extract_features(starter, live)
    clips = np.array([sample.subject for sample in examples.samples])
    rows = []
    for pair in itertools.combinations(np.unique(clips), 2):
        shown = np.isin(clips, pair)
        added = _calibrated(starter, examples[shown], Goals(add_attacks=(name,)))
        sets = examples[~shown], live_faces[live_faces.views == 1], live_faces[live_faces.views > 1]
        rows.append(
            [[outcomes(b, faces)[0].shares["live"] for b in (starter, added)] for faces in sets]
        )
    for title, (old, new) in zip(
        (f"Other {name} crops", "Live crops", "Live frames"), np.mean(rows, 0), strict=True
    ):
        print(f"{title} called live, mean of {len(rows)} pairs: {old:.1%} to {new:.1%}")


def main(manifests: list[str]) -> None:
    """Run both experiments on the test split of MANIFESTS."""
    starter, test = Bundle.load(), [s for s in load_samples(manifests) if s.split == "test"]
    frames = [sample for sample in test if not sample.is_crop]
    cameras(starter, frames)
    new_attack(
        starter, [s for s in test if s.material == "latex"], [s for s in test if s.label == LIVE]
    )


if __name__ == "__main__":
    typer.run(main)
