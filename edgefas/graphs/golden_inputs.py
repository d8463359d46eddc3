"""Made-up pictures on which a network's outputs are known. Bundles rely on them never changing."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from edgefas.graphs.networks import logit_columns

GOLDEN_COUNT = 4


def golden_inputs(size: int) -> NDArray[np.uint8]:
    """(PROBES, size, size, 3). Like photographs they are strongest in their coarse structure, so
    they stay within the ranges that INT8 was calibrated for."""
    total = np.full((GOLDEN_COUNT, size, size, 3), (100, 115, 140))
    for cells, strength in ((2, 96), (5, 80), (11, 48), (29, 24), (64, 12)):
        noise = hashlib.shake_128(bytes([cells])).digest(GOLDEN_COUNT * (cells + 1) ** 2 * 3)
        grid = (
            np.frombuffer(noise, np.uint8)
            .reshape(GOLDEN_COUNT, cells + 1, cells + 1, 3)
            .astype(int)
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


def golden_outputs(features: NDArray[np.float32], head: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each row's features and then its logits, as a bundle stores them."""
    return np.hstack([features, head[:, logit_columns(head.shape[1])]])


def golden_error(outputs: NDArray[np.float32], reference: NDArray[np.float32]) -> float:
    """For rows of the probes over and over. An engine that ignores its input scores 1 or more,
    and so does one whose logits are 3 off.

    This limit has to be wide, since the reference is the network before its weights were rounded.
    The tight limits are those of edgefas.backends.tensorrt.selfcheck.
    """
    errors = outputs.astype(float) - reference[np.arange(len(outputs)) % GOLDEN_COUNT]
    spread = reference[:, :-1].var(0).mean().clip(1e-12)
    return float(
        np.max(
            [np.sqrt(np.square(errors[:, :-1]).mean() / spread), np.abs(errors[:, -1]).max() / 3]
        )
    )
