"""Frames of one track are not independent samples, so data is counted and split by tracks."""

import numpy as np
from numpy.typing import NDArray

from edgefas.boxes import BOX, overlaps
from edgefas.calibration.measurements import Measurements


def number_tracks(measured: Measurements, frames_per_video: int) -> NDArray[np.intp]:
    """A named subject is one track. Otherwise a video's track lasts until the face is gone, and
    a folder's while the face stays where it was. In doubt they merge, which claims less."""
    keys: list[tuple[str, str, str]] = []
    for row, sample in enumerate(measured.samples):
        key = sample.source, sample.label, sample.subject
        last = measured.samples[row - 1]
        if not sample.has_subject:
            key = *key[:2], f"{sample.subject}#{row}"
            if (
                row
                and not last.has_subject
                and (last.path.parent, last.label) == (sample.path.parent, sample.label)
            ):
                if sample.position is not None:
                    goes_on = (
                        last.path == sample.path
                        and sample.position - last.position < 1.5 / frames_per_video
                    )
                else:
                    boxes = measured.faces[row - 1 : row + 1, BOX]
                    goes_on = overlaps(boxes[:1], boxes[1:]).item() >= 0.5
                key = keys[-1] if goes_on else key
        keys.append(key)
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys], np.intp)


def set_aside(
    labels: NDArray[np.str_], tracks: NDArray[np.intp], share: float
) -> NDArray[np.bool_]:
    """A share of each label's tracks; of its last frames, where it has too few tracks."""
    aside = np.zeros(len(tracks), bool)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        own = np.random.default_rng(0).permutation(np.unique(tracks[rows]))
        if wanted := int(share * len(own)):
            aside[rows] = np.isin(tracks[rows], own[:wanted])
        else:
            aside[rows[len(rows) - int(share * len(rows)) :]] = True
    return aside
