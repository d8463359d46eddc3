"""Runs the experiments of docs/calibration.md. They use the test split, and keep no model."""

import itertools
import logging
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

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
_FRAMES_PER_CLIP, _MIN_LIVE, _WORST = 32, 10, 5
_BARELY_USABLE = "hazy"
"""The data's own notes call this source barely usable, and it fails the quality gates."""
_COLUMNS = (
    "Live",
    "Live, within the gates",
    "Live by the first stage",
    "Its own attacks",
    "Test cameras' attacks",
    "Latex masks",
    "Latex masks in its room",
)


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


def _in_room(masks: FeatureTable, people: FeatureTable) -> FeatureTable:
    """Give each mask's face view the context view of a live face, as if it were worn there."""
    room = people[np.arange(len(masks)) * len(people) // len(masks)]
    features, heads = room.features, room.heads.copy()
    features[:, 0], heads[:, 0] = masks.features[:, 0], masks.heads[:, 0]
    second = _in_room(masks.second, people.second) if masks.second and people.second else None
    return replace(room, store=features, rows=np.arange(len(room)), heads=heads, second=second)


def _total(rows: Iterable[list[_Count]], column: str) -> str:
    total = _Count(*np.sum([(0, 0, 0), *(row[_COLUMNS.index(column)] for row in rows)], 0).tolist())
    shares = (f"{count / max(total.faces, 1):.1%}" for count in total[1:])
    return f"{total} ({' to '.join(shares)})"


def _print_figures(rows: dict[tuple[str, Any], list[_Count]]) -> None:
    """Sum up the rows, of which those that turn most people away come first."""
    usable = {key: row for key, row in rows.items() if key[0] != _BARELY_USABLE}
    for title, keys in (
        (f"The worst {_WORST} without {_BARELY_USABLE}", list(usable)[:_WORST]),
        (f"The worst {_WORST}", list(rows)[:_WORST]),
        (f"All {len(rows)}", list(rows)),
    ):
        part = [rows[key] for key in keys]
        print(f"\n{title}" + (f": {', '.join(k[0] for k in keys)}" if len(keys) <= _WORST else ""))
        for column in _COLUMNS:
            print(f"  {column}: {_total(part, column)}")
        attacks = (row[_COLUMNS.index("Test cameras' attacks")] for row in part)
        rise = max(100 * (count.after - count.before) / max(count.faces, 1) for count in attacks)
        print(f"  The test cameras' attacks rise by {rise:.2f} points at most.")
    unseen = (row for (_, split), row in rows.items() if split == "test")
    print(
        f"\nOwn attacks of test sources, which no bundle remembers: {_total(unseen, _COLUMNS[3])}"
    )
    lowered = [source for (source, _), (live, *_) in rows.items() if live.after < live.before]
    print(f"Fewer live faces are let in on: {', '.join(lowered) or 'none'}.")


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
    print(f"| Source | {' | '.join(_COLUMNS)} | Remark |")
    rows = {}
    for key in ranked:
        half, table = len(people[key]) // 2, tables[key]
        new, remark = _by_default(bundle, networks, people[key][:half])
        rest = people[key][half:]
        fit = rest[~np.isnan(scores_as_attack(bundle, rest))]
        groups = [rest], [fit], [replace(rest, second=None)], [table[~table.live]], attacks, [masks]
        worn = [_in_room(masks, fit)] if len(fit) else []
        rows[key] = [_count(bundle, new, *group) for group in (*groups, worn)]
        name = f"{key[0]} {key[1]}"
        print(f"| {' | '.join(map(str, (name, *rows[key], remark)))} |", flush=True)
    _print_figures(rows)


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
