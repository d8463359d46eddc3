"""Defines a labelled sample, and splits samples so that no subject is in two splits."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgefas._helpers.labels import LIVE as LIVE
from edgefas._helpers.labels import UNKNOWN_ATTACK as UNKNOWN_ATTACK
from edgefas._helpers.labels import label_named as label_named
from edgefas.errors import InputError

log = logging.getLogger(__name__)
TRAINING_FRAMES, CALIBRATION_FRAMES = 8, 64
"""How many frames are taken from each video by default."""
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "devel", "development"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_VALIDATION_SHARE = 0.15


@dataclass(frozen=True)
class Sample:
    """One labelled picture, or one frame of a video.

    Attributes:
        path: Its file.
        label: `live`, a kind of attack, or `spoof` for an attack of unknown kind.
        subject: Who it shows. If that is unknown, this is its path as text.
        source: The data set or the camera that it comes from.
        split: "train", "val" or "test", or None if it has not been given one.
        box: The face's x, y, w, h. Without a box, the largest face is taken.
        is_crop: Whether the picture shows the face's box alone.
        position: For a video, how far into it the frame lies, from 0 to 1.
        material: What an attack is made of. Training draws each material as it would a source.
        turns: The number of quarter turns anticlockwise that make it upright.
    """

    path: Path
    label: str
    subject: str
    source: str = "data"
    split: str | None = None
    box: tuple[float, ...] | None = None
    is_crop: bool = False
    position: float | None = None
    material: str = ""
    turns: int = 0

    @property
    def has_subject(self) -> bool:
        """Whether the data names the subject. Otherwise each file counts as its own subject."""
        return self.subject != str(self.path)


def split_named(word: str) -> str | None:
    """Return "train", "val" or "test" for a `word` such as "Dev", or None if it is no split."""
    return _SPLITS.get(word.strip().lower())


def check_subjects(samples: Sequence[Sample]) -> None:
    """Check that no subject and no file of `samples` is in two splits.

    Frames of one subject are near-duplicates, so they would leak from one split into the other.

    Raises:
        InputError: One is in two splits.
    """
    splits: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        if sample.split:
            splits[f"Subject {sample.subject!r} of {sample.source!r}"].add(sample.split)
            splits[f"The file {sample.path}"].add(sample.split)
    for name, found in splits.items():
        if len(found) > 1:
            raise InputError(
                f"{name} is in both {' and '.join(sorted(found))}. Keep each subject in one split."
            )


def with_splits(samples: Sequence[Sample]) -> list[Sample]:
    """Give a split to each of `samples` that has none.

    Those samples are for training. If no sample is for validation, about 15% of the training
    subjects are held out for it.

    Raises:
        InputError: A subject or a file is in two splits.
    """
    samples = [sample if sample.split else replace(sample, split="train") for sample in samples]
    check_subjects(samples)
    if any(sample.split == "val" for sample in samples):
        return samples
    held: set[tuple[str, str]] = set()
    for live in (True, False):
        subjects = sorted(
            {
                (s.source, s.subject)
                for s in samples
                if s.split == "train" and (s.label == LIVE) == live
            },
            key=lambda subject: hashlib.sha256(repr(subject).encode()).digest(),
        )
        wanted = min(max(1, round(len(subjects) * _VALIDATION_SHARE)), len(subjects) - 1)
        missing = max(wanted - len(held.intersection(subjects)), 0)
        held.update([subject for subject in subjects if subject not in held][:missing])
    return [replace(s, split="val") if (s.source, s.subject) in held else s for s in samples]


def report_skipped(reasons: Sequence[str]) -> None:
    """Log how many samples were skipped, with the first few of their `reasons`."""
    if reasons:
        more = ["..."] if len(reasons) > 5 else []
        log.warning("\n  ".join([f"Skipped {len(reasons):,}:", *reasons[:5], *more]))


def spread_over(samples: Sequence[Sample], max_count: int) -> list[Sample]:
    """Pick at most `max_count` of `samples`, evenly spaced from the first to the last."""
    count = min(len(samples), max_count)
    return [samples[index * len(samples) // count] for index in range(count)]
