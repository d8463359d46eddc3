"""Turns the data that a user names into samples, whichever form it has."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from edgefas._helpers.files import StrPath, checked_path
from edgefas.data.folders import read_folders
from edgefas.data.footage import read_footage
from edgefas.data.layouts import LAYOUTS, read_layout
from edgefas.data.manifest import read_manifest
from edgefas.data.media import VIDEO_SUFFIXES
from edgefas.data.reviews import read_reviews
from edgefas.data.samples import LIVE, TRAINING_FRAMES, Sample, check_subjects
from edgefas.errors import InputError
from edgefas.pipeline.images import IMAGE_SUFFIXES, find_files
from edgefas.review.store import STORE_FILE

Loose = Literal["no", "live", "any"]


def _read(source: str, loose: Loose, attacks: Collection[str]) -> list[Sample]:
    path, suffixes = checked_path(source, "The data"), IMAGE_SUFFIXES | VIDEO_SUFFIXES
    layout, equals, folder = source.partition("=")
    if equals and not path.exists():
        if layout.lower() not in LAYOUTS:
            raise InputError(f"No layout is called {layout!r}. There are: {', '.join(LAYOUTS)}.")
        path = checked_path(os.path.expanduser(folder), "The folder")  # noqa: PTH111 (It never raises.)
        return read_layout(layout.lower(), path, list(find_files(path, suffixes)))
    store = path if path.name == STORE_FILE else path / STORE_FILE
    if store.is_file():
        return read_reviews(store.parent)
    if not path.is_dir() and path.suffix.lower() not in suffixes:
        return read_manifest(path)
    files = list(find_files(path, suffixes)) if path.is_dir() else [path]
    is_loose = all(path in (file, file.parent) for file in files)
    if files and loose == "any":
        return [Sample(file, LIVE, str(file), path.resolve().stem.casefold()) for file in files]
    if files and loose == "live" and is_loose:
        return read_footage(path, files, attacks)
    return read_folders(path, files if path.is_dir() else [])


def load_samples(
    sources: StrPath | Sequence[StrPath],
    frames_per_video: int = TRAINING_FRAMES,
    loose: Loose = "no",
    attacks: Collection[str] = (),
) -> list[Sample]:
    """Read labelled data.

    Args:
        sources: Each is a CSV manifest, a folder of classes, a review store or `layout=folder`.
        frames_per_video: How many samples a video gives.
        loose: With "live", a single file or a folder with none below it is taken as live footage,
            unless it is named as an attack. Where labels do not matter, "any" takes every folder.
        attacks: More kinds of attack to look for in the names of such footage.

    Returns:
        The samples, in a fixed order.

    Raises:
        InputError: A source cannot be read, a label is unclear, or a subject is in two splits.
    """
    is_one = isinstance(sources, str | np.ndarray) or not isinstance(sources, Iterable)
    listed: list[Any] = [sources] if is_one else [*sources]  # type: ignore[misc]
    if not all(isinstance(source, str | os.PathLike) for source in listed):
        raise InputError("The data is a path, or a list of paths. Save frames to files first.")
    if not (isinstance(frames_per_video, Integral) and frames_per_video > 0):
        raise InputError(f"frames_per_video is a whole number above 0, not {frames_per_video!r}.")
    samples: list[Sample] = []
    for source in listed:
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
    """Filter samples by their source and their label.

    Args:
        samples: The samples to filter.
        only: The sources to keep. If it is empty, all are kept.
        exclude: The sources and labels to drop.

    Raises:
        InputError: A name does not occur in the data.
    """
    only, exclude = ({name.casefold() for name in names} for names in (only, exclude))
    sources, labels = {s.source for s in samples}, {s.label for s in samples}
    for name in (only - sources) | (exclude - sources - labels):
        raise InputError(
            f"The data has no {name!r}. Its sources are: {', '.join(sorted(sources))}."
        )
    return [
        s for s in samples if s.source in (only or sources) and not exclude & {s.source, s.label}
    ]
