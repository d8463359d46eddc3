"""Decides which faces and which pieces of background are drawn for training, and how often."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas._helpers.progress import track
from edgefas.backends.cpu import CpuLocator
from edgefas.pipeline.boxes import BOX, SCORE, overlaps
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.locator import MIN_LOCATOR_FACE, Locator
from edgefas.training.locator.scene import Scene, box_sizes

_MAX_ENLARGEMENT = 2.2
_MIN_SOURCE_SIZE = 12
_MINING_THRESHOLD = 0.2
# A face that scores this much is easy. One that is missed is drawn four times as often.
_EASY_SCORE, _MISSED_WEIGHT = 0.85, 4.0


class Region(NamedTuple):
    """A `box` (x, y, w, h) in a `scene`, around which a tile is cut."""

    scene: Scene
    box: NDArray[np.float32]


class Regions:
    """Draws regions by their weight, among those that have enough pixels for the wanted size.

    Args:
        regions: What can be drawn.
        weights: How often each is drawn, relative to the others.
    """

    def __init__(self, regions: Sequence[Region], weights: Sequence[float]) -> None:
        sizes = box_sizes(np.reshape([region.box for region in regions], (-1, 4)))
        order = np.argsort(-sizes)
        self._regions = [regions[index] for index in order]
        self._negative_sizes, self._totals = -sizes[order], np.cumsum(np.asarray(weights)[order])

    def __len__(self) -> int:
        return len(self._regions)

    def draw(self, rng: np.random.Generator, size: float) -> Region:
        """Draw a region that is to be shown `size` pixels large, or else the largest one."""
        min_size = max(size / _MAX_ENLARGEMENT, _MIN_SOURCE_SIZE)
        last = max(int(self._negative_sizes.searchsorted(-min_size)) - 1, 0)
        return self._regions[self._totals.searchsorted(rng.random() * self._totals[last])]


def mine_regions(
    scenes: Sequence[Scene], weights: Sequence[float], start: Locator | None
) -> tuple[Regions, Regions]:
    """List the faces to train on, and the background that looks like a face (hard negatives).

    Args:
        scenes: The labelled pictures.
        weights: The weight of each picture.
        start: The locator that training continues from, if any. The faces that it scores low are
            drawn more often, and its false faces are the hard negatives.

    Returns:
        The faces, and the hard negatives. Without `start` there are no hard negatives.
    """
    locate = start and CpuLocator(replace(start, threshold=_MINING_THRESHOLD), MIN_LOCATOR_FACE)
    faces, face_weights, negatives, negative_weights = [], [], [], []
    for scene, weight in zip(track(scenes, "Finding hard examples"), weights, strict=True):
        hardness = np.ones(len(scene.boxes))
        if locate:
            found = locate(as_frame(scene.image))
            overlap = overlaps(scene.boxes, found[:, BOX])
            scores = ((overlap > 0.5) * found[:, SCORE]).max(1, initial=0)
            hardness = np.interp(scores, (0.4, _EASY_SCORE), (_MISSED_WEIGHT, 1))
            false = found[overlap.max(0, initial=0) < 0.2]
            negatives += [Region(scene, box) for box in false[:, BOX]]
            negative_weights += (weight * false[:, SCORE]).tolist()
        # A crowd's faces also appear around each other, so each is drawn less often.
        share = weight / max(scene.sure.sum(), 1) ** 0.35
        faces += [Region(scene, box) for box in scene.boxes[scene.sure]]
        face_weights += (share * hardness[scene.sure]).tolist()
    return Regions(faces, face_weights), Regions(negatives, negative_weights)
