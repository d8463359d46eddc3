"""Folders named by class: [split/]class/[subject/]file."""

from pathlib import Path

from edgefas.data.samples import Sample, label_named, report_skipped, split_named
from edgefas.errors import InputError


def read_folders(root: Path, files: list[Path]) -> list[Sample]:
    """A file with no subject folder is a subject of its own."""
    samples, strays, source = [], [], root.resolve().name.casefold()
    for path in files:
        folders = path.relative_to(root).parts[:-1]
        split = split_named(folders[0]) if folders else None
        folders = folders[1:] if split else folders
        if not folders:
            strays.append(f"{path}: not in a class's folder.")
            continue
        subject = folders[1].casefold() if len(folders) > 1 else str(path)
        try:
            samples.append(Sample(path, label_named(folders[0]), subject, source, split))
        except InputError as error:
            raise InputError(f"{path.parent}: {error}") from error
    if not samples:
        raise InputError(
            f"{root} has no images or videos in folders named by class, such as live/ and print/."
        )
    report_skipped(strays)
    return samples
