"""Finds quantiles with a confidence bound that holds for any distribution and sample size."""

import bisect
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

CERTAINTY = 0.9
"""The confidence level of the bound."""


class Quantile(NamedTuple):
    """A threshold, and whether there was enough data to guarantee its rate.

    Attributes:
        value: The threshold.
        tracks: The number of independent tracks that it was found on.
    """

    value: float
    tracks: int
    is_bounded: bool
    """Whether, with CERTAINTY, a frame of a new track exceeds it at no more than the rate."""


def tracks_needed(rate: float, thresholds: int = 1) -> int:
    """Return the fewest tracks with which `upper_quantile` claims a bound.

    Args:
        rate: The share of frames that may exceed the threshold.
        thresholds: How many thresholds share that rate.
    """
    count = math.ceil(math.log(1 - CERTAINTY) / math.log1p(-rate))
    # Each further threshold needs fewer tracks than the first does.
    counts = range(thresholds * count + 1)
    return bisect.bisect_left(counts, thresholds - 1, count, key=lambda n: _allowed_above(n, rate))


def binomial_quantile(count: int, rate: float, level: float) -> int:
    """Return the smallest k with P(Binomial(count, rate) <= k) > level."""
    k = np.arange(count)
    steps = np.log((count - k) / (k + 1) * rate / (1 - rate))
    masses = np.exp(count * math.log1p(-rate) + np.concatenate([[0], steps.cumsum()]))
    return int(masses.cumsum().searchsorted(level, "right"))


def _allowed_above(count: int, rate: float) -> int:
    """Return the largest k with P(Binomial(count, rate) <= k) <= 1 - CERTAINTY, or -1."""
    return binomial_quantile(count, rate, 1 - CERTAINTY) - 1


def upper_quantile(
    values: ArrayLike, tracks: NDArray[np.intp], rate: float, thresholds: int = 1
) -> Quantile:
    """Find the value that at most `rate` exceed.

    One random frame of each track gives independent samples, whose order statistic carries the
    bound. The plain quantile of all frames is a floor, and stands alone where tracks are too few.

    Args:
        values: A score for each frame.
        tracks: Each frame's track.
        rate: The share that may exceed the result.
        thresholds: How many thresholds share the rate. Each of the others lies above all frames,
            on a score of its own, and so uses up one of the samples that may exceed this one.

    Returns:
        The value, and whether it carries the bound.
    """
    numbers = np.asarray(values, float)
    plain = float(np.quantile(numbers, 1 - rate, method="higher"))
    shuffled = np.random.default_rng(0).permutation(len(numbers))
    independent = np.sort(numbers[shuffled[np.unique(tracks[shuffled], return_index=True)[1]]])
    allowed = _allowed_above(len(independent), rate) - (thresholds - 1)
    if allowed < 0:
        return Quantile(plain, len(independent), False)
    return Quantile(max(plain, float(independent[-1 - allowed])), len(independent), True)
