"""From what a user names on the command line to samples."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from edgefas.data.folders import read_folders
from edgefas.data.layouts import LAYOUTS, read_layout
from edgefas.data.manifest import read_manifest
from edgefas.data.media import VIDEO_SUFFIXES
from edgefas.data.samples import Sample, check_subjects
from edgefas.errors import InputError
from edgefas.images import IMAGE_SUFFIXES, find_files


def _read(source: str) -> list[Sample]:
    path, suffixes = Path(source), IMAGE_SUFFIXES | VIDEO_SUFFIXES
    layout, equals, folder = source.partition("=")
    if equals and not path.exists():
        if layout.lower() not in LAYOUTS:
            raise InputError(f"No layout is called {layout!r}. There are: {', '.join(LAYOUTS)}.")
        path = Path(folder).expanduser()
        return read_layout(layout.lower(), path, list(find_files(path, suffixes)))
    return (
        read_folders(path, list(find_files(path, suffixes)))
        if path.is_dir()
        else read_manifest(path)
    )


def load_samples(sources: Sequence[str], frames_per_video: int = 8) -> list[Sample]:
    """Each source is a CSV manifest, a folder of classes, or `layout=folder`."""
    samples: list[Sample] = []
    for source in sources:
        for sample in _read(source):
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
