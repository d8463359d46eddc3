"""Running a detector over labelled samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.data.faces import crop_box, labelled_face, readable
from edgefas.data.samples import Sample
from edgefas.detector import Detector
from edgefas.errors import InputError
from edgefas.pipeline.boxes import FACE_FLOATS
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.scores import FaceScores
from edgefas.results import Face


@dataclass(frozen=True)
class JudgedSample:
    sample: Sample
    scores: FaceScores | None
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


def labelled_scores(
    detector: Detector, sample: Sample, image: NDArray[np.uint8]
) -> FaceScores | None:
    """The evidence on the face that the sample's label speaks of, or None if it is not found."""
    frame = as_frame(image)
    if sample.is_crop:
        return detector.scores(frame, [crop_box(sample, frame)])[0]
    found = detector.scores(frame)
    index = labelled_face(
        sample, np.array([e.face for e in found], np.float32).reshape(-1, FACE_FLOATS)
    )
    return None if index is None else found[index]


def judge_samples(
    detector: Detector, samples: Sequence[Sample], face_width: int | None = None
) -> list[JudgedSample]:
    """Frames go through the locator, and crops are given as boxes.

    With `face_width`, each picture is first resized so that its face is that wide.
    """
    judged_samples = []
    for sample, image in readable(samples, "Judging"):
        scores, scale = labelled_scores(detector, sample, image), 1.0
        box = sample.box or (scores.face if scores else None)
        if face_width and box:
            scale = min(face_width / box[2], 8)
            moved = replace(sample, box=tuple(scale * number for number in box[:4]))
            scores = labelled_scores(detector, moved, rescaled(image, scale))
        judged_samples.append(
            JudgedSample(sample, scores, detector.policy.judge(scores) if scores else None, scale)
        )
    if not judged_samples:
        raise InputError("None of the pictures could be read. Check the paths in the data.")
    return judged_samples
