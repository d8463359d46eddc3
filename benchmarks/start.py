"""Times a new process from `import edgefas` to its first verdict, and reads its peak memory."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

import edgefas
from benchmarks.race import Mean, describe
from edgefas.diagnostics.scenes import Scenes
from edgefas.diagnostics.timing import cold_start


def main(
    image: Annotated[Path | None, typer.Option(help="The portrait to make a frame from.")] = None,
    model: Annotated[Path | None, typer.Option(help="By default, the starter.")] = None,
    runs: Annotated[int, typer.Option(help="How many processes to start for each case.")] = 10,
) -> None:
    """Print the time and the memory for a 1080p frame. "strict" sends a live face to stage two."""
    print(", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "onnx", "ml_dtypes")))
    frame = Scenes(image).frame("1080p", 1)
    for strictness in ("balanced", "strict"):
        settings: dict[str, Any] = {"model": model, "backend": "cpu", "strictness": strictness}
        is_asked = any(face.second for face in edgefas.Detector(**settings).scores(frame))
        seconds, megabytes = zip(*(cold_start(settings, frame) for _ in range(runs)), strict=True)
        print(
            f"{strictness}, decided by the {'second' if is_asked else 'first'} stage: "
            f"{describe(Mean([1000 * each for each in seconds]))}, at most {max(megabytes):.0f} MB"
        )


if __name__ == "__main__":
    typer.run(main)
