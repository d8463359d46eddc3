"""Finds each sample's face and cuts out its views."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas._helpers.progress import track
from edgefas.data.media import read_sample
from edgefas.data.samples import LIVE, Sample, report_skipped
from edgefas.errors import InputError
from edgefas.pipeline.boxes import BOX, LANDMARKS, faces_from_boxes, overlaps
from edgefas.pipeline.frames import Frame, as_frame
from edgefas.pipeline.views import Quality, Views

Locate = Callable[[Frame], NDArray[np.float32]]
"""A function that finds a frame's faces, as rows of `edgefas.pipeline.boxes`."""


@dataclass(frozen=True)
class LocatedFace:
    """A sample with the place of its face.

    Attributes:
        sample: The sample.
        row: The face's box and landmarks, as a row of `edgefas.pipeline.boxes`.
        views: How many views its picture is large enough for.
    """

    sample: Sample
    row: NDArray[np.float32]
    views: int


def readable(samples: Sequence[Sample], task: str) -> Iterator[tuple[Sample, NDArray[np.uint8]]]:
    """Yield each sample with its pixels. Broken ones are skipped, counted and reported.

    Args:
        samples: The samples to read.
        task: The title of the progress bar.
    """
    skipped = []
    for sample in track(samples, task):
        try:
            if sample.box:
                faces_from_boxes([sample.box])
        except InputError as error:
            skipped.append(f"{sample.path}: {error}")
            continue
        try:
            image = read_sample(sample)
        except InputError as error:
            skipped.append(str(error))
            continue
        yield sample, image
    report_skipped(skipped)


def labelled_face(sample: Sample, found: NDArray[np.float32]) -> int | None:
    """Find the face that a sample's label refers to: the one at its box, or else the largest.

    Args:
        sample: The sample, with or without a box.
        found: The faces in its picture, as rows of `edgefas.pipeline.boxes`.

    Returns:
        The face's index in `found`, or None if no face matches.
    """
    if not len(found):
        return None
    if sample.box is None:
        return int((found[:, 2] * found[:, 3]).argmax())
    overlap = overlaps(np.array([sample.box]), found[:, BOX])[0]
    return int(overlap.argmax()) if overlap.max() >= 0.3 else None


def crop_box(sample: Sample, frame: Frame) -> tuple[float, ...]:
    """Return the face's box in a crop: the box of `sample`, or else the whole `frame`."""
    return sample.box or (0, 0, *frame.size)


def _face_row(sample: Sample, frame: Frame, locate: Locate, align: bool) -> NDArray[np.float32]:
    if sample.is_crop:
        return faces_from_boxes([crop_box(sample, frame)])
    if sample.box and not align:
        return faces_from_boxes([sample.box])
    found = locate(frame)
    index = labelled_face(sample, found)
    if sample.box is None:
        return found[:0] if index is None else found[[index]]
    row = faces_from_boxes([sample.box])
    if index is not None:
        row[0, LANDMARKS] = found[index, LANDMARKS]
    return row


class FaceViews(NamedTuple):
    """A face with the views that a network is given.

    Attributes:
        face: The face and its sample.
        pixels: The views, as (views, size, size, 3) in BGR.
        quality: The picture's measures, in the order of Quality's fields.
    """

    face: LocatedFace
    pixels: NDArray[np.uint8]
    quality: NDArray[np.float32]


def cut_face(sample: Sample, frame: Frame, row: NDArray[np.float32], views: Views) -> FaceViews:
    """Cut out the views of one face.

    Args:
        sample: The sample that the face belongs to.
        frame: Its picture.
        row: The face's box and landmarks, as a row of `edgefas.pipeline.boxes`.
        views: How the views are cut.

    Returns:
        The face with its views and its quality.
    """
    pixels, (measured,) = views.cut(frame, row[None])
    seen = 1 if sample.is_crop else views.seen(Quality(*measured.tolist()))
    return FaceViews(LocatedFace(sample, row, seen), pixels[:, 0], measured)


def faces_in_frames(
    samples: Sequence[Sample], views: Views, locate: Locate, every_face: bool = False
) -> Iterator[tuple[FaceViews, Frame]]:
    """Yield the views of each sample's face, with the frame that they were cut from.

    Args:
        samples: The pictures. Those with no face are skipped, counted and reported.
        views: How the views are cut.
        locate: Finds the faces of samples that have no box, and the landmarks for alignment.
        every_face: Take all faces of a live sample that has no box. An attack's label still means
            the largest face only, since the person who holds the attack is often in view.
    """
    faceless = []
    for sample, image in readable(samples, "Reading faces"):
        frame = as_frame(image)
        if every_face and sample.label == LIVE and not (sample.box or sample.is_crop):
            rows = locate(frame)
        else:
            rows = _face_row(sample, frame, locate, views.align)
        cut = (cut_face(sample, frame, row, views) for row in rows)
        visible = [item for item in cut if Quality(*item.quality).visible >= 0.5]
        yield from ((item, frame) for item in visible)
        if not visible:
            faceless.append(f"{sample.path}: no face was found, or its box is off the picture.")
    report_skipped(faceless)


def cut_faces(samples: Sequence[Sample], views: Views, locate: Locate) -> Iterator[FaceViews]:
    """Yield the views of each sample's face.

    Args:
        samples: The pictures. Those with no face are skipped, counted and reported.
        views: How the views are cut.
        locate: Finds the faces of samples that have no box, and the landmarks for alignment.
    """
    return (item for item, _ in faces_in_frames(samples, views, locate))


def require_both_classes(faces: Sequence[LocatedFace], split: str, views: int) -> None:
    """Check that a split has both live faces and attacks for every view.

    Args:
        faces: The faces of all splits.
        split: The split to check.
        views: The number of views that the model has.

    Raises:
        InputError: One class is missing.
    """
    for view in range(views):
        found = {
            f.sample.label == LIVE for f in faces if f.sample.split == split and f.views > view
        }
        for live in {True, False} - found:
            remedy = (
                " with their surroundings in the picture. For crops, set views.context=null."
                if view
                else ". Each class needs at least two subjects, one to train and one to validate."
            )
            raise InputError(
                f"The {split} split has no {'live faces' if live else 'attacks'}{remedy}"
            )
