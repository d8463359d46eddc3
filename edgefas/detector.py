"""The front door."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence, Sized

import numpy as np
from numpy.typing import ArrayLike

from edgefas._helpers import limits
from edgefas._helpers.files import StrPath
from edgefas.backends import open_backend
from edgefas.backends.base import Backend, Setup
from edgefas.bundle import Bundle
from edgefas.errors import Error, InputError, LimitError
from edgefas.gpu.runtime import stream_handle
from edgefas.graphs.networks import Precision
from edgefas.pipeline.boxes import faces_from_boxes
from edgefas.pipeline.frames import Color, Frame, as_frame
from edgefas.pipeline.locator import MIN_LOCATOR_FACE, Locator
from edgefas.pipeline.policy import MIN_FACE_SIZE
from edgefas.pipeline.scores import FaceScores, ViewScores, combine_views
from edgefas.results import Prediction


def _within_limit(frames: Iterable[object]) -> Iterator[object]:
    """A camera's endless generator would otherwise fill the memory with results."""
    known = len(frames) if isinstance(frames, Sized) else 0
    for count, frame in enumerate(frames, 1):
        if max(count, known) > limits.BATCH:
            raise LimitError(f"The batch is past the limit of {limits.BATCH:,} frames. Split it.")
        yield frame


class Detector:
    """Says of each face in a frame: live, spoof or uncertain. Threads may share one.

    model: a bundle's path; None for the starter, which is for evaluation and research only.
    backend: "auto", "tensorrt" or "cpu".
    locator: None for the built-in one, "yunet", or an ONNX file.
    min_face_size: smaller faces are `too_small`, or not found. A face's size is sqrt(w * h).
    tta: average each view with its mirror image, at twice the backbone's cost.
    precision: by default INT8 on the CPU, and on a GPU the fastest that passes its check.
    threads: for the CPU back end; by default one a core, up to four.
    """

    def __init__(
        self,
        model: StrPath | Bundle | None = None,
        backend: str = "auto",
        *,
        locator: StrPath | None = None,
        min_face_size: float = MIN_FACE_SIZE,
        tta: bool = False,
        precision: Precision | None = None,
        threads: int | None = None,
    ) -> None:
        is_number = isinstance(min_face_size, int | float | np.number)
        if not (is_number and MIN_LOCATOR_FACE <= min_face_size < 1e5):
            raise InputError(
                f"min_face_size is {MIN_LOCATOR_FACE} pixels or more, not {min_face_size!r}."
            )
        if threads is not None and not (isinstance(threads, int) and 1 <= threads <= 1024):
            raise InputError(f"threads is a whole number from 1 to 1024, not {threads!r}.")
        for name, path in (("model", model), ("locator", locator)):
            if not isinstance(path, str | os.PathLike | Bundle | None):
                raise InputError(f"{name} is a file's path, not {type(path).__name__}.")
        self.bundle = model if isinstance(model, Bundle) else Bundle.load(model)
        self.policy = self.bundle.policy(min_face_size)
        setup = Setup(self.bundle, Locator.load(locator), min_face_size, tta, precision, threads)
        self._runner: Backend | None = open_backend(backend, setup)
        self.backend: str = self._runner.name
        """The one that runs: "cpu" or "tensorrt"."""
        self.precision = self._runner.variants[0].partition("-")[0]
        """The one that the first stage runs in: "int8", "fp16" or "fp32"."""

    @property
    def runner(self) -> Backend:
        if (runner := self._runner) is None:
            raise Error("This Detector is closed. Make another.")
        return runner

    def close(self) -> None:
        """Free its memory now. That is optional, and harmless twice."""
        self._runner = None

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        name = self.bundle.description.name
        return f"Detector(model={name!r}, backend={self.backend!r}, precision={self.precision!r})"

    def predict(
        self,
        frame: object,
        boxes: ArrayLike | None = None,
        *,
        color: Color = "bgr",
        stream: object = None,
    ) -> Prediction:
        """Judge a host or device array, a PIL image, or an image file's path or bytes.

        boxes: (x, y, w, h) for each face to judge, in place of the locator's.
        color: an array's layout.
        stream: the CUDA stream that is writing a device array, if the array does not say.
        """
        return self._judge(self.scores(frame, boxes, color=color, stream=stream))

    def predict_batch(
        self, frames: Iterable[object], *, color: Color = "bgr", stream: object = None
    ) -> list[Prediction]:
        """One Prediction for each frame. Sizes may differ."""
        return [self._judge(e) for e in self.scores_batch(frames, color=color, stream=stream)]

    def scores_batch(
        self, frames: Iterable[object], *, color: Color = "bgr", stream: object = None
    ) -> Iterator[list[FaceScores]]:
        shape: tuple[int, ...] = getattr(frames, "shape", ())
        is_picture = len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) <= 4)
        if is_picture or isinstance(frames, str | bytes) or not isinstance(frames, Iterable):
            raise InputError("predict_batch takes a list of frames. For one frame, use predict.")
        # A generator may refill one buffer, so its frames are judged as they are drawn.
        at_once = self.runner.batch if isinstance(frames, Sized) else 1
        ready = (self._frame(frame, color, stream) for frame in _within_limit(frames))
        while batch := list(itertools.islice(ready, at_once)):
            for frame, view_scores in zip(batch, self.runner.read(batch), strict=True):
                yield self._settle(frame, self._largest_first(view_scores))

    def scores(
        self,
        frame: object,
        boxes: ArrayLike | None = None,
        *,
        color: Color = "bgr",
        stream: object = None,
    ) -> list[FaceScores]:
        """What `predict` bases its verdicts on, for evaluation and calibration."""
        ready = self._frame(frame, color, stream)
        if boxes is None:
            (view_scores,) = self.runner.read([ready])
            return self._settle(ready, self._largest_first(view_scores))
        view_scores = self.runner.read_faces(ready, faces_from_boxes(boxes))
        return self._settle(ready, self._combine_views(view_scores))

    def confirm(
        self,
        frame: object,
        scores: Sequence[FaceScores],
        *,
        color: Color = "bgr",
        stream: object = None,
    ) -> list[FaceScores]:
        """Ask the second stage about faces even though the first found them clear.

        Args:
            frame: The frame that the evidence comes from.
            evidence: What `evidence` returned for it, or some of that.
            color: As for `predict`.
            stream: As for `predict`.

        Returns:
            The same evidence with the second stage's added, or unchanged for a one-stage model.
        """
        asked = [not self.policy.is_confirmed(item) for item in scores]
        return self._ask_second_stage(self._frame(frame, color, stream), scores, asked)

    def check(self) -> None:
        """Run every network once, so that a broken model fails now and not on a face."""
        blank = np.zeros((64, 64, 3), np.uint8)
        self.predict(blank)
        self.confirm(blank, self.scores(blank, [(0, 0, 64, 64)]))

    def _frame(self, source: object, color: Color, stream: object) -> Frame:
        return as_frame(source, color, self.runner.stream, stream_handle(stream))

    def _combine_views(self, view_scores: ViewScores, stage: int = 0) -> list[FaceScores]:
        described = self.bundle.stages[stage].description
        return combine_views(
            view_scores, described.views, described.corrections[self.runner.variants[stage]]
        )

    def _settle(self, frame: Frame, scores: list[FaceScores]) -> list[FaceScores]:
        """Ask the second stage about the faces that the first leaves in doubt."""
        asked = [self.policy.needs_second_stage(item) for item in scores]
        return self._ask_second_stage(frame, scores, asked)

    def _ask_second_stage(
        self, frame: Frame, scores: Sequence[FaceScores], asked: Sequence[bool]
    ) -> list[FaceScores]:
        if not any(asked):
            return list(scores)
        faces = np.array([item.face for item in itertools.compress(scores, asked)], np.float32)
        answers = iter(self._combine_views(self.runner.read_faces(frame, faces, 1), 1))
        return [
            item._replace(second=next(answers)) if is_asked else item
            for item, is_asked in zip(scores, asked, strict=True)
        ]

    def _largest_first(self, view_scores: ViewScores) -> list[FaceScores]:
        scores = self._combine_views(view_scores)
        return sorted(scores, key=lambda item: -item.face[2] * item.face[3])

    def _judge(self, scores: list[FaceScores]) -> Prediction:
        return Prediction(tuple(map(self.policy.judge, scores)))
