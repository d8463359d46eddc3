"""Chooses the samples that an evaluation judges, from labelled data and from plain footage."""

import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from edgefas.data.media import VIDEO_SUFFIXES
from edgefas.data.reviews import of_camera
from edgefas.data.samples import (
    CALIBRATION_FRAMES,
    TRAINING_FRAMES,
    Sample,
    check_subjects,
    split_named,
)
from edgefas.data.sources import load_samples, select
from edgefas.errors import InputError

log = logging.getLogger(__name__)


class Chosen(NamedTuple):
    """The data of one evaluation.

    Attributes:
        samples: The pictures and frames to judge.
        footage: The files that were given without a manifest or folders named by class.
    """

    samples: list[Sample]
    footage: frozenset[Path]


def _default_frames(source: str) -> int:
    """Take more frames from footage, which is a few videos, than from a data set's hundreds."""
    _, _, files = next(os.walk(source), (source, [], [source]))
    is_footage = any(Path(file).suffix.lower() in VIDEO_SUFFIXES for file in files)
    return CALIBRATION_FRAMES if is_footage else TRAINING_FRAMES


def choose_samples(
    data: Sequence[str],
    split: str | None = None,
    only: Collection[str] = (),
    exclude: Collection[str] = (),
    frames_per_video: int | None = None,
    attacks: Collection[str] = (),
    camera: str | None = None,
) -> Chosen:
    """Read whatever `edgefas calibrate` reads, and keep the part that was asked for.

    Args:
        data: Footage, folders named by class, manifests, review stores or `layout=folder`.
        split: "train", "val", "test" or "all". By default, the test split if the data has splits,
            together with all footage.
        only: The sources to keep. If it is empty, all are kept.
        exclude: The sources and labels to drop.
        frames_per_video: How many frames a video gives. By default footage gives as many as in a
            calibration, and labelled data as many as in training.
        attacks: More kinds of attack to look for in the names of footage.
        camera: Of a review store, keep only this camera's entries.

    Returns:
        The samples, and which of their files are footage.

    Raises:
        InputError: A source cannot be read, a label or a name is unclear, or nothing is left.
    """
    samples, footage = [], set[Path]()
    for source in data:
        listed = load_samples(source, frames_per_video or _default_frames(source), "live", attacks)
        if all(s.box is None and Path(source) in (s.path, s.path.parent) for s in listed):
            footage.update(sample.path for sample in listed)
        samples += listed
    check_subjects(samples)
    samples = select(of_camera(samples, camera) if camera else samples, only, exclude)
    name = split or ("test" if any(sample.split for sample in samples) else "all")
    chosen = [
        sample
        for sample in samples
        if name == "all"
        or sample.split == (split_named(name) or name)
        or (not split and sample.path in footage)
    ]
    if not chosen:
        raise InputError(f"The data has nothing in the split {name!r}. Choose another --split.")
    if len(chosen) < len(samples) and not split:
        log.info("Judging the test split. --split all adds %d more.", len(samples) - len(chosen))
    return Chosen(chosen, frozenset(footage))
