"""Training pictures for the locator, and what each cell of the network should say about them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.boxes import MIRRORED_LANDMARKS
from edgefas.training import camera
from edgefas.training.locator.network import STRIDES

SIDE = 320
# Face sizes that each stride answers for. They overlap, so no size falls between two heads.
_SIZES = ((9, 44), (32, 112), (88, np.inf))


@dataclass(frozen=True)
class Scene:
    image: camera.Image
    boxes: NDArray[np.float32]
    """(N, 4): x, y, w, h."""
    landmarks: NDArray[np.float32]
    """(N, 5, 2), NaN where unknown."""
    sure: NDArray[np.bool_]
    """A box that is not sure is neither a face nor background."""


def _tile(scene: Scene, rng: np.random.Generator, width: int, height: int) -> Scene:
    """A turned, scaled and perhaps mirrored piece of the scene, most often around a face."""
    sizes = np.sqrt(scene.boxes[:, 2] * scene.boxes[:, 3])
    usable = np.flatnonzero(scene.sure & (sizes >= 16))
    if len(usable) and rng.random() < 0.7:
        face = rng.choice(usable, p=sizes[usable] / sizes[usable].sum())
        centre = scene.boxes[face, :2] + scene.boxes[face, 2:] / 2
        smallest, largest = (70, 420) if width == SIDE else (12, min(width, height) * 0.9)
        scale = min(camera.log_uniform(rng, smallest, largest) / sizes[face], 3.0)
    else:
        centre = rng.uniform(0.05, 0.95, 2) * scene.image.shape[1::-1]
        scale = camera.log_uniform(rng, 0.5, 4)
    angle = np.radians(rng.normal(0, 14) if rng.random() < 0.5 else 0)
    if not len(scene.boxes) and rng.random() < 0.6:  # background is background any way up
        angle = rng.uniform(0, 2 * np.pi)
    mirror = rng.random() < 0.5
    stretch = scale * np.exp(rng.normal(0, 0.06, 2))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * stretch * [-1 if mirror else 1, 1]
    shift = rng.uniform(0.15, 0.85, 2) * (width, height) - linear @ centre
    # OpenCV puts pixel centres, not corners, at whole coordinates.
    matrix = np.column_stack([linear, shift + linear.sum(1) / 2 - 0.5])
    fill = [0, 0, 0] if rng.random() < 0.6 else rng.integers(0, 256, 3).tolist()
    image = np.asarray(cv2.warpAffine(scene.image, matrix, (width, height), borderValue=fill))
    image = camera.expose(image, rng, 1.5)
    if rng.random() < (0.06 if len(scene.boxes) else 0.4):
        image = np.ascontiguousarray(image[..., rng.permutation(3)])
    if rng.random() < 0.1:
        image = camera.veil(image, rng)
    if rng.random() < 0.08:
        image = camera.saturate(image, 0)

    extent = scene.boxes[:, 2:] * stretch
    corner = (scene.boxes[:, :2] + scene.boxes[:, 2:] / 2) @ linear.T + shift - extent / 2
    inside = np.minimum(corner + extent, (width, height)) - np.maximum(corner, 0)
    visible = inside.clip(0).prod(1) / extent.prod(1).clip(1e-6)
    landmarks = scene.landmarks @ linear.T + shift
    landmarks = landmarks[:, MIRRORED_LANDMARKS] if mirror else landmarks
    keep = visible > 0.15
    sure = scene.sure & (visible > 0.6)
    return Scene(image, np.hstack([corner, extent])[keep], landmarks[keep], sure[keep])


def _mosaic(scenes: Sequence[Scene], odds: NDArray[np.float64], rng: np.random.Generator) -> Scene:
    """One piece, or four for more faces a picture."""
    x, y = rng.integers(SIDE * 3 // 10, SIDE * 7 // 10, 2).tolist()
    places = [(0, 0, x, y), (x, 0, SIDE - x, y), (0, y, x, SIDE - y), (x, y, SIDE - x, SIDE - y)]
    if rng.random() < 0.25:
        places = [(0, 0, SIDE, SIDE)]
    image = np.empty((SIDE, SIDE, 3), np.uint8)
    boxes, landmarks, sure = [], [], []
    chosen = rng.choice(len(scenes), len(places), p=odds)
    for (left, top, width, height), index in zip(places, chosen, strict=True):
        tile = _tile(scenes[index], rng, width, height)
        if rng.random() < 0.35:
            image[top : top + height, left : left + width] = camera.degrade(tile.image, rng, 0.7)
        else:
            image[top : top + height, left : left + width] = tile.image
        boxes.append(np.add(tile.boxes, (left, top, 0, 0)))
        landmarks.append(np.add(tile.landmarks, (left, top)))
        sure.append(tile.sure)
    return Scene(image, np.concatenate(boxes), np.concatenate(landmarks), np.concatenate(sure))


def cell_targets(scene: Scene) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """For every cell its role (1 face, 0 background, -1 ignored) and its 14 numbers to regress."""
    roles, targets = [], []
    sizes = np.sqrt(scene.boxes[:, 2] * scene.boxes[:, 3])
    centres = scene.boxes[:, :2] + scene.boxes[:, 2:] / 2
    for stride, (smallest, largest) in zip(STRIDES, _SIZES, strict=True):
        rows, columns = (side // stride for side in scene.image.shape[:2])
        role = np.zeros((rows, columns), np.int8)
        target = np.zeros((rows, columns, 14), np.float32)
        answers = scene.sure & (sizes >= smallest) & (sizes < largest)
        near = (sizes >= smallest / 1.4 * (stride > 8)) & (sizes < largest * 1.4)
        for face in np.flatnonzero(near):
            reach = scene.boxes[face, 2:] * 0.3
            left, top = ((centres[face] - reach) // stride).clip(0).astype(int)
            right, bottom = ((centres[face] + reach) // stride + 1).clip(0).astype(int)
            role[top:bottom, left:right] = -1
        for face in sorted(np.flatnonzero(answers), key=lambda face: -sizes[face]):
            centre, extent = centres[face] / stride, scene.boxes[face, 2:] / stride
            reach = (extent * 0.25).clip(0.75, 1.5)
            left, top = np.ceil(centre - reach - 0.5).clip(0).astype(int)
            right, bottom = (
                (np.floor(centre + reach - 0.5) + 1).clip(0, (columns, rows)).astype(int)
            )
            points = np.concatenate(
                [centre, np.log(extent), scene.landmarks[face].ravel() / stride]
            )
            for row in range(top, bottom):
                for column in range(left, right):
                    role[row, column] = 1
                    target[row, column] = points - (column, row, 0, 0, *(column, row) * 5)
        roles.append(role.ravel())
        targets.append(target.reshape(-1, 14))
    return np.concatenate(roles), np.concatenate(targets)


class Mosaics:
    """Draws one training picture with its targets."""

    def __init__(self, scenes: Sequence[Scene], weights: Sequence[float]) -> None:
        self._scenes = scenes
        self._odds = np.divide(weights, np.sum(weights))

    def __call__(self, rng: np.random.Generator) -> tuple[NDArray[np.generic], ...]:
        mosaic = _mosaic(self._scenes, self._odds, rng)
        return (mosaic.image, *cell_targets(mosaic))
