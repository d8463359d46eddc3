"""Reads a folder of everyday photographs, which are called scenes.

The folder may hold a boxes.csv, with the columns path, x, y, w, h and, optionally, invalid.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.cpu import CpuLocator
from edgefas.data.faces import readable
from edgefas.data.samples import LIVE, Sample
from edgefas.data.tables import numbers, read_table, relative_path
from edgefas.errors import InputError
from edgefas.pipeline.boxes import BOX
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.images import find_files
from edgefas.pipeline.locator import Locator

_MIN_LIVE_FACE_WIDTH = 36


def scene_samples(folder: Path, split: str) -> list[Sample]:
    """List the photographs of one split.

    Args:
        folder: Holds a folder for each split. If it has no `train`, all of it is for training,
            except `test`.
        split: The name of the split's folder.

    Raises:
        InputError: There are no images.
    """
    root = folder if split == "train" and not (folder / split).is_dir() else folder / split
    paths = [path for path in find_files(root) if path.relative_to(root).parts[0] != "test"]
    if not paths:
        raise InputError(f"{root} holds no images. Check the path.")
    return [Sample(path, LIVE, str(path), "scenes", split) for path in paths]


def scene_boxes(folder: Path) -> dict[Path, NDArray[np.float32]]:
    """Read the boxes.csv in `folder`, if there is one.

    Returns:
        For each picture that is listed, rows of x, y, w, h, invalid.

    Raises:
        InputError: The file lacks a column, or has a cell that is not a number.
    """
    table = folder / "boxes.csv"
    boxes = defaultdict(list)
    for place, row in read_table(table, ("path", *"xywh")) if table.exists() else ():
        try:
            boxes[relative_path(table, row["path"])].append(
                numbers(row | {"invalid": row.get("invalid") or "0"}, (*"xywh", "invalid"))
            )
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
    return {path: np.array(rows, np.float32) for path, rows in boxes.items()}


def live_scene_faces(folder: Path, locator: Locator) -> list[Sample]:
    """Make a live sample of each face in the training photographs.

    People who were photographed directly are live, in more varied places than a webcam sees.

    Args:
        folder: The folder of photographs.
        locator: Finds the faces.

    Raises:
        InputError: There are no images.
    """
    # Nobody checks these labels, so only faces that the locator is sure of are taken.
    locate = CpuLocator(replace(locator, threshold=locator.threshold + 0.15), _MIN_LIVE_FACE_WIDTH)
    return [
        Sample(scene.path, LIVE, scene.subject, scene.source, "train", tuple(box))
        for scene, image in readable(scene_samples(folder, "train"), "Finding faces in scenes")
        for box in locate(as_frame(image))[:, BOX].tolist()
        if box[2] >= _MIN_LIVE_FACE_WIDTH
    ]
