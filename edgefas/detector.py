"""Defines Detector, which finds the faces in a frame and gives each a verdict."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from edgefas._helpers import limits
from edgefas._helpers.files import StrPath
from edgefas.backends import open_backend
from edgefas.backends.base import Backend, Search, Setup
from edgefas.bundle import Bundle
from edgefas.errors import Error, InputError, LimitError
from edgefas.given_boxes import checked_boxes
from edgefas.gpu.runtime import stream_handle
from edgefas.graphs.networks import Precision
from edgefas.pipeline.boxes import BOX, BoxFormat, check_box_format, faces_from_boxes
from edgefas.pipeline.frames import Color, Frame, as_frame, is_one_picture
from edgefas.pipeline.locator import Locator, check_min_face_size
from edgefas.pipeline.policy import MIN_FACE_SIZE, Strictness, capture_fault
from edgefas.pipeline.scores import FaceScores, ViewScores, combine_views
from edgefas.pipeline.views import Quality
from edgefas.results import Prediction


def _within_limit(frames: Iterable[object]) -> Iterator[object]:
    """Yield the frames up to the batch limit, so an endless generator cannot fill the memory."""
    if (
        is_one_picture(frames)
        or isinstance(frames, str | bytes)
        or not isinstance(frames, Iterable)
    ):
        raise InputError("predict_batch takes a list of frames. For one frame, use predict.")
    known = len(frames) if isinstance(frames, Sized) else 0
    for count, frame in enumerate(frames, 1):
        if max(count, known) > limits.BATCH:
            raise LimitError(f"The batch is past the limit of {limits.BATCH:,} frames. Split it.")
        yield frame


def _with_boxes(
    frames: Iterable[object], boxes: Iterable[ArrayLike | None]
) -> Iterator[tuple[object, ArrayLike | None]]:
    """Pair each frame with its boxes. Either may come from a generator."""
    mismatch = "boxes holds one list of boxes, or None, for each frame, and no more."
    if not isinstance(boxes, Iterable):
        raise InputError(mismatch)
    remaining = iter(boxes)
    for frame in _within_limit(frames):
        try:
            given = next(remaining)
        except StopIteration:
            raise InputError(mismatch) from None
        yield frame, given
    for _ in remaining:
        raise InputError(mismatch)


class Detector:
    """Finds the faces in a frame and calls each live, spoof or uncertain.

    Threads may share one Detector. Used in a `with` block, it is closed at the block's end.

    Args:
        model: A bundle or its path. The default is the starter model, which is for evaluation
            and research only.
        backend: "tensorrt", "cpu", or "auto" for TensorRT where it can run and else the CPU.
        locator: The network that finds faces: "yunet" or an ONNX file. The default is built in.
        min_face_size: Smaller faces are `too_small`, or are not found. A face's size is
            sqrt(w * h) of its box, in pixels.
        tta: Use test-time augmentation, which averages each view with its mirror image and
            doubles the backbone's cost.
        precision: "int8", "fp32", or on TensorRT "fp16". The default is INT8 on the CPU, and on
            a GPU the fastest precision that passes its self-check.
        threads: How many threads the CPU back end uses. The default is one a core, up to four.
        strictness: "lenient" lets more people and more attacks in than "balanced". "strict" lets
            fewer in, and calls no face live without asking the slower second stage.

    Attributes:
        bundle: The model that was loaded.
        locator: The network that finds faces.
        policy: The rules that turn scores into verdicts.
        backend: The back end that runs, "cpu" or "tensorrt".
        precision: The precision that the first stage runs in, "int8", "fp16" or "fp32".

    Raises:
        InputError: An argument cannot be used.
        ModelError: The bundle or the locator cannot be read or used.
        BackendError: The back end that was asked for cannot run on this machine.

    Example:
        with edgefas.Detector(backend="cpu", min_face_size=64) as detector:
            for face in detector.predict("photo.jpg"):
                print(face.verdict, face.reason, face.box)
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
        strictness: Strictness = "balanced",
    ) -> None:
        check_min_face_size(min_face_size)
        if threads is not None and not (isinstance(threads, int) and 1 <= threads <= 1024):
            raise InputError(f"threads is a whole number from 1 to 1024, not {threads!r}.")
        if not isinstance(strictness, str) or strictness not in get_args(Strictness):
            levels = ", ".join(get_args(Strictness))
            raise InputError(f"strictness is one of {levels}, not {strictness!r}.")
        for name, path in (("model", model), ("locator", locator)):
            if not isinstance(path, str | os.PathLike | Bundle | None):
                raise InputError(f"{name} is a file's path, not {type(path).__name__}.")
        self.bundle = model if isinstance(model, Bundle) else Bundle.load(model)
        self.policy = self.bundle.policy(min_face_size, strictness)
        self.locator = Locator.load(locator)
        setup = Setup(self.bundle, self.locator, min_face_size, tta, precision, threads)
        self._runner: Backend | None = open_backend(backend, setup)
        self.backend: str = self._runner.name
        self.precision = self._runner.variants[0].partition("-")[0]

    @property
    def runner(self) -> Backend:
        """The back end object that runs the networks.

        Raises:
            Error: The Detector is closed.
        """
        if (runner := self._runner) is None:
            raise Error("This Detector is closed. Make another.")
        return runner

    def close(self) -> None:
        """Free the detector's memory now. This is optional, and safe to call twice.

        Example:
            detector = edgefas.Detector()
            detector.close()
        """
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
        box_format: BoxFormat = "xywh",
        color: Color = "bgr",
        stream: object = None,
    ) -> Prediction:
        """Judge every face in one frame.

        Args:
            frame: An array on the host or the GPU, a PIL image, or an image file's path or bytes.
            boxes: A box in pixels for each face to judge. The default is to find the faces.
            box_format: "xywh" for (x, y, w, h), "xyxy" for (left, top, right, bottom), or "trbl"
                for (top, right, bottom, left). A Face's own `box` is always (x, y, w, h).
            color: The layout of an array: "bgr", "rgb" or "nv12".
            stream: The CUDA stream that is writing a device array, if the array does not name it.

        Returns:
            The faces, largest first or in the order of `boxes`.

        Raises:
            InputError: The frame or a box cannot be used or is past a limit, or a box that was
                given as "xywh" is clearly "xyxy".
            ModelError: The network does not match its bundle's description.
            BackendError: The back end failed while running.
            Error: The Detector is closed.

        Example:
            detector = edgefas.Detector()
            found = detector.predict("photo.jpg")
            (given,) = detector.predict("photo.jpg", boxes=[(180, 62, 90, 112)])
            print(len(found), given.verdict)
        """
        check_box_format(box_format)
        ready = self.read_frame(frame, color=color, stream=stream, reduced=boxes is None)
        given = None if boxes is None else checked_boxes(ready, boxes, box_format, self.locator)
        return self._judge(self.scores(ready, given))

    def predict_batch(
        self,
        frames: Iterable[object],
        boxes: Iterable[ArrayLike | None] | None = None,
        *,
        box_format: BoxFormat = "xywh",
        color: Color = "bgr",
        stream: object = None,
    ) -> list[Prediction]:
        """Judge every face in several frames.

        Args:
            frames: Frames as for `predict`, whose sizes may differ. On a GPU a list is faster than
                a generator, whose frames are judged one by one.
            boxes: For each frame, a list of its boxes, or None to find its faces. With `boxes`,
                the frames are judged one by one on a GPU too.
            box_format: As for `predict`.
            color: As for `predict`.
            stream: As for `predict`.

        Returns:
            One Prediction for each frame, in order.

        Raises:
            InputError: `frames` is a single frame or has too many, or `boxes` has not one entry
                for each frame. See also `predict`.

        Example:
            for prediction in edgefas.Detector().predict_batch(["photo.jpg", "door.jpg"]):
                print([face.is_live for face in prediction])
        """
        check_box_format(box_format)
        if boxes is None:
            return list(map(self._judge, self.scores_batch(frames, color=color, stream=stream)))
        return [
            self.predict(frame, given, box_format=box_format, color=color, stream=stream)
            for frame, given in _with_boxes(frames, boxes)
        ]

    def scores_batch(
        self, frames: Iterable[object], *, color: Color = "bgr", stream: object = None
    ) -> Iterator[list[FaceScores]]:
        """Compute the scores that `predict_batch` bases its verdicts on.

        Args:
            frames: As for `predict_batch`.
            color: As for `predict`.
            stream: As for `predict`.

        Yields:
            For each frame in order, the scores of its faces, largest first.

        Raises:
            InputError: As for `predict_batch`, once the iteration has started.

        Example:
            for faces in edgefas.Detector().scores_batch(["photo.jpg", "door.jpg"]):
                print([scores.logit for scores in faces])
        """
        # A generator may refill one buffer, so each of its frames is judged before the next.
        at_once = self.runner.batch if isinstance(frames, Sized) else 1
        ready = (
            self.read_frame(frame, color=color, stream=stream, reduced=True)
            for frame in _within_limit(frames)
        )
        while batch := list(itertools.islice(ready, at_once)):
            for frame, view_scores in zip(batch, self.runner.read(batch), strict=True):
                yield self._resolve_unclear(frame, self._largest_first(view_scores))

    def scores(
        self,
        frame: object,
        boxes: ArrayLike | None = None,
        *,
        color: Color = "bgr",
        stream: object = None,
    ) -> list[FaceScores]:
        """Compute the scores that `predict` bases its verdicts on, for evaluation and calibration.

        Args:
            frame: As for `predict`.
            boxes: (x, y, w, h) for each face, taken as they are. The default is to find the faces.
            color: As for `predict`.
            stream: As for `predict`.

        Returns:
            The first stage's scores for each face, in `predict`'s order. Where the first stage
            was unsure, they also hold the second stage's.

        Raises:
            InputError: The frame or a box cannot be used. See also `predict`.

        Example:
            detector = edgefas.Detector()
            for scores in detector.scores("photo.jpg"):
                print(scores.logit, scores.distance, detector.policy.judge(scores).verdict)
        """
        ready = self.read_frame(frame, color=color, stream=stream, reduced=boxes is None)
        if boxes is None:
            (view_scores,) = self.runner.read([ready])
            return self._resolve_unclear(ready, self._largest_first(view_scores))
        view_scores = self.runner.read_faces(ready, faces_from_boxes(boxes))
        return self._resolve_unclear(ready, self._combine_views(view_scores))

    def search(self, searches: Sequence[Search]) -> list[list[FaceScores]]:
        """Compute the scores that trackers need, for one frame of each of some cameras.

        It does less than `scores` where the back end can. It looks first where the faces should
        be, and runs no network on a face that fails a quality gate, whose scores are then not
        finite.

        Args:
            searches: Each frame from `read_frame`, with where to look and which faces count.

        Returns:
            For each search, the scores of the faces that count, largest first.

        Example:
            from edgefas.backends.base import Search

            detector = edgefas.Detector()
            (faces,) = detector.search([Search(detector.read_frame("photo.jpg"))])
        """
        found = []
        all_scores = self.runner.search(searches, self._passes_gates)
        for (frame, _, is_wanted), view_scores in zip(searches, all_scores, strict=True):
            scores = self._largest_first(view_scores)
            wanted = [item for item in scores if is_wanted is None or is_wanted(item.face[BOX])]
            found.append(self._resolve_unclear(frame, wanted))
        return found

    def confirm(
        self,
        frame: object,
        scores: Sequence[FaceScores],
        *,
        color: Color = "bgr",
        stream: object = None,
    ) -> list[FaceScores]:
        """Run the second stage on faces even though the first stage found them clear.

        Args:
            frame: The frame that the scores come from.
            scores: What `Detector.scores` returned for that frame, or a part of it.
            color: As for `predict`.
            stream: As for `predict`.

        Returns:
            The same scores with the second stage's added, or unchanged for a one-stage model.

        Raises:
            InputError: The frame cannot be used. See also `predict`.

        Example:
            detector = edgefas.Detector()
            for scores in detector.confirm("photo.jpg", detector.scores("photo.jpg")):
                print(detector.policy.judge(scores).verdict)
        """
        asked = [not self.policy.is_confirmed(item) for item in scores]
        return self._ask_second_stage(
            self.read_frame(frame, color=color, stream=stream), scores, asked
        )

    def check(self) -> None:
        """Run every network once, so that a broken model fails now and not at the first face.

        Raises:
            ModelError: A network does not match its bundle's description.
            BackendError: The back end failed while running.

        Example:
            edgefas.Detector("door.edgefas").check()
        """
        blank = np.zeros((64, 64, 3), np.uint8)
        self.predict(blank)
        self.confirm(blank, self.scores(blank, [(0, 0, 64, 64)]))

    def read_frame(
        self, frame: object, *, color: Color = "bgr", stream: object = None, reduced: bool = False
    ) -> Frame:
        """Decode and check a frame once, for several calls that would each do so.

        Args:
            frame: As for `predict`.
            color: As for `predict`.
            stream: As for `predict`.
            reduced: Decode a large JPEG only as finely as its faces need, as `predict` does on
                the CPU. Whatever then needs all its pixels, such as `align_face`, decodes it again.

        Returns:
            A frame that this detector's methods and `align_face` take. It may share its pixels.

        Raises:
            InputError: The frame cannot be used. See also `predict`.

        Example:
            detector = edgefas.Detector()
            frame = detector.read_frame("photo.jpg")
            crops = [edgefas.align_face(frame, face) for face in detector.predict(frame)]
        """
        min_face_size = self.policy.min_face_size if reduced and self.runner.reads_reduced else None
        return as_frame(frame, color, self.runner.stream, stream_handle(stream), min_face_size)

    def _passes_gates(self, face: list[float], quality: Quality) -> bool:
        unscored, policy = FaceScores(face, quality, 1, 0, 0, 0, 0, 0), self.policy
        return capture_fault(unscored, policy.gates, policy.min_face_size) is None

    def _combine_views(self, view_scores: ViewScores, stage: int = 0) -> list[FaceScores]:
        described, refit = self.bundle.stages[stage].description, self.bundle.stages[stage].refit
        correction = described.corrections[self.runner.variants[stage]]
        return combine_views(view_scores, described.views, correction, refit)

    def _resolve_unclear(self, frame: Frame, scores: list[FaceScores]) -> list[FaceScores]:
        """Run the second stage on the faces that the first stage is unsure of."""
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
            self.policy.with_second(item, next(answers)) if is_asked else item
            for item, is_asked in zip(scores, asked, strict=True)
        ]

    def _largest_first(self, view_scores: ViewScores) -> list[FaceScores]:
        scores = self._combine_views(view_scores)
        return sorted(scores, key=lambda item: -item.face[2] * item.face[3])

    def _judge(self, scores: list[FaceScores]) -> Prediction:
        return Prediction(tuple(map(self.policy.judge, scores)))
