"""A quantile with a finite-sample bound, whatever the distribution."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

CERTAINTY = 0.9


class Quantile(NamedTuple):
    value: float
    tracks: int
    is_bounded: bool
    """Whether, with CERTAINTY, a frame of a new track exceeds it at no more than the rate."""


def tracks_needed(rate: float) -> int:
    return math.ceil(math.log(1 - CERTAINTY) / math.log1p(-rate))


def _allowed_above(count: int, rate: float) -> int:
    """The largest k with P(Binomial(count, rate) <= k) <= 1 - CERTAINTY, or -1."""
    k = np.arange(count)
    steps = np.log((count - k) / (k + 1) * rate / (1 - rate))
    masses = np.exp(count * math.log1p(-rate) + np.concatenate([[0], steps.cumsum()]))
    return int(masses.cumsum().searchsorted(1 - CERTAINTY, "right")) - 1


def upper_quantile(values: ArrayLike, tracks: NDArray[np.intp], rate: float) -> Quantile:
    """The value that at most `rate` exceed.

    One random frame of each track gives independent samples, whose order statistic carries the
    bound. The plain quantile of all frames is a floor, and stands alone where tracks are too few.
    """
    numbers = np.asarray(values, float)
    plain = float(np.quantile(numbers, 1 - rate, method="higher"))
    shuffled = np.random.default_rng(0).permutation(len(numbers))
    independent = np.sort(numbers[shuffled[np.unique(tracks[shuffled], return_index=True)[1]]])
    allowed = _allowed_above(len(independent), rate)
    if allowed < 0:
        return Quantile(plain, len(independent), False)
    return Quantile(max(plain, float(independent[-1 - allowed])), len(independent), True)
