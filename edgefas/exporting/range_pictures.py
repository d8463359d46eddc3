"""Makes synthetic pictures that widen a transformer's INT8 ranges during calibration.

One camera's footage leaves many channels near zero that a phone, a print or another room activates.
The parity gate sees the same footage, so it would not notice that they are then clipped.
"""

import numpy as np
from numpy.typing import NDArray

from edgefas.graphs.golden_inputs import golden_inputs

_COUNT = 64


def _altered(picture: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.float64]:
    """Return the picture rotated, zoomed or tiled, in other colours and with another contrast."""
    size = len(picture)
    steps = np.arange(size) * 2 ** rng.uniform(-1.5, 1.5)
    rows, columns = ((steps + rng.integers(size)).astype(int) % size for _ in range(2))
    moved = np.rot90(picture, int(rng.integers(4)))[np.ix_(rows, columns)][..., rng.permutation(3)]
    contrast = 2 ** rng.uniform(-1.5, 1.5) * rng.choice([1, 1, 1, -1])
    return (moved - moved.mean()) * contrast + rng.uniform(50, 200) + rng.normal(0, 15, 3)


def varied(pictures: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Make pictures that differ widely from these. The same input always gives the same result.

    Args:
        pictures: The calibration pictures, (N, size, size, 3).

    Returns:
        A few dozen pictures of the same size: altered copies with noise, stripes or borders.
    """
    rng, size = np.random.default_rng(0), pictures.shape[1]
    golden, (y, x) = golden_inputs(size), np.indices((size, size, 1))[:2]
    results = []
    for index in range(_COUNT):
        source = golden if index % 4 == 0 else pictures
        picture = _altered(source[rng.integers(len(source))], rng)
        if rng.random() < 0.3:
            picture += rng.normal(0, rng.uniform(3, 25), picture.shape)
        if rng.random() < 0.3:
            picture += rng.uniform(10, 50) * np.sin(rng.normal() * x + rng.normal() * y)
        if rng.random() < 0.3:
            depth = np.minimum(np.minimum(x, size - x), np.minimum(y, size - y))
            is_frame = np.abs(depth - rng.uniform(0, size / 4)) < rng.uniform(2, size / 8)
            picture = np.where(is_frame, rng.choice([0, 255]), picture)
        results.append(picture.clip(0, 255).astype(np.uint8))
    return np.array(results)
