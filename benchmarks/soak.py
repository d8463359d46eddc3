"""Checks that resident memory stays level over many frames of changing sizes and face counts."""

import psutil
import typer

import edgefas
from edgefas.diagnostics.scenes import Scenes


def main(frames: int = 100_000, backend: str = "auto") -> None:
    """Judge many frames, and print the resident memory after each tenth of them."""
    scenes, detector = Scenes(), edgefas.Detector(backend=backend)
    cases = [("1080p", 1), ("480p", 0), ("720p", 2), ("480p", 1), ("1080p", 0)]
    pictures = [scenes.frame(*case) for case in cases]
    for index in range(1, frames + 1):
        detector.predict(pictures[index % len(pictures)])
        if index % max(frames // 10, 1) == 0:
            print(
                f"{index:,} frames: {psutil.Process().memory_info().rss / 1e6:.1f} MB", flush=True
            )


if __name__ == "__main__":
    typer.run(main)
