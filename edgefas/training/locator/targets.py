"""Computes what each cell of the locator's output should be for a picture."""

import math

import numpy as np
from numpy.typing import NDArray

from edgefas.training.locator.network import STRIDES
from edgefas.training.locator.scene import Scene, box_centres, box_sizes

# The face sizes that each stride detects. They overlap, so no size falls between two heads.
_SIZES = ((9, 44), (28, 112), (88, np.inf))


def _touched_cells(centre: float, extent: float) -> slice:
    """Return the cells that the middle of a face touches, along one axis."""
    first, last = math.floor(centre - 0.3 * extent), math.floor(centre + 0.3 * extent)
    return slice(max(first, 0), max(last + 1, 0))


def _positive_cells(centre: float, extent: float) -> slice:
    """Return the one to three cells that are nearest to a face's centre, along one axis."""
    reach = min(max(extent * 0.25, 0.75), 1.5)
    first, last = math.ceil(centre - reach - 0.5), math.floor(centre + reach - 0.5)
    return slice(max(first, 0), max(last + 1, 0))


def cell_targets(scene: Scene) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Assign the faces of a picture to the network's cells.

    Args:
        scene: A picture whose sides are multiples of 32.

    Returns:
        For every cell its role (1 face, 0 background, -1 ignored), and the 14 numbers of the box
        and the landmarks that it should give.
    """
    roles, targets = [], []
    sizes = box_sizes(scene.boxes)
    faces = np.hstack(
        [box_centres(scene.boxes), scene.boxes[:, 2:], scene.landmarks.reshape(-1, 10)]
    )
    for stride, (min_size, max_size) in zip(STRIDES, _SIZES, strict=True):
        role = np.zeros([side // stride for side in scene.image.shape[:2]], np.int8)
        target = np.zeros((*role.shape, 14), np.float32)
        near = (sizes >= min_size / 1.4 * (stride > 8)) & (sizes < max_size * 1.4)
        for x, y, width, height in (faces[near, :4] / stride).tolist():
            role[_touched_cells(y, height), _touched_cells(x, width)] = -1
        assigned = scene.sure & (sizes >= min_size) & (sizes < max_size)
        # A small face comes last, so it keeps the cells that it shares with a large one.
        for face in faces[assigned][np.argsort(-sizes[assigned])] / stride:
            x, y, width, height = face[:4].tolist()
            face[2:4] = math.log(width), math.log(height)
            cells = _positive_cells(y, height), _positive_cells(x, width)
            role[cells], target[cells] = 1, face
        rows, columns = np.nonzero(role == 1)
        target[rows, columns] -= np.tile([columns, rows], (7, 1)).T * np.repeat(
            [1, 0, 1], [2, 2, 10]
        )
        roles.append(role.ravel())
        targets.append(target.reshape(-1, 14))
    return np.concatenate(roles), np.concatenate(targets)
