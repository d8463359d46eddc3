"""Judges the frames of many cameras in batches, and spreads the batches over the CPU's cores."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from edgefas._helpers.processor import available_cores
from edgefas.backends.base import Backend, Search
from edgefas.detector import Detector
from edgefas.pipeline.scores import FaceScores

_MAX_FRAMES_PER_THREAD, _ROUND_SECONDS = 4, 0.06
"""A round's first frame waits for the last one's verdict, so a slow machine takes fewer frames."""
_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def score_in_batches(
    jobs: Sequence[tuple[Detector, Search | None]],
) -> list[list[FaceScores] | None]:
    """Find and score the faces of many frames, with one batch for each model and strictness.

    Args:
        jobs: Each search, after the detector that does it. A frame that needs none has None.

    Returns:
        What `Detector.search` gives for each, or None, in order.
    """
    batches: dict[object, dict[int, Search]] = defaultdict(dict)
    for index, (detector, search) in enumerate(jobs):
        if search is not None:
            batches[detector.runner, detector.policy.strictness][index] = search
    found: dict[int, list[FaceScores]] = {}
    for batch in batches.values():
        detector = jobs[min(batch)][0]
        found.update(zip(batch, detector.search(list(batch.values())), strict=True))
    return [found.get(index) for index in range(len(jobs))]


class JudgingThreads:
    """Runs one round of work, which has at most one frame of each camera, on all the cores.

    One network is too small to keep many cores busy, so each thread takes cameras of its own. A
    back end that takes large batches gets the whole round from the caller's thread instead.

    Args:
        runner: The back end.
    """

    def __init__(self, runner: Backend) -> None:
        self._count = 1 if runner.batch > 1 else available_cores()
        self._batch, self._frames_per_thread = runner.batch, 1
        self._pool = ThreadPoolExecutor(self._count, "edgefas-judge")

    @property
    def round_size(self) -> int:
        """The most frames that the next round should have."""
        return max(self._batch, self._frames_per_thread * self._count)

    def run(
        self, judge: Callable[[Sequence[_Job]], list[_Result]], jobs: Sequence[_Job]
    ) -> list[_Result]:
        """Split the jobs into a batch for each thread, and wait for all of them.

        Args:
            judge: Does one batch. It is called from several threads at once.
            jobs: The round's work.

        Returns:
            The results of all batches, in the order of the jobs.
        """
        if not jobs:
            return []
        count, started = min(self._count, len(jobs)), time.monotonic()
        own, *others = (
            jobs[len(jobs) * part // count : len(jobs) * (part + 1) // count]
            for part in range(count)
        )
        futures = [self._pool.submit(judge, batch) for batch in others]
        results = judge(own) + [result for future in futures for result in future.result()]
        # One quick round says little, since a frame that is not judged costs almost nothing.
        is_slow = time.monotonic() - started > _ROUND_SECONDS
        grown = min(self._frames_per_thread + 1, _MAX_FRAMES_PER_THREAD)
        self._frames_per_thread = 1 if is_slow else grown
        return results

    def close(self) -> None:
        """End the threads, once they have finished their batches."""
        self._pool.shutdown()
