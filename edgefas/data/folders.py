"""Reads samples from folders that are named by class: [split/]class/[subject/]file."""

from functools import lru_cache
from pathlib import Path

from edgefas._helpers.labels import LIVE, Wording, label_named
from edgefas.data.footage import refuse_as_live
from edgefas.data.samples import Sample, report_skipped, split_named
from edgefas.errors import InputError

_label_named = lru_cache(maxsize=1024)(label_named)


def _split_and_folders(root: Path, path: Path) -> tuple[str | None, tuple[str, ...]]:
    folders = path.relative_to(root).parts[:-1]
    split = split_named(folders[0]) if folders else None
    return split, folders[1:] if split else folders


def _own_class(root: Path, below: set[str]) -> tuple[str, ...]:
    """Give the root's name if the root is one class, as live/ with a folder for each person is."""
    name = root.resolve().name
    own, others = Wording.of(name), [Wording.of(folder) for folder in below]
    if own.is_live and not any(other.is_live for other in others):
        return (name,)
    is_attack = own.attack and not (own.says_live or own.other_words)
    return (name,) if is_attack and all(other.is_silent for other in others) else ()


def _names_an_attack(root: Path, path: Path) -> bool:
    """Tell whether a path names an attack. "Mask" does not, since people wear medical ones."""
    names = map(Wording.of, path.relative_to(root).with_suffix("").parts)
    return any(name.attack not in (None, "mask") and not name.is_topic for name in names)


def read_folders(root: Path, files: list[Path]) -> list[Sample]:
    """Label files by the folders that they lie in.

    Args:
        root: The folder that holds the splits' or the classes' folders.
        files: The images and videos below it.

    Returns:
        A sample for each file in a class's folder. One with no subject's folder is its own subject.

    Raises:
        InputError: There is no class, a class's name is unclear, or a live file is named as an
            attack.
    """
    samples, strays, source = [], [], root.resolve().name.casefold()
    places = [(path, *_split_and_folders(root, path)) for path in files]
    own_class = _own_class(root, {folders[0] for *_, folders in places if folders})
    for path, split, folders in places:
        if not (folders := own_class + folders):
            strays.append(f"{path}: not in a class's folder.")
            continue
        subject = folders[1].casefold() if len(folders) > 1 else str(path)
        try:
            samples.append(Sample(path, _label_named(folders[0]), subject, source, split))
        except InputError as error:
            raise InputError(f"{path.parent}: {error}") from error
    if not samples:
        raise InputError(
            f"{root} has no images or videos in folders named by class, such as live/ and print/."
        )
    refuse_as_live(s.path for s in samples if s.label == LIVE and _names_an_attack(root, s.path))
    report_skipped(strays)
    return samples
