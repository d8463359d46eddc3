"""The built-in locator against YuNet: average precision, hard faces, false faces and time."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.cpu_peer import YUNET
from benchmarks.hard_faces import CONDITIONS, empty_rooms, is_found
from benchmarks.race import race, report
from edgefas.backends.cpu import CpuLocator
from edgefas.data.faces import Locate, readable
from edgefas.data.scenes import scene_boxes, scene_samples
from edgefas.data.sources import load_samples
from edgefas.diagnostics.scenes import Scenes
from edgefas.errors import InputError
from edgefas.pipeline.boxes import BOX, SCORE, overlaps
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.locator import MIN_LOCATOR_FACE, Locator
from edgefas.pipeline.policy import MIN_FACE_SIZE

_MIN_FACE_HEIGHT = 32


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
        counts = (truth[:, 3] >= _MIN_FACE_HEIGHT) & (truth[:, 4] == 0)
        faces += counts.sum()
        found, unclaimed = locate(as_frame(image)), counts.copy()
        for face, overlap in zip(found, overlaps(found[:, BOX], truth[:, BOX]), strict=True):
            best = overlap.argmax()
            if overlap[best] >= 0.5 and counts[best]:
                detections.append((face[SCORE], unclaimed[best]))
                unclaimed[best] = False
            elif overlap[best] < 0.5 and face[3] >= _MIN_FACE_HEIGHT:
                detections.append((face[SCORE], False))
    if not faces:
        raise InputError(f"{folder / 'boxes.csv'} lists no faces in {split}/.")
    hits = np.array([hit for _, hit in sorted(detections, key=lambda d: -d[0])], bool)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / faces)


def report_hard_faces(locators: dict[str, CpuLocator], manifest: str, split: str) -> None:
    """Print how many faces are found under each condition, and how many in empty rooms.

    Args:
        locators: By name. The faces of the last one are painted over to empty the rooms.
        manifest: Anti-spoofing data with boxes.
        split: The split whose whole frames are used.
    """
    samples = [s for s in load_samples([manifest]) if s.split == split and s.box and not s.is_crop]
    counts = {name: Counter[str]() for name in locators}
    frames = 0
    for sample, image in readable(samples, "Locating hard faces"):
        frames += 1
        box, side = np.array(sample.box, float), (-1) ** frames
        changed = {name: change(image, box, side) for name, change in CONDITIONS.items()}
        faces = list(locators.values())[-1](as_frame(image))
        rooms = empty_rooms(image, np.vstack([box, faces[:, BOX]]))
        for name, locate in locators.items():
            for condition, (picture, moved) in changed.items():
                counts[name][condition] += is_found(locate(as_frame(picture)), moved)
            counts[name]["false"] += sum(len(locate(as_frame(room))) for room in rooms)
    if not frames:
        raise InputError(f"{manifest} lists no whole frames with a box in {split}.")
    for name, count in counts.items():
        shares = ", ".join(f"{key} {count[key] / frames:.1%}" for key in CONDITIONS)
        print(f"{name}, of {frames} faces: {shares}", flush=True)
        print(f"{name}: {count['false']} false faces in {frames * len(rooms)} empty rooms")


def main(
    scenes: Annotated[Path, typer.Argument(help="A folder with test/ and boxes.csv.")],
    models: Annotated[Path, typer.Argument(help="The folder with YuNet.")],
    locator: Annotated[Path | None, typer.Option(help="By default, the built-in one.")] = None,
    frames: Annotated[str | None, typer.Option(help="A manifest, to make hard faces of.")] = None,
    frames_split: str = "val",
    seconds: float = 2,
) -> None:
    rivals = {"edgefas": Locator.load(locator), "YuNet": Locator.load(models / YUNET)}
    for name, rival in rivals.items():
        # At stored size, and down to low scores, so that the whole curve counts.
        exhaustive = CpuLocator(replace(rival, threshold=0.05), MIN_LOCATOR_FACE)
        print(f"{name}: AP {100 * locator_ap(exhaustive, scenes, 'test'):.1f}", flush=True)
    deployed = {name: CpuLocator(rival, MIN_FACE_SIZE) for name, rival in rivals.items()}
    if frames:
        report_hard_faces(deployed, frames, frames_split)
    frame = as_frame(Scenes().frame("1080p", 1))
    calls = {name: partial(locate, frame) for name, locate in deployed.items()}
    report("1080p, on ONNX Runtime", race(calls, seconds))


if __name__ == "__main__":
    typer.run(main)
