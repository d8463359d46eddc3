"""Runs the experiments of docs/calibration.md. They use the test split, and keep no model."""

import itertools
import logging
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer

from edgefas import InputError
from edgefas.bundle import Bundle
from edgefas.calibration.changes import fit_site
from edgefas.calibration.checks import Baseline, WorseResultError, count_let_in
from edgefas.calibration.goals import Goals
from edgefas.calibration.recaptures import make_recaptures
from edgefas.calibration.screening import scores_as_attack
from edgefas.calibration.site import calibrate, calibrate_faces, outcomes
from edgefas.calibration.tracks import number_tracks
from edgefas.data.samples import LIVE, Sample
from edgefas.data.sources import load_samples
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.stages import Networks

app = typer.Typer(add_completion=False)
_FRAMES_PER_CLIP, _MIN_LIVE, _WORST, _RECAPTURES = 32, 10, 5, 32


class _Count(NamedTuple):
    faces: int
    before: int
    after: int

    def __str__(self) -> str:
        return f"{self.before} to {self.after} of {self.faces}" if self.faces else ""


def _count(old: Bundle, new: Bundle, *tables: FeatureTable) -> _Count:
    before, after = (sum(count_let_in(bundle, t) for t in tables) for bundle in (old, new))
    return _Count(sum(map(len, tables)), before, after)


def _by_default(model: Bundle, networks: Networks, faces: FeatureTable) -> tuple[Bundle, str]:
    """Calibrate as an installer would, who confirms the footage if it is taken for an attack."""
    for goals, remark in ((Goals(), ""), (Goals(confirm_live=True), "confirmed")):
        try:
            result = calibrate_faces(
                Baseline(model, goals), faces, partial(make_recaptures, networks)
            )
        except WorseResultError:
            return model, "refused as worse"
        except InputError:
            continue
        return result.bundle, remark
    return model, "too few usable faces"


@app.command()
def cameras(manifests: list[str], model: Path | None = None) -> None:
    """Calibrate each val and test source on the first half of its live faces, and judge the rest.

    No real attack is fitted on. The sources that turn most people away come first.
    """
    logging.disable(logging.WARNING)
    bundle, samples = Bundle.load(model), load_samples(manifests, _FRAMES_PER_CLIP)
    networks = Networks(bundle)
    masks = networks.extract([s for s in samples if s.split == "test" and s.material == "latex"])
    frames = [s for s in samples if s.split in ("val", "test") and not s.is_crop]
    tables = {
        key: networks.extract([s for s in frames if (s.source, s.split) == key], every_face=True)
        for key in sorted({(s.source, s.split) for s in frames})
    }
    attacks = [
        table[~table.live]
        for (_, split), table in tables.items()
        if split == "test" and table.samples[0].position is None
    ]
    people = {key: t[t.live] for key, t in tables.items() if t.live.sum() >= _MIN_LIVE}
    ranked = sorted(people, key=lambda key: count_let_in(bundle, people[key]) / len(people[key]))
    print(
        "| Source | Live | Fail a quality gate | Its own attacks | Test cameras' attacks "
        "| Latex masks | New recaptures | Remark |"
    )
    rows = []
    for key in ranked:
        half, table = len(people[key]) // 2, tables[key]
        new, remark = _by_default(bundle, networks, people[key][:half])
        rest = people[key][half:]
        picks = np.arange(_RECAPTURES) * len(rest) // _RECAPTURES
        recaptures = make_recaptures(networks, rest[picks]) if new.stages[-1].refit else rest[:0]
        groups = [rest], [table[~table.live]], attacks, [masks], [recaptures]
        rows.append([_count(bundle, new, *group) for group in groups])
        gated = np.isnan(scores_as_attack(bundle, rest)).sum()
        cells = " ".join(map(str, key)), rows[-1][0], gated, *rows[-1][1:], remark
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    counts = np.array(rows)
    for title, part in ((f"The worst {_WORST}", counts[:_WORST]), ("All", counts)):
        totals = (_Count(*total) for total in part.sum(0).tolist())
        rise = 100 * np.max((part[:, 2, 2] - part[:, 2, 1]) / part[:, 2, 0])
        print(f"{title}: {'; '.join(map(str, totals))}. Test attacks rise by {rise:.2f} at most.")
    lowered = [
        key[0] for key, row in zip(ranked, rows, strict=True) if row[0].after < row[0].before
    ]
    print(f"Fewer live faces are let in on: {', '.join(lowered) or 'none'}.")


def _with_attack(bundle: Bundle, table: FeatureTable, name: str) -> Bundle:
    baseline = Baseline(bundle, Goals(add_attacks=(name,)))
    return fit_site(baseline, table, number_tracks(table), lambda faces: faces[:0])[0]


def new_attack(starter: Bundle, masks: Sequence[Sample], live: Sequence[Sample]) -> None:
    """Add each pair of clips as a Gaussian, with no live faces, and measure on the other clips.

    Args:
        starter: The model to calibrate.
        masks: Clips of masks of one material.
        live: Live faces, which show what the new Gaussian costs.
    """
    name, networks = masks[0].material, Networks(starter)
    examples = networks.extract([replace(sample, label=name) for sample in masks])
    live_faces = networks.extract(live)
    clips = np.array([sample.subject for sample in examples.samples])
    rows = []
    for pair in itertools.combinations(np.unique(clips), 2):
        shown = np.isin(clips, pair)
        added = _with_attack(starter, examples[shown], name)
        sets = examples[~shown], live_faces[live_faces.views == 1], live_faces[live_faces.views > 1]
        rows.append(
            [[outcomes(b, faces)[0].shares["live"] for b in (starter, added)] for faces in sets]
        )
    for title, (old, new) in zip(
        (f"Other {name} crops", "Live crops", "Live frames"), np.mean(rows, 0), strict=True
    ):
        print(f"{title} called live, mean of {len(rows)} pairs: {old:.1%} to {new:.1%}")


@app.command()
def masks(manifests: list[str], model: Path | None = None) -> None:
    """Measure `--add-attack` on the test split's latex masks."""
    test = [sample for sample in load_samples(manifests) if sample.split == "test"]
    latex, live = [s for s in test if s.material == "latex"], [s for s in test if s.label == LIVE]
    new_attack(Bundle.load(model), latex, live)


@app.command()
def speed(clips: list[Path], model: Path | None = None, frames: int = 1000) -> None:
    """Time a default calibration on this many frames of live CLIPS, from reading to writing."""
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        result = calibrate(
            clips, Path(folder, "site.edgefas"), model=model, frames_per_video=frames // len(clips)
        )
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(*result.notes, f"{wall:.1f} s, with {cpu:.1f} s of processor time.", sep="\n")


if __name__ == "__main__":
    app()
