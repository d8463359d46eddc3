"""Times edgefas against the pipeline of cpu_peer.py, and against deepface as its users call it."""

import importlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import edgefas
from benchmarks.cpu_peer import MINIFASNETS, YUNET, fastest_peer
from benchmarks.race import race, report
from edgefas._helpers.processor import describe_cpu
from edgefas.diagnostics.scenes import SIZES, Scenes


def _deepface(models: Path, home: Path) -> Callable[[Any], Any]:
    weights = home / ".deepface" / "weights"
    weights.mkdir(parents=True)
    for name in (YUNET, *MINIFASNETS):
        shutil.copy(models / name, weights)
    os.environ.update(DEEPFACE_HOME=str(home), DEEPFACE_BACKEND_ENGINE="pytorch")
    extract = importlib.import_module("deepface.DeepFace").extract_faces
    return partial(extract, detector_backend="yunet", anti_spoofing=True, enforce_detection=False)


def main(
    models: Annotated[Path, typer.Argument(help="The folder with YuNet and both MiniFASNets.")],
    image: Annotated[Path | None, typer.Option(help="The portrait to make frames from.")] = None,
    model: Annotated[Path | None, typer.Option(help="By default, the starter.")] = None,
    deepface: Annotated[bool, typer.Option("--deepface", help="Time deepface too.")] = False,
    sizes: Annotated[str, typer.Option(help=f"Any of {', '.join(SIZES)}.")] = "1080p,480p",
    seconds: float = 1.5,
) -> None:
    """Print the time that each pipeline takes, for each frame size and number of faces.

    Where a face needs the second stage, a further line times the first stage without it.
    """
    print(describe_cpu())
    scenes, detector = Scenes(image), edgefas.Detector(model, "cpu")
    first_stage = edgefas.Detector(replace(detector.bundle, second=None), "cpu")
    with tempfile.TemporaryDirectory() as home:
        others = {"deepface": _deepface(models, Path(home))} if deepface else {}
        for size, faces in itertools.product(sizes.split(","), (1, 8)):
            frame = scenes.frame(size, faces)
            rivals: dict[str, Any] = {
                "edgefas": detector.predict,
                "peer": fastest_peer(models, frame),
            } | others
            found = ", ".join(str(len(rival(frame))) for rival in rivals.values())
            asked = sum(scores.second is not None for scores in detector.scores(frame))
            rivals |= {"first": first_stage.predict} if asked else {}
            times = race({name: partial(rival, frame) for name, rival in rivals.items()}, seconds)
            alone = times.pop("first", None)
            stage = f"{asked} decided by the second stage" if asked else "first stage decided"
            report(f"{size}, {faces} faces (found {found}; {stage})", times)
            if alone is not None:
                report("  with the second stage left out", times | {"edgefas": alone})


if __name__ == "__main__":
    typer.run(main)
