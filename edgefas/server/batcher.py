"""Decodes uploaded pictures on every core, and judges them in batches where that is faster."""

import queue
import threading
from concurrent.futures import Future
from contextlib import suppress

from edgefas._helpers import limits
from edgefas.pipeline.frames import Frame
from edgefas.pipeline.policy import Strictness
from edgefas.results import Prediction
from edgefas.server.model import WatchedModels
from edgefas.settings import at_strictness

_Job = tuple[bytes, Strictness, Future[Prediction]]
_Batch = dict[Future[Prediction], Frame]


class Batcher:
    """Judges uploads in worker threads.

    A batch is whatever is waiting when a worker is free, so no request waits for others to arrive.

    Args:
        models: Their present site-wide detector judges each batch.
        workers: How many threads to start.
    """

    def __init__(self, models: WatchedModels, workers: int) -> None:
        self._models = models
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=self._run, name="edgefas-uploads", daemon=True)
            for _ in range(workers)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, picture: bytes, strictness: Strictness) -> Future[Prediction]:
        """Queue a picture.

        Args:
            picture: The bytes of an image file.
            strictness: The level to judge it at.

        Returns:
            The future prediction. If the picture cannot be read, the future holds an InputError.
        """
        future: Future[Prediction] = Future()
        self._jobs.put((picture, strictness, future))
        return future

    def close(self) -> None:
        """Finish the pictures that are queued, and end the threads."""
        self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _gather(self, batches: dict[Strictness, _Batch], max_frames: int) -> bool:
        """Decode waiting pictures into a batch for each level. Return False once it is closed."""
        frames = pixels = 0
        with suppress(queue.Empty):
            while frames < max_frames and pixels < limits.PIXELS:
                if (job := self._jobs.get(block=not frames)) is None:
                    self._jobs.put(None)  # The next worker needs the signal too.
                    return False
                picture, strictness, future = job
                if future.set_running_or_notify_cancel():
                    try:
                        frame = self._models.detector.read_frame(picture, reduced=True)
                        batches.setdefault(strictness, {})[future] = frame
                        frames, pixels = frames + 1, pixels + frame.size[0] * frame.size[1]
                    except Exception as error:
                        future.set_exception(error)
        return True

    def _run(self) -> None:
        is_open = True
        while is_open:
            batches: dict[Strictness, _Batch] = {}
            is_open = self._gather(batches, self._models.detector.runner.batch)
            while batches:
                self._judge(*batches.popitem())

    def _judge(self, strictness: Strictness, batch: _Batch) -> None:
        try:
            detector = at_strictness(self._models.detector, strictness)
            predictions = detector.predict_batch(list(batch.values()))
        except Exception as error:
            for future, frame in batch.items():
                if len(batch) > 1:  # Each is tried alone, so that only the one at fault fails.
                    self._judge(strictness, {future: frame})
                else:
                    future.set_exception(error)
        else:
            for future, prediction in zip(batch, predictions, strict=True):
                future.set_result(prediction)
