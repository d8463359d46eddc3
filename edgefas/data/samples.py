"""One labelled picture, and the rules that every data set obeys."""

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
"""How many a video gives, by default."""
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "devel", "development"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_VALIDATION_SHARE = 0.15


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    """`live`, a kind of attack, or `spoof` for an attack of unknown kind."""
    subject: str
    source: str = "data"
    split: str | None = None
    box: tuple[float, ...] | None = None
    """x, y, w, h. Without one, the largest face is taken."""
    is_crop: bool = False
    """The picture is the face box itself."""
    position: float | None = None
    """For a video, how far into it the frame lies, from 0 to 1."""
    material: str = ""
    """What an attack is made of. Training draws each material as it would a source of its own."""
    turns: int = 0
    """Quarter turns anticlockwise that make it upright."""

    @property
    def has_subject(self) -> bool:
        """A sample whose subject nobody named stands for itself, under its path."""
        return self.subject != str(self.path)


def split_named(word: str) -> str | None:
    return _SPLITS.get(word.strip().lower())


def check_subjects(samples: Sequence[Sample]) -> None:
    """Frames of one subject are near-duplicates, so on both sides of a split they are a leak."""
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
    """Unsplit samples train. If none is for validation, some training subjects are held out."""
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
    if reasons:
        more = ["..."] if len(reasons) > 5 else []
        log.warning("\n  ".join([f"Skipped {len(reasons):,}:", *reasons[:5], *more]))


def spread_over(samples: Sequence[Sample], most: int) -> list[Sample]:
    """At most so many, evenly from first to last."""
    count = min(len(samples), most)
    return [samples[index * len(samples) // count] for index in range(count)]
