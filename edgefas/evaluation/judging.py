"""Runs a Detector over labelled samples."""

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
    """A labelled sample with a Detector's result for it.

    Attributes:
        sample: The sample.
        scores: The labelled face's scores, or None if that face was not found.
        face: Its verdict, or None if it was not found.
        scale: The factor by which the picture was resized.
    """

    sample: Sample
    scores: FaceScores | None
    face: Face | None
    scale: float = 1.0


def rescaled(image: NDArray[np.uint8], scale: float) -> NDArray[np.uint8]:
    """Return `image` resized by the factor `scale`."""
    if scale == 1:
        return image
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=method))


def labelled_scores(
    detector: Detector, sample: Sample, image: NDArray[np.uint8]
) -> FaceScores | None:
    """Score the face that a sample's label refers to.

    Args:
        detector: The model.
        sample: Gives the face's box, and whether the picture is a crop.
        image: The sample's pixels, uint8 BGR.

    Returns:
        The face's scores, or None if the locator does not find it.
    """
    frame = as_frame(image)
    if sample.is_crop:
        return detector.scores(frame, [crop_box(sample, frame)])[0]
    found = detector.scores(frame)
    index = labelled_face(
        sample, np.array([item.face for item in found], np.float32).reshape(-1, FACE_FLOATS)
    )
    return None if index is None else found[index]


def judge_samples(
    detector: Detector, samples: Sequence[Sample], face_width: int | None = None
) -> list[JudgedSample]:
    """Judge the labelled face of each sample.

    Whole frames go through the locator, and crops are given as boxes.

    Args:
        detector: The model.
        samples: The pictures. Those that cannot be read are skipped and reported.
        face_width: If given, each picture is first resized so that its face is this many pixels
            wide, but enlarged 8 times at most.

    Raises:
        InputError: No picture can be read.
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
