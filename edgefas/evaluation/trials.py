"""Running a detector over labelled samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.boxes import FACE_FLOATS
from edgefas.data.faces import crop_box, labelled_face, readable
from edgefas.data.samples import Sample
from edgefas.detector import Detector
from edgefas.errors import InputError
from edgefas.evidence import Evidence
from edgefas.frames import as_frame
from edgefas.results import Face


@dataclass(frozen=True)
class Trial:
    sample: Sample
    evidence: Evidence | None
    """None where the labelled face was not found."""
    face: Face | None
    scale: float = 1.0
    """What the picture was resized by."""


def rescaled(image: NDArray[np.uint8], scale: float) -> NDArray[np.uint8]:
    if scale == 1:
        return image
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=method))


def labelled_evidence(
    detector: Detector, sample: Sample, image: NDArray[np.uint8]
) -> Evidence | None:
    """The evidence on the face that the sample's label speaks of, or None if it is not found."""
    frame = as_frame(image)
    if sample.is_crop:
        return detector.evidence(frame, [crop_box(sample, frame)])[0]
    found = detector.evidence(frame)
    index = labelled_face(
        sample, np.array([e.face for e in found], np.float32).reshape(-1, FACE_FLOATS)
    )
    return None if index is None else found[index]


def run_trials(
    detector: Detector, samples: Sequence[Sample], face_width: int | None = None
) -> list[Trial]:
    """Frames go through the locator, and crops are given as boxes.

    With `face_width`, each picture is first resized so that its face is that wide.
    """
    trials = []
    for sample, image in readable(samples, "Judging"):
        evidence, scale = labelled_evidence(detector, sample, image), 1.0
        box = sample.box or (evidence.face if evidence else None)
        if face_width and box:
            scale = min(face_width / box[2], 8)
            moved = replace(sample, box=tuple(scale * number for number in box[:4]))
            evidence = labelled_evidence(detector, moved, rescaled(image, scale))
        trials.append(
            Trial(sample, evidence, detector.policy.judge(evidence) if evidence else None, scale)
        )
    if not trials:
        raise InputError("None of the pictures could be read. Check the paths in the data.")
    return trials
