"""Made-up pictures on which a network's outputs are known. Bundles rely on them never changing."""

import hashlib

import numpy as np
from numpy.typing import NDArray

PROBES = 4


def probe_views(size: int) -> NDArray[np.uint8]:
    """(PROBES, size, size, 3). Like photographs they are strongest in their coarse structure, so
    they stay within the ranges that INT8 was calibrated for."""
    total = np.full((PROBES, size, size, 3), (100, 115, 140))
    for cells, strength in ((2, 48), (5, 40), (11, 24), (29, 12), (64, 6)):
        noise = hashlib.shake_128(bytes([cells])).digest(PROBES * (cells + 1) ** 2 * 3)
        grid = (
            np.frombuffer(noise, np.uint8).reshape(PROBES, cells + 1, cells + 1, 3).astype(int)
            - 128
        )
        grid = grid[..., :1] + grid // 5  # mostly brightness
        cell, part = np.divmod(np.arange(size) * cells, size)
        for _ in range(2):  # bilinear, in whole numbers, so that every machine agrees
            share = part[:, None, None]
            grid = ((grid[:, cell] * (size - share) + grid[:, cell + 1] * share) // size).swapaxes(
                1, 2
            )
        total += grid * strength // 128
    return total.clip(0, 255).astype(np.uint8)


def relative_error(features: NDArray[np.float32], reference: NDArray[np.float32]) -> float:
    """Of the worst row."""
    errors = np.linalg.norm(features.astype(float) - reference, axis=1)
    return float((errors / np.linalg.norm(reference, axis=1).clip(1e-12)).max())
