"""Decodes uploaded pictures on every core, and judges them in batches where that is faster."""

import queue
import threading
from concurrent.futures import Future
from contextlib import suppress

from edgefas._helpers import limits
from edgefas.pipeline.frames import Frame, as_frame
from edgefas.results import Prediction
from edgefas.server.model import WatchedModel

_Job = tuple[bytes, Future[Prediction]]


class Batcher:
    """Judges uploads in worker threads.

    A batch is whatever is waiting when a worker is free, so no request waits for others to arrive.

    Args:
        model: Its present detector judges each batch.
        workers: How many threads to start.
    """

    def __init__(self, model: WatchedModel, workers: int) -> None:
        self._model = model
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=self._run, name="edgefas-uploads", daemon=True)
            for _ in range(workers)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, picture: bytes) -> Future[Prediction]:
        """Queue a picture.

        Args:
            picture: The bytes of an image file.

        Returns:
            The future prediction. If the picture cannot be read, the future holds an InputError.
        """
        future: Future[Prediction] = Future()
        self._jobs.put((picture, future))
        return future

    def close(self) -> None:
        """Finish the pictures that are queued, and end the threads."""
        self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _gather(self, batch: dict[Future[Prediction], Frame], max_frames: int) -> bool:
        """Decode waiting pictures into the batch. Return False once the batcher is closed."""
        pixels = 0
        with suppress(queue.Empty):
            while len(batch) < max_frames and pixels < limits.PIXELS:
                if (job := self._jobs.get(block=not batch)) is None:
                    self._jobs.put(None)  # The next worker needs the signal too.
                    return False
                picture, future = job
                if future.set_running_or_notify_cancel():
                    try:
                        batch[future] = frame = as_frame(picture)
                        pixels += frame.size[0] * frame.size[1]
                    except Exception as error:
                        future.set_exception(error)
        return True

    def _run(self) -> None:
        is_open = True
        while is_open:
            batch: dict[Future[Prediction], Frame] = {}
            is_open = self._gather(batch, self._model.detector.runner.batch)
            self._judge(batch)

    def _judge(self, batch: dict[Future[Prediction], Frame]) -> None:
        try:
            predictions = self._model.detector.predict_batch(list(batch.values()))
        except Exception as error:
            for future, frame in batch.items():
                if len(batch) > 1:  # Each is tried alone, so that only the one at fault fails.
                    self._judge({future: frame})
                else:
                    future.set_exception(error)
        else:
            for future, prediction in zip(batch, predictions, strict=True):
                future.set_result(prediction)
