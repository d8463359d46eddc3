"""The built-in locator against YuNet: average precision, and time on the reference frame."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.cpu_peer import YUNET
from benchmarks.race import race, report
from edgefas.backends.cpu import CpuLocator
from edgefas.bench.scenes import Scenes
from edgefas.boxes import BOX, SCORE, overlaps
from edgefas.data.faces import Locate, readable
from edgefas.data.scenes import scene_boxes, scene_samples
from edgefas.errors import InputError
from edgefas.frames import as_frame
from edgefas.locator import SMALLEST_FACE, Locator
from edgefas.policy import MIN_FACE_SIZE

_SHORTEST_FACE = 32


def locator_ap(locate: Locate, folder: Path, split: str) -> float:
    """At IoU 0.5, over valid faces at least 32 px high.

    A detection that matches any other box, or is itself lower than that, is ignored.
    """
    boxes = scene_boxes(folder)
    detections, faces = [], 0
    for sample, image in readable(
        [s for s in scene_samples(folder, split) if s.path in boxes], "Locating"
    ):
        truth = boxes[sample.path]
        counts = (truth[:, 3] >= _SHORTEST_FACE) & (truth[:, 4] == 0)
        faces += counts.sum()
        found, unclaimed = locate(as_frame(image)), counts.copy()
        for face, overlap in zip(found, overlaps(found[:, BOX], truth[:, BOX]), strict=True):
            best = overlap.argmax()
            if overlap[best] >= 0.5 and counts[best]:
                detections.append((face[SCORE], unclaimed[best]))
                unclaimed[best] = False
            elif overlap[best] < 0.5 and face[3] >= _SHORTEST_FACE:
                detections.append((face[SCORE], False))
    if not faces:
        raise InputError(f"{folder / 'boxes.csv'} lists no faces in {split}/.")
    hits = np.array([hit for _, hit in sorted(detections, key=lambda d: -d[0])], bool)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / faces)


def main(
    scenes: Annotated[Path, typer.Argument(help="A folder with test/ and boxes.csv.")],
    models: Annotated[Path, typer.Argument(help="The folder with YuNet.")],
    locator: Annotated[Path | None, typer.Option(help="By default, the built-in one.")] = None,
    seconds: float = 2,
) -> None:
    rivals = {"edgefas": Locator.load(locator), "YuNet": Locator.load(models / YUNET)}
    for name, rival in rivals.items():
        # At stored size, and down to low scores, so that the whole curve counts.
        exhaustive = CpuLocator(replace(rival, threshold=0.05), SMALLEST_FACE)
        print(f"{name}: AP {100 * locator_ap(exhaustive, scenes, 'test'):.1f}", flush=True)
    frame = as_frame(Scenes().frame("1080p", 1))
    calls = {
        name: partial(CpuLocator(rival, MIN_FACE_SIZE), frame) for name, rival in rivals.items()
    }
    report("1080p, on ONNX Runtime", race(calls, seconds))


if __name__ == "__main__":
    typer.run(main)
