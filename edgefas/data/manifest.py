"""Reads a manifest, which is a CSV file with a row for each picture or video."""

from pathlib import Path

from edgefas.data.samples import Sample, label_named, split_named
from edgefas.data.tables import numbers, read_table, relative_path
from edgefas.errors import InputError


def _sample(manifest: Path, row: dict[str, str]) -> Sample:
    if not row["path"]:
        raise InputError("The path is empty. Fill it in, or remove the row.")
    split = split_named(row.get("split", ""))
    if row.get("split") and not split:
        raise InputError(f"The split is {row['split']!r}. Write train, val or test.")
    framing = row.get("framing", "").lower()
    if framing not in ("", "frame", "crop"):
        raise InputError(f"The framing is {row['framing']!r}. Write frame or crop.")
    path = relative_path(manifest, row["path"])
    return Sample(
        path,
        label_named(row["label"]),
        subject=row.get("subject", "").casefold() or str(path),
        source=row.get("source", "").casefold() or manifest.stem.casefold(),
        split=split,
        box=numbers(row, "xywh") if any(row.get(column) for column in "xywh") else None,
        is_crop=framing == "crop",
        material=row.get("material", "").casefold(),
    )


def read_manifest(path: Path) -> list[Sample]:
    """Return a sample for each row of the manifest at `path`.

    Raises:
        InputError: The file cannot be read, has no rows, or has a wrong cell. The message gives the
            cell's line.
    """
    samples = []
    for place, row in read_table(path, ("path", "label")):
        try:
            samples.append(_sample(path, row))
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
    if not samples:
        raise InputError(f"{path} has no rows below its header. Add some.")
    if len({sample.split is None for sample in samples}) > 1:
        raise InputError(f"Some rows of {path} have a split and others none. Fill them all in.")
    return samples
