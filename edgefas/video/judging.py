"""Scores the frames of cameras that have their own detectors and zones."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from edgefas.detector import Detector
from edgefas.pipeline.boxes import BOX
from edgefas.pipeline.frames import Frame
from edgefas.pipeline.policy import Policy
from edgefas.pipeline.scores import FaceScores

_BoxFilter = Callable[[Sequence[float]], bool]


@dataclass(frozen=True, kw_only=True)
class _SparingPolicy(Policy):
    is_wanted: _BoxFilter

    def needs_second_stage(self, scores: FaceScores) -> bool:
        return self.is_wanted(scores.face[BOX]) and super().needs_second_stage(scores)


def sparing(detector: Detector, is_wanted: _BoxFilter) -> Detector:
    """Return a detector that runs the second stage only for some faces, on the same networks.

    A poster is in every frame and is often unclear, so it would otherwise cost the most.

    Args:
        detector: The detector to follow in all else. It is not changed.
        is_wanted: Takes a face's box. An unclear face that it turns down stays uncertain.
    """
    other = copy.copy(detector)
    fields: dict[str, Any] = vars(detector.policy) | {"is_wanted": is_wanted}
    other.policy = _SparingPolicy(**fields)
    return other


def score_in_batches(jobs: Sequence[tuple[Detector, Frame]]) -> list[list[FaceScores]]:
    """Find and score the faces of many frames, with one batch for each loaded model.

    Args:
        jobs: Each frame, after the detector that judges it.

    Returns:
        What `Detector.scores` would give for each, in order.
    """
    found: list[list[FaceScores]] = [[] for _ in jobs]
    for runner in {detector.runner for detector, _ in jobs}:
        batch = {index: job for index, job in enumerate(jobs) if job[0].runner is runner}
        # The first stage is the same for all of them. Which faces need the second is not.
        first_stage = sparing(next(iter(batch.values()))[0], lambda box: False)
        all_scores = first_stage.scores_batch([frame for _, frame in batch.values()])
        for (index, (detector, frame)), scores in zip(batch.items(), all_scores, strict=True):
            is_unclear = detector.policy.needs_second_stage
            confirmed = iter(detector.confirm(frame, list(filter(is_unclear, scores))))
            found[index] = [next(confirmed) if is_unclear(item) else item for item in scores]
    return found
