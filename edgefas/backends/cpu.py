"""Runs the pipeline on the CPU: the networks on ONNX Runtime, and the rest in our own kernels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas import _cpu
from edgefas._helpers import limits
from edgefas._helpers.processor import describe_cpu
from edgefas.backends.base import Backend, IsUsable, Search, Setup
from edgefas.backends.session import Session
from edgefas.backends.sharing import SharedNetworks
from edgefas.errors import ModelError
from edgefas.graphs.networks import Precision
from edgefas.pipeline.boxes import BOX, LANDMARKS, overlaps, rescaled
from edgefas.pipeline.frames import Frame
from edgefas.pipeline.locator import Canvas, Locator, plan_canvas, plan_window
from edgefas.pipeline.scores import ViewScores
from edgefas.pipeline.views import Quality

# Larger batches are no faster, and need more memory.
_FACES_PER_RUN = 8
_MIN_OVERLAP = 0.5
"""A face that overlaps its expected box less than this may be cut off by the window's edge."""


class _WaitingFace(NamedTuple):
    """A face's views, and the place that their scores belong in."""

    pixels: NDArray[np.uint8]
    scores: ViewScores
    row: int


class CpuLocator:
    """Finds the faces in a frame, on the CPU.

    Args:
        locator: The network and its score threshold.
        min_face_size: The smallest face to look for, in pixels.
        precision: The precision that the network runs in.
        threads: How many threads to use, or None for the default.
        shared: Where to look for the network, in case it is loaded already.
    """

    def __init__(
        self,
        locator: Locator,
        min_face_size: float,
        precision: Precision = "int8",
        threads: int | None = None,
        shared: SharedNetworks | None = None,
    ) -> None:
        self._session = (shared or SharedNetworks()).get(
            Session, locator.network, precision, threads
        )
        self._threshold, self._min_face_size = locator.threshold, min_face_size

    def __call__(
        self, frame: Frame, lap: Callable[[str], None] = lambda stage: None
    ) -> NDArray[np.float32]:
        """Find the faces in one frame.

        Args:
            frame: The frame to search.
            lap: Is called with each step's name when it has finished, for profiling.

        Returns:
            One row for each face, as in `edgefas.pipeline.boxes`, with the highest score first.

        Raises:
            ModelError: The locator's outputs do not have YuNet's layout.
        """
        return self._find(frame, plan_canvas(*frame.size, self._min_face_size), lap)

    def near(self, frame: Frame, boxes: Sequence[Sequence[float]]) -> NDArray[np.float32] | None:
        """Find faces again, by searching only the part of the frame around them.

        Args:
            frame: The frame to search.
            boxes: The x, y, width and height of where each face should be.

        Returns:
            One row for each box. It is None if the whole frame has to be searched, because a face
            is not in its place or because that costs little more.

        Raises:
            ModelError: The locator's outputs do not have YuNet's layout.
        """
        if (window := plan_window(*frame.size, self._min_face_size, boxes)) is None:
            return None
        edges, canvas = window
        faces = self._find(frame.cut(*edges), canvas, lambda stage: None)
        if len(faces) < len(boxes):
            return None
        faces[:, :2] += edges[:2]
        faces[:, LANDMARKS] += edges[:2] * 5
        overlap = overlaps(np.array(boxes), faces[:, BOX])
        best = overlap.argmax(1)
        is_found = overlap.max(1).min() >= _MIN_OVERLAP and len(set(best)) == len(boxes)
        return faces[best] if is_found else None

    def _find(self, frame: Frame, plan: Canvas, lap: Callable[[str], None]) -> NDArray[np.float32]:
        width, height, levels = plan
        copy = frame.at_scale(levels[0][1] / frame.size[0])
        job = copy.on_host(), copy.format, levels, width, height
        canvas = _cpu.draw_levels(*job)
        lap("resize")
        outputs = self._session(canvas)
        lap("locator")
        try:
            faces = _cpu.find_faces(*job, outputs, self._threshold, limits.FACES)
        except ValueError as error:
            raise ModelError(f"The locator does not have YuNet's layout: {error}.") from error
        return rescaled(faces, copy.size, frame.size)


class CpuBackend(Backend):
    """The back end that needs no GPU.

    Args:
        setup: The model and the settings to run it with.

    Raises:
        BackendError: The model cannot run on the CPU in the precision that was asked for.
        ModelError: ONNX Runtime cannot load a network.
    """

    name = "cpu"
    reads_reduced = True

    def __init__(self, setup: Setup) -> None:
        self._setups = [setup.of_stage(stage) for stage in range(len(setup.bundle.stages))]
        self.variants = tuple(
            self.candidates(stage, {"int8": "int8", "fp32": "fp32"})[0] for stage in self._setups
        )
        self.device = describe_cpu()
        # Loading a network takes a few times its size in memory, so the largest goes first.
        self._backbones = [
            setup.shared.get(Session, stage.backbone, variant, setup.threads)
            for stage, variant in zip(self._setups[::-1], self.variants[::-1], strict=True)
        ][::-1]
        self._locate = CpuLocator(
            setup.locator,
            setup.min_face_size,
            setup.precision or "int8",
            setup.threads,
            setup.shared,
        )

    def read(self, frames: Sequence[Frame]) -> list[ViewScores]:
        """Find and score the faces of one frame after another."""
        on_host = (frame.moved_to_host() for frame in frames)
        return [self.read_faces(frame, self._locate(frame, self.lap)) for frame in on_host]

    def search(self, searches: Sequence[Search], is_usable: IsUsable) -> list[ViewScores]:
        """Find each frame's wanted faces, and score the usable ones of all frames in batches."""
        jobs = []
        for given, near, is_wanted in searches:
            frame = given.moved_to_host()
            faces = self._locate.near(frame, near) if near else None
            faces = self._locate(frame) if faces is None else faces
            if is_wanted:
                faces = faces[[is_wanted(box) for box in faces[:, BOX].tolist()]]
            jobs.append((frame, faces))
        return self._score(jobs, 0, is_usable)

    def read_faces(self, frame: Frame, faces: NDArray[np.float32], stage: int = 0) -> ViewScores:
        """Score known faces with one stage, a few faces at a time."""
        return self._score([(frame.moved_to_host(), faces)], stage)[0]

    def _score(
        self,
        jobs: Sequence[tuple[Frame, NDArray[np.float32]]],
        stage: int,
        is_usable: IsUsable | None = None,
    ) -> list[ViewScores]:
        """Score the faces of some frames. The network runs only on the views that will count."""
        bundle, threads = self._setups[stage].bundle, self._backbones[stage].threads
        described, views, results = bundle.description, bundle.description.views, []
        waiting: list[_WaitingFace] = []
        for frame, faces in jobs:
            shape = len(faces), views.count
            scores = ViewScores(
                faces,
                np.empty((len(faces), len(Quality._fields)), np.float32),
                np.full((*shape, described.head_width), np.nan, np.float32),
                np.full((*shape, bundle.gaussians[0].count), np.nan, np.float32),
                np.zeros((*shape, described.features), np.float32),
            )
            results.append(scores)
            for start in range(0, len(faces), _FACES_PER_RUN):
                run = slice(start, start + _FACES_PER_RUN)
                pixels, scores.quality[run] = views.cut(frame, faces[run], threads)
                for row, quality in enumerate(map(Quality._make, scores.quality[run].tolist())):
                    if is_usable is None or is_usable(faces[start + row].tolist(), quality):
                        seen = pixels[: views.seen(quality), row]
                        waiting.append(_WaitingFace(seen, scores, start + row))
                self.lap("views")
                if len(waiting) >= _FACES_PER_RUN:
                    self._run(waiting, stage)
                    waiting = []
        if waiting:
            self._run(waiting, stage)
        return results

    def _run(self, faces: Sequence[_WaitingFace], stage: int) -> None:
        """Run the network on one batch, and write each face's scores into its row."""
        setup = self._setups[stage]
        by_view = [
            [face for face in faces if view < len(face.pixels)]
            for view in range(max(len(face.pixels) for face in faces))
        ]
        pixels = np.array([face.pixels[view] for view, own in enumerate(by_view) for face in own])
        features, heads = self._backbones[stage](pixels)
        self.lap("second stage" if stage else "backbone")
        setup.check_outputs(len(pixels), (features.shape, heads.shape))
        start = 0
        for view, own in enumerate(by_view):
            distances = setup.bundle.gaussians[view].distances(features[start : start + len(own)])
            for index, (_, scores, row) in enumerate(own):
                scores.heads[row, view] = heads[start + index]
                scores.features[row, view] = features[start + index]
                scores.distances[row, view] = distances[index]
            start += len(own)
        self.lap("mahalanobis")
