"""Makes the golden inputs: synthetic pictures for which a bundle stores its network's outputs.

The pictures must never change, since every stored bundle relies on them.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from edgefas.graphs.networks import logit_columns

GOLDEN_COUNT = 4


def golden_inputs(size: int) -> NDArray[np.uint8]:
    """Make the golden inputs, which are the same on every machine.

    Like photographs, they are strongest in their coarse structure, so they stay within the ranges
    that INT8 was calibrated for.

    Args:
        size: The side of each picture, in pixels.

    Returns:
        BGR pictures, (GOLDEN_COUNT, size, size, 3).
    """
    total = np.full((GOLDEN_COUNT, size, size, 3), (100, 115, 140))
    for cells, strength in ((2, 96), (5, 80), (11, 48), (29, 24), (64, 12)):
        noise = hashlib.shake_128(bytes([cells])).digest(GOLDEN_COUNT * (cells + 1) ** 2 * 3)
        grid = (
            np.frombuffer(noise, np.uint8)
            .reshape(GOLDEN_COUNT, cells + 1, cells + 1, 3)
            .astype(int)
            - 128
        )
        grid = grid[..., :1] + grid // 5  # The channels differ little, as in a photograph.
        cell, part = np.divmod(np.arange(size) * cells, size)
        for _ in range(2):  # Bilinear upscaling, in integers so that every machine agrees.
            share = part[:, None, None]
            grid = ((grid[:, cell] * (size - share) + grid[:, cell + 1] * share) // size).swapaxes(
                1, 2
            )
        total += grid * strength // 128
    return total.clip(0, 255).astype(np.uint8)


def golden_outputs(features: NDArray[np.float32], head: NDArray[np.float32]) -> NDArray[np.float32]:
    """Join a network's outputs in the layout that a bundle stores.

    Args:
        features: (N, D).
        head: (N, head width).

    Returns:
        For each picture, its features and then its logits.
    """
    return np.hstack([features, head[:, logit_columns(head.shape[1])]])


def golden_error(outputs: NDArray[np.float32], reference: NDArray[np.float32]) -> float:
    """Measure how far outputs on the golden inputs are from the stored ones.

    A limit on this error has to be wide, since the reference is the network before its weights were
    rounded. The tight limits are in `edgefas.backends.tensorrt.selfcheck`.

    Args:
        outputs: Rows from `golden_outputs`, for the golden inputs in order. They may repeat.
        reference: The stored rows, one for each golden input.

    Returns:
        An error with no unit. It is 1 or more for an engine that ignores its input, or whose last
        logit is off by 3.
    """
    errors = outputs.astype(float) - reference[np.arange(len(outputs)) % GOLDEN_COUNT]
    spread = reference[:, :-1].var(0).mean().clip(1e-12)
    return float(
        np.max(
            [np.sqrt(np.square(errors[:, :-1]).mean() / spread), np.abs(errors[:, -1]).max() / 3]
        )
    )
