"""Reads a review store's labelled pictures as samples."""

from collections.abc import Sequence
from pathlib import Path

from edgefas.data.samples import Sample
from edgefas.errors import InputError
from edgefas.review.store import STORE_FILE, ReviewStore

_ALL = 2**31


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


def of_camera(samples: Sequence[Sample], camera: str) -> list[Sample]:
    """Leave out the review entries that other cameras queued.

    Args:
        samples: Samples from any sources. Those that are not from a review store are all kept.
        camera: The camera's name, as the server knows it.

    Returns:
        The samples that remain, in their order.

    Raises:
        InputError: No labelled entry is from that camera.
    """
    stores = {sample.path.parent for sample in samples if is_reviewed(sample)}
    cameras = {
        store / f"{number}.jpg": entry.camera
        for store in stores
        for entry in ReviewStore(store.parent).entries(labelled=True, count=_ALL)
        for number in entry.pictures
    }
    if camera not in cameras.values():
        others = ", ".join(map(repr, sorted(set(cameras.values()))))
        remedy = f"There are labels from {others}." if others else "Give a review store as data."
        raise InputError(f"No labelled review entry is from the camera {camera!r}. {remedy}")
    return [s for s in samples if not is_reviewed(s) or cameras.get(s.path) == camera]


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
