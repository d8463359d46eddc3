"""Runs a Detector over labelled samples."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.data.faces import crop_box, labelled_face, readable
from edgefas.data.samples import LIVE, Sample
from edgefas.detector import Detector
from edgefas.errors import InputError
from edgefas.fitting.features import judge_as_detector
from edgefas.pipeline.boxes import FACE_FLOATS
from edgefas.pipeline.frames import Frame, as_frame
from edgefas.pipeline.policy import Policy, Strictness
from edgefas.pipeline.scores import FaceScores
from edgefas.results import Face

LEVELS: tuple[Strictness, ...] = get_args(Strictness)
FaceByLevel = Mapping[Strictness, Face]
"""One face's result at each level of strictness."""


@dataclass(frozen=True)
class JudgedSample:
    """A labelled sample with a Detector's result for it.

    Attributes:
        sample: The sample.
        scores: The labelled face's scores, or None if that face was not found.
        face: Its verdict, or None if it was not found.
        scale: The factor by which the picture was resized.
        faces: Every face that the label covers, at each level of strictness. It is filled in only
            on request.
        is_footage: Whether the label covers a whole recording, whose frames may show nobody.
    """

    sample: Sample
    scores: FaceScores | None
    face: Face | None
    scale: float = 1.0
    faces: tuple[FaceByLevel, ...] = ()
    is_footage: bool = False


def rescaled(image: NDArray[np.uint8], scale: float) -> NDArray[np.uint8]:
    """Return `image` resized by the factor `scale`."""
    if scale == 1:
        return image
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=method))


def _all_scores(
    detector: Detector, sample: Sample, frame: Frame
) -> tuple[FaceScores | None, list[FaceScores]]:
    """Return the scores of the labelled face, and those of the other faces in the frame."""
    if sample.is_crop:
        return detector.scores(frame, [crop_box(sample, frame)])[0], []
    found = detector.scores(frame)
    index = labelled_face(
        sample, np.array([item.face for item in found], np.float32).reshape(-1, FACE_FLOATS)
    )
    return None if index is None else found.pop(index), found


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
    return _all_scores(detector, sample, as_frame(image))[0]


def _at_each_level(
    detector: Detector, policies: Mapping[Strictness, Policy], frame: Frame, scores: FaceScores
) -> FaceByLevel:
    # The strict level asks the second stage most often, so its scores serve all three.
    if policies["strict"].needs_second_stage(scores):
        (scores,) = detector.confirm(frame, [scores])
    return {level: judge_as_detector(policy, [scores])[0] for level, policy in policies.items()}


def judge_samples(
    detector: Detector,
    samples: Sequence[Sample],
    face_width: int | None = None,
    *,
    all_levels: bool = False,
    footage: Collection[Path] = (),
) -> list[JudgedSample]:
    """Judge the labelled face of each sample.

    Whole frames go through the locator, and crops are given as boxes.

    Args:
        detector: The model.
        samples: The pictures. Those that cannot be read are skipped and reported.
        face_width: If given, each picture is first resized so that its face is this many pixels
            wide, but enlarged 8 times at most.
        all_levels: Also fill in `JudgedSample.faces`, which a summary needs. It is slower, since
            the strict level asks the second stage about every live face.
        footage: Pictures that count as footage. The frames of a video with no box always do.

    Returns:
        A result for each picture that could be read, in order.

    Raises:
        InputError: No picture can be read.
    """
    min_face_size = detector.policy.min_face_size
    policies = {level: detector.bundle.policy(min_face_size, level) for level in LEVELS}
    judged_samples = []
    for sample, image in readable(samples, "Judging"):
        frame, scale = as_frame(image), 1.0
        scores, others = _all_scores(detector, sample, frame)
        box = sample.box or (scores.face if scores else None)
        if face_width and box:
            scale = min(face_width / box[2], 8)
            moved = replace(sample, box=tuple(scale * number for number in box[:4]))
            frame = as_frame(rescaled(image, scale))
            scores, others = _all_scores(detector, moved, frame)
        is_footage = not sample.box and (sample.position is not None or sample.path in footage)
        # Whoever holds an attack up may be in view too, so only its largest face counts.
        counted = [scores, *(others if is_footage and sample.label == LIVE else ())]
        faces = tuple(
            _at_each_level(detector, policies, frame, item)
            for item in counted
            if item and all_levels
        )
        face = detector.policy.judge(scores) if scores else None
        judged_samples.append(JudgedSample(sample, scores, face, scale, faces, is_footage))
    if not judged_samples:
        raise InputError("None of the pictures could be read. Check the paths in the data.")
    return judged_samples
