"""Finding each sample's face."""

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


@dataclass(frozen=True)
class LocatedFace:
    sample: Sample
    row: NDArray[np.float32]
    """As in edgefas.pipeline.boxes."""
    views: int
    """How many views its picture is large enough for."""


def readable(samples: Sequence[Sample], task: str) -> Iterator[tuple[Sample, NDArray[np.uint8]]]:
    """Each sample with its pixels. Broken ones are skipped, counted and reported."""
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
    """Which of the found faces the label speaks of: the one at its box, or else the largest."""
    if not len(found):
        return None
    if sample.box is None:
        return int((found[:, 2] * found[:, 3]).argmax())
    overlap = overlaps(np.array([sample.box]), found[:, BOX])[0]
    return int(overlap.argmax()) if overlap.max() >= 0.3 else None


def crop_box(sample: Sample, frame: Frame) -> tuple[float, ...]:
    return sample.box or (0, 0, *frame.size)


def _face_row(
    sample: Sample, frame: Frame, locate: Locate, align: bool
) -> NDArray[np.float32] | None:
    if sample.is_crop:
        return faces_from_boxes([crop_box(sample, frame)])
    if sample.box and not align:
        return faces_from_boxes([sample.box])
    found = locate(frame)
    index = labelled_face(sample, found)
    if sample.box is None:
        return None if index is None else found[[index]]
    row = faces_from_boxes([sample.box])
    if index is not None:
        row[0, LANDMARKS] = found[index, LANDMARKS]
    return row


class FaceViews(NamedTuple):
    face: LocatedFace
    pixels: NDArray[np.uint8]
    """(V, size, size, 3)."""
    quality: NDArray[np.float32]


def cut_faces(samples: Sequence[Sample], views: Views, locate: Locate) -> Iterator[FaceViews]:
    """Each sample's face. Those with none are skipped, counted and reported."""
    faceless = []
    for sample, image in readable(samples, "Reading faces"):
        frame = as_frame(image)
        row = _face_row(sample, frame, locate, views.align)
        if row is not None:
            pixels, (measured,) = views.cut(frame, row)
            quality = Quality(*measured.tolist())
            if quality.visible >= 0.5:
                seen = 1 if sample.is_crop else views.seen(quality)
                yield FaceViews(LocatedFace(sample, row[0], seen), pixels[:, 0], measured)
                continue
        faceless.append(f"{sample.path}: no face was found, or its box is off the picture.")
    report_skipped(faceless)


def require_both_classes(faces: Sequence[LocatedFace], split: str, views: int) -> None:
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
