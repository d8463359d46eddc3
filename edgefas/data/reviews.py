"""Reads a review store's labelled pictures as samples."""

from pathlib import Path

from edgefas.data.samples import Sample
from edgefas.errors import InputError
from edgefas.review.store import STORE_FILE, ReviewStore


def read_reviews(folder: Path) -> list[Sample]:
    """List a store's labelled pictures, each under a path as if the store were a folder.

    Args:
        folder: The folder that holds the store.

    Raises:
        InputError: The store cannot be read, or no entry has a label.
    """
    path, pictures = folder / STORE_FILE, ReviewStore(folder).labelled_pictures()
    if not pictures:
        raise InputError(f"No entry in {path} has a label yet. Review some with edgefas serve.")
    return [
        Sample(path / f"{number}.jpg", label, f"{path} #{entry}", "reviews", box=box)
        for number, entry, label, box in pictures
    ]


def is_reviewed(sample: Sample) -> bool:
    """Return whether the sample's picture lies in a review store."""
    return sample.path.parent.name == STORE_FILE


def reviewed_jpeg(sample: Sample) -> bytes:
    """Return the JPEG of a sample from `read_reviews`.

    Raises:
        InputError: Its entry has been deleted since it was listed.
    """
    if picture := ReviewStore(sample.path.parents[1]).picture(int(sample.path.stem)):
        return picture.jpeg
    raise InputError(f"Cannot read {sample.path}: it has been deleted.")
