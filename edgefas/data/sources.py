"""From what a user names on the command line to samples."""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from edgefas.data.folders import read_folders
from edgefas.data.layouts import LAYOUTS, read_layout
from edgefas.data.manifest import read_manifest
from edgefas.data.media import VIDEO_SUFFIXES
from edgefas.data.reviews import STORE_FILE, ReviewStore
from edgefas.data.samples import (
    ATTACK_WORDS,
    LIVE,
    TRAINING_FRAMES,
    Sample,
    check_subjects,
    label_named,
)
from edgefas.errors import InputError
from edgefas.files import StrPath
from edgefas.images import IMAGE_SUFFIXES, find_files

log = logging.getLogger(__name__)
Loose = Literal["no", "live", "any"]


def _loose_label(name: str, attacks: Collection[str]) -> str:
    """Footage whose own name says that it is an attack must never be taken as live."""
    kinds = (kind for kind in (*map(label_named, attacks), *ATTACK_WORDS) if kind in name)
    label = label_named(next(kinds, LIVE))
    log.info("Taking the footage in %r as %s.", name, label)
    return label


def _read(source: str, loose: Loose, attacks: Collection[str]) -> list[Sample]:
    path, suffixes = Path(source), IMAGE_SUFFIXES | VIDEO_SUFFIXES
    layout, equals, folder = source.partition("=")
    if equals and not path.exists():
        if layout.lower() not in LAYOUTS:
            raise InputError(f"No layout is called {layout!r}. There are: {', '.join(LAYOUTS)}.")
        path = Path(folder).expanduser()
        return read_layout(layout.lower(), path, list(find_files(path, suffixes)))
    store = path if path.name == STORE_FILE else path / STORE_FILE
    if store.is_file():
        return ReviewStore(store.parent).samples()
    if not path.is_dir() and path.suffix.lower() not in suffixes:
        return read_manifest(path)
    files = list(find_files(path, suffixes)) if path.is_dir() else [path]
    is_loose = all(path in (file, file.parent) for file in files)
    if files and (loose == "any" or (loose == "live" and is_loose)):
        name = path.resolve().stem.casefold()
        label = _loose_label(name, attacks) if loose == "live" else LIVE
        return [Sample(file, label, str(file), name) for file in files]
    return read_folders(path, files if path.is_dir() else [])


def load_samples(
    sources: StrPath | Sequence[StrPath],
    frames_per_video: int = TRAINING_FRAMES,
    loose: Loose = "no",
    attacks: Collection[str] = (),
) -> list[Sample]:
    """Each source is a CSV manifest, a folder of classes, a review store or `layout=folder`.

    With `loose`, a single file or a folder with none below it is taken as "live" footage, unless
    its name holds a word for an attack or one of `attacks`. Where labels do not matter, "any"
    folder is taken.
    """
    samples: list[Sample] = []
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        for sample in _read(os.fspath(source), loose, attacks):
            if sample.path.suffix.lower() in VIDEO_SUFFIXES:
                positions = ((i + 0.5) / frames_per_video for i in range(frames_per_video))
                samples += (replace(sample, position=position) for position in positions)
            else:
                samples.append(sample)
    check_subjects(samples)
    return samples


def select(
    samples: Sequence[Sample], only: Collection[str], exclude: Collection[str]
) -> list[Sample]:
    """Keep `only` those sources, if any are named, and drop the sources or labels in `exclude`."""
    only, exclude = ({name.casefold() for name in names} for names in (only, exclude))
    sources, labels = {s.source for s in samples}, {s.label for s in samples}
    for name in (only - sources) | (exclude - sources - labels):
        raise InputError(
            f"The data has no {name!r}. Its sources are: {', '.join(sorted(sources))}."
        )
    return [
        s for s in samples if s.source in (only or sources) and not exclude & {s.source, s.label}
    ]
