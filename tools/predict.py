"""Defines `edgefas predict`, which judges the faces in image files."""

import logging
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from edgefas import Detector, InputError, Prediction
from edgefas._helpers.files import atomic_write
from edgefas._helpers.processor import worker_count
from edgefas._helpers.progress import track
from edgefas.pipeline.frames import Frame
from edgefas.pipeline.images import ANNOTATED, list_files
from edgefas.pipeline.policy import MIN_FACE_SIZE

from . import options
from .output import BAD_INPUT, print_json, print_table

log = logging.getLogger(__name__)
_STYLES = {"live": "bold green", "spoof": "bold red", "uncertain": "bold yellow"}


def _save(target: Path, frame: Frame, prediction: Prediction) -> None:
    import cv2

    from edgefas.drawing import annotate

    with atomic_write(target.with_name(target.name + ANNOTATED), private=True) as file:
        file.write(cv2.imencode(".jpg", annotate(frame.to_bgr(), prediction))[1].tobytes())


def _judge_all(
    detector: Detector, images: list[Path], save: Path | None, workers: int
) -> Iterator[tuple[Path, Future[Prediction]]]:
    """Yield each image's result in order. Decoding is the slow part, so threads share the files."""
    common = os.path.commonpath([image.parent.resolve() for image in images]) if save else ""

    def judge(image: Path) -> Prediction:
        frame = detector.read_frame(image, reduced=True)
        prediction = detector.predict(frame)
        if save:
            _save(save / image.parent.resolve().relative_to(common) / image.name, frame, prediction)
        return prediction

    pending: deque[tuple[Path, Future[Prediction]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for image in images:
            pending.append((image, pool.submit(judge, image)))
            if len(pending) > 2 * workers:
                yield pending.popleft()
        yield from pending


def _rows(image: Path, prediction: Prediction) -> list[list[str | Text]]:
    return [
        [
            str(image),
            Text(str(face.verdict), _STYLES[face.verdict]),
            str(face.reason or ""),
            f"{face.live_probability:.3f}",
            f"{face.confidence:.5g}",
            face.nearest or "",
            " ".join(f"{number:.0f}" for number in face.box),
        ]
        for face in prediction
    ] or [[str(image), "no face"]]


def predict(
    paths: Annotated[list[Path], typer.Argument(help="Image files, and folders to search.")],
    model: options.Model = None,
    backend: options.Backend = options.BackendName.AUTO,
    locator: options.LocatorName = None,
    min_face_size: options.MinFaceSize = MIN_FACE_SIZE,
    strictness: options.Strictness = options.StrictnessName.BALANCED,
    tta: options.Tta = False,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write annotated pictures here.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Judge the faces in pictures: live, spoof or uncertain.

    Example: edgefas predict photos/ --save annotated/
    """
    images = list_files(paths)
    workers = min(worker_count(), len(images))
    detector = Detector(
        model,
        backend.value,
        locator=locator,
        min_face_size=min_face_size,
        tta=tta,
        strictness=strictness.value,
        threads=1 if workers > 1 else None,
    )
    rows, failed = [], 0
    outcomes = _judge_all(detector, images, save, workers)
    for image, outcome in track(outcomes, "Judging", len(images)):
        try:
            prediction = outcome.result()
        except InputError as error:
            failed += 1
            log.error("Error: %s", error)
            if json:
                print_json({"path": str(image), "error": str(error), "faces": []})
            continue
        if json:
            print_json({"path": str(image), "faces": [face.to_dict() for face in prediction]})
        else:
            rows += _rows(image, prediction)
    if rows:
        print_table(
            ("File", "Verdict", "Reason", "P(live)", "Confidence", "Nearest", "x y w h"), rows
        )
    if failed:
        raise typer.Exit(BAD_INPUT)
