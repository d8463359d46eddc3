"""Runs batches of frames through the engines. Only the scores come back from the device."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.base import Backend, Setup
from edgefas.backends.tensorrt.library import library
from edgefas.backends.tensorrt.loading import EngineLoader, Loaded
from edgefas.backends.tensorrt.locators import Locators
from edgefas.backends.tensorrt.runners import LocateRunner, ScoreRunner
from edgefas.backends.tensorrt.shapes import BATCHES, Size, engine_size, profile_for
from edgefas.backends.tensorrt.workspace import Workspace
from edgefas.gpu.runtime import cuda
from edgefas.graphs.networks import Precision, Variant
from edgefas.pipeline.frames import Frame
from edgefas.pipeline.locator import Canvas, plan_canvas
from edgefas.pipeline.scores import ViewScores

if TYPE_CHECKING:
    from edgefas.backends.cpu import CpuLocator

VARIANTS: dict[Precision, Variant] = {"int8": "int8-tensorrt", "fp16": "fp16", "fp32": "fp32"}
_USUAL_SIZE = 640, 384
"""By default, this locator engine serves landscape frames up to 1080p."""


class TensorRtBackend(Backend):
    """The back end that keeps a frame on the GPU from its pixels to its scores.

    Args:
        setup: The model and the settings to run it with.

    Attributes:
        workspace: The stream and the memory that all its engines share.
        locator: The locator's engine for the most common frame sizes.
        backbones: Each stage's engine.

    Raises:
        BackendError: There is no GPU or no TensorRT, or an engine does not build or fails the
            self-check.
    """

    name = "tensorrt"
    batch = 4 * BATCHES[-1]  # With several batches, uploads overlap with the work.

    def __init__(self, setup: Setup) -> None:
        self.device = cuda().describe_device()["name"]
        library()
        self._setup, self.workspace = setup, Workspace()
        # Not the engines' stream: another thread may be capturing that while a frame is handed in.
        self.stream = self.workspace.uploads.stream
        self._faces_per_frame = 1.0
        stages = [self._stage(index) for index in range(len(setup.bundle.stages))]
        loader = EngineLoader(self.workspace)
        self._locators = Locators(loader, setup)
        self.locator = self._locators.wait(_USUAL_SIZE)
        self.backbones = [loader.backbone(*stage) for stage in stages]
        self.variants = tuple(loaded.engine.variant for loaded in self.backbones)

    def _stage(self, index: int) -> tuple[str, Setup, list[Variant]]:
        setup = self._setup.of_stage(index)
        has_int8 = VARIANTS["int8"] in setup.bundle.description.corrections
        if index and setup.precision == "int8" and not has_int8:
            setup = replace(setup, precision="fp16")
        return "second stage" if index else "first stage", setup, self.candidates(setup, VARIANTS)

    def prepare(self, width: int, height: int) -> Loaded[LocateRunner]:
        """Wait until frames of one size are located on the GPU, and return their engine.

        Args:
            width: The frames' width, in pixels.
            height: The frames' height, in pixels.

        Raises:
            BackendError: The engine does not build, or fails the self-check.
        """
        return self._locators.wait(engine_size(self._canvas((width, height))))

    def lap(self, stage: str) -> None:
        """If `on_lap` is set, wait for the GPU and then tell it that a step has finished."""
        if self.on_lap:
            cuda().synchronize(self.workspace.stream)
            self.on_lap(stage)

    def _canvas(self, size: Size) -> Canvas:
        return plan_canvas(*size, self._setup.min_face_size)

    @cached_property
    def _locate_on_cpu(self) -> "CpuLocator":
        from edgefas.backends.cpu import CpuLocator

        setup = self._setup
        precision: Precision = "fp32" if setup.precision == "fp32" else "int8"
        return CpuLocator(
            setup.locator, setup.min_face_size, precision, setup.threads, setup.shared
        )

    def _start_scoring(self, faces: int, stage: int = 0) -> ScoreRunner:
        runner = self.backbones[stage].runners[profile_for(faces)]
        runner.launch()
        self.lap("second stage" if stage else "score")
        return runner

    def _finish(self, runner: ScoreRunner, frames: int, stage: int = 0) -> list[ViewScores]:
        """Wait for the scores, and launch again for any faces that did not fit the first launch."""
        counts, view_scores = runner.collect(0)
        parts, done, total = [view_scores], len(view_scores.faces), sum(counts)
        while done < total:
            self.workspace.skip_faces(done, counts)
            parts.append(self._start_scoring(total - done, stage).collect(done)[1])
            done += len(parts[-1].faces)
        if len(parts) > 1:
            view_scores = ViewScores(*map(np.concatenate, zip(*parts, strict=True)))
        edges = itertools.pairwise(itertools.accumulate(counts[:frames], initial=0))
        return [ViewScores(*(part[start:end] for part in view_scores)) for start, end in edges]

    def _read_with_locator(
        self, frames: Iterator[Frame], runners: Sequence[LocateRunner]
    ) -> list[ViewScores]:
        """Find and score the faces of frames that all fit the locator engine of these runners."""
        view_scores: list[ViewScores] = []
        in_flight: tuple[ScoreRunner, int] | None = None
        with self.workspace.exclusive():
            while batch := list(itertools.islice(frames, runners[-1].pixels.shape[0])):
                sent = self.workspace.uploads.send(batch)  # The GPU is still on the batch before.
                self.lap("upload")
                if in_flight:
                    view_scores += self._finish(*in_flight)
                jobs = ((frame, self._canvas(frame.size).levels) for frame in sent)
                self.workspace.set_frames(dict(enumerate(jobs)))
                runners[profile_for(len(batch))].launch()
                self.lap("locate")
                # Asking for the number of faces would stall the stream: guess as many as last time.
                faces = round(self._faces_per_frame * len(batch))
                in_flight = self._start_scoring(faces), len(batch)
            if in_flight:
                view_scores += self._finish(*in_flight)
                self._faces_per_frame = sum(len(r.faces) for r in view_scores) / len(view_scores)
        return view_scores

    def read(self, frames: Sequence[Frame]) -> list[ViewScores]:
        """Find and score the faces of many frames, in batches that share a locator engine."""
        cuda()  # After a fork this raises an error, whereas waiting for a lock might hang.
        view_scores: list[ViewScores] = []
        for size, run in itertools.groupby(frames, lambda f: engine_size(self._canvas(f.size))):
            if locator := self._locators.get(size):
                view_scores += self._read_with_locator(run, locator.runners)
            else:  # A build can take minutes, and no camera may wait for it.
                view_scores += (self.read_faces(f, self._locate_on_cpu(f, self.lap)) for f in run)
        return view_scores

    def read_faces(self, frame: Frame, faces: NDArray[np.float32], stage: int = 0) -> ViewScores:
        """Score known faces with one stage, uploading the frame if it is not on the GPU yet."""
        uploads = self.workspace.uploads
        with self.workspace.exclusive():
            # The second stage judges the pixels that the first saw, so their upload serves again.
            sent = uploads.find(frame) if stage else None
            self.workspace.set_faces(sent or uploads.send([frame])[0], faces)
            return self._finish(self._start_scoring(len(faces), stage), 1, stage)[0]
