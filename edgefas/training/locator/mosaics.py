"""Makes the locator's training pictures: mosaics of turned, squeezed and scaled scenes."""

import itertools
import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.augmentation.camera import Image, log_uniform
from edgefas.pipeline.boxes import MIRRORED_LANDMARKS
from edgefas.pipeline.locator import Locator
from edgefas.training.locator import effects
from edgefas.training.locator.sampling import mine_regions
from edgefas.training.locator.scene import Scene, box_centres, box_sizes

SIDE = 320
# Tiles along a side, how often that grid is drawn, and the sizes of the face in a tile.
_GRIDS = ((1, 0.16, (100, 420)), (2, 0.42, (30, 140)), (3, 0.42, (15, 72)))
_FACE_SHARE, _HARD_NEGATIVE_SHARE = 0.7, 0.17


def warp(
    scene: Scene,
    linear: NDArray[np.float64],
    shift: NDArray[np.float64],
    size: tuple[int, int],
    fill: Sequence[int] = (0, 0, 0),
) -> Scene:
    """Move every point p of a scene to `linear @ p + shift`.

    Args:
        scene: The picture and its faces.
        linear: A 2 x 2 matrix. It may mirror.
        shift: x and y, in pixels of the result.
        size: The width and height of the result.
        fill: The colour of what lies outside the picture.

    Returns:
        The new picture with the faces that are in view. A face that is largely cut off is not sure.
    """
    (a, b), (c, d) = linear.tolist()
    determinant = a * d - b * c
    level = min(max(int(-math.log2(abs(determinant)) / 2 + 0.3), 0), len(scene.pyramid) - 1)
    scaled = linear * 2**level
    # OpenCV puts pixel centres, not corners, at whole coordinates.
    matrix = np.column_stack([scaled, shift + scaled.sum(1) / 2 - 0.5])
    image = np.asarray(cv2.warpAffine(scene.pyramid[level], matrix, size, borderValue=fill))

    # A face is an oval, so its new box is the one around the oval, not around the old corners.
    extent = np.sqrt(scene.boxes[:, 2:] ** 2 @ (linear**2).T)
    corner = box_centres(scene.boxes) @ linear.T + shift - extent / 2
    inside = np.minimum(corner + extent, size) - np.maximum(corner, 0)
    visible = (np.maximum(inside, 0) / np.maximum(extent, 1e-3)).prod(1)
    keep = visible > 0.15
    landmarks = scene.landmarks[keep] @ linear.T + shift
    landmarks = landmarks[:, MIRRORED_LANDMARKS] if determinant < 0 else landmarks
    sure = scene.sure & (visible > 0.55)
    return Scene(image, np.hstack([corner, extent])[keep], landmarks, sure[keep])


def _random_pose(rng: np.random.Generator, scale: float, any_way_up: bool) -> NDArray[np.float64]:
    """Draw a matrix that scales, mirrors, tilts by up to 55 degrees and squeezes up to 2.2 to 1."""
    choice = rng.random()
    degrees = rng.uniform(-55, 55) if choice < 0.24 else rng.normal(0, 10) if choice < 0.6 else 0
    angle = rng.uniform(0, 2 * math.pi) if any_way_up else math.radians(degrees)
    squeeze = math.exp(rng.uniform(-0.4, 0.4) if rng.random() < 0.16 else rng.normal(0, 0.05))
    mirror = -1 if rng.random() < 0.5 else 1
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    return np.array(
        [[cos * mirror * squeeze, -sin * squeeze], [sin * mirror / squeeze, cos / squeeze]]
    )


class Mosaics:
    """Draws training pictures, in which most tiles are cut around a face.

    Args:
        scenes: The labelled pictures. At least one has a sure face.
        weights: How often each picture is drawn, relative to the others.
        start: The locator that training continues from, whose mistakes are drawn more often.
    """

    def __init__(
        self, scenes: Sequence[Scene], weights: Sequence[float], start: Locator | None = None
    ) -> None:
        self._scenes, self._totals = scenes, np.cumsum(weights)
        self._faces, self._hard_negatives = mine_regions(scenes, weights, start)

    def _any_scene(self, rng: np.random.Generator) -> Scene:
        return self._scenes[self._totals.searchsorted(rng.random() * self._totals[-1])]

    def _tile(self, rng: np.random.Generator, size: tuple[int, int], face_size: float) -> Scene:
        choice = rng.random()
        is_face = choice < _FACE_SHARE
        regions = self._faces if is_face else self._hard_negatives
        if regions and choice < _FACE_SHARE + _HARD_NEGATIVE_SHARE:
            scene, box = regions.draw(rng, face_size)
            centre, scale = box[:2] + box[2:] / 2, face_size / math.sqrt(box[2] * box[3])
        else:
            scene = self._any_scene(rng)
            centre = rng.uniform(0.15, 0.85, 2) * scene.image.shape[1::-1]
            scale = log_uniform(rng, 0.5, 3)
        linear = _random_pose(rng, scale, not len(scene.boxes) and rng.random() < 0.4)
        fill = [0, 0, 0] if rng.random() < 0.6 else rng.integers(0, 256, 3).tolist()
        return warp(scene, linear, rng.uniform(0.25, 0.75, 2) * size - linear @ centre, size, fill)

    def _add_effects(self, tile: Scene, rng: np.random.Generator) -> Image:
        """Paint over the tile's largest face, in place, and return a copy in poor light."""
        # Background gets the same effects, or they would become signs of a face.
        box = np.tile(tile.image.shape[1::-1], 2) * rng.uniform(0.15, 0.5, 4)
        choice = rng.random()
        if tile.sure.any():
            face = (box_sizes(tile.boxes) * tile.sure).argmax()
            box = tile.boxes[face]
            if choice > 0.93 and np.isfinite(tile.landmarks[face]).all():
                effects.draw_mask(tile.image, tile.landmarks[face], rng)
        if choice < 0.16:
            effects.occlude(tile.image, box, self._any_scene(rng).image, rng)
        lit = effects.shade(tile.image, box, rng) if rng.random() < 0.17 else tile.image
        return effects.photograph(lit, rng)

    def __call__(self, rng: np.random.Generator) -> tuple[Image, Scene]:
        """Draw one mosaic.

        Args:
            rng: The source of every random choice.

        Returns:
            The picture to train on, and the same scene before its light and quality were changed.
        """
        count, _, face_sizes = _GRIDS[rng.choice(len(_GRIDS), p=[grid[1] for grid in _GRIDS])]
        cuts = (np.arange(1, count) + rng.uniform(-0.2, 0.2, (2, count - 1))) * SIDE / count
        columns, rows = (itertools.pairwise([0, *side, SIDE]) for side in cuts.astype(int).tolist())
        image, clean = np.empty((2, SIDE, SIDE, 3), np.uint8)
        boxes, landmarks, sure = [], [], []
        for (left, right), (top, bottom) in itertools.product(columns, rows):
            tile = self._tile(rng, (right - left, bottom - top), log_uniform(rng, *face_sizes))
            image[top:bottom, left:right] = self._add_effects(tile, rng)
            clean[top:bottom, left:right] = tile.image
            boxes.append(np.add(tile.boxes, (left, top, 0, 0)))
            landmarks.append(np.add(tile.landmarks, (left, top)))
            sure.append(tile.sure)
        return image, Scene(clean, *map(np.concatenate, (boxes, landmarks, sure)))
