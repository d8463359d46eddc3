"""Times several implementations of one job side by side."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from edgefas.diagnostics.timing import time_calls

Rivals = Mapping[str, Callable[[], object]]


class Mean(float):
    """The mean time of some calls, in milliseconds. Arithmetic on it gives a plain float.

    Attributes:
        times: The time of each call.
        median: Their median.
        p99: Their 99th percentile.
    """

    times: Sequence[float]
    median: float
    p99: float

    def __new__(cls, times: Sequence[float]) -> "Mean":
        """Summarise `times`, which holds at least one."""
        mean = super().__new__(cls, np.mean(times))
        mean.times = times
        mean.median, mean.p99 = np.percentile(times, [50, 99]).tolist()
        return mean


def describe(milliseconds: float, unit: str = "ms") -> str:
    """Write a time as text. A `Mean` is followed by its p99 and its median.

    Args:
        milliseconds: The time.
        unit: "ms" or "us".
    """
    factor = 1000 if unit == "us" else 1
    text = f"{factor * milliseconds:.4g} {unit}"
    if isinstance(milliseconds, Mean):
        text += f" [p99 {factor * milliseconds.p99:.4g}, median {factor * milliseconds.median:.4g}]"
    return text


def race(rivals: Rivals, seconds: float, rounds: int = 5, **settings: int) -> dict[str, Mean]:
    """Time the implementations in turns, so that a slow spell of the machine hits all alike.

    Args:
        rivals: Each implementation by its name.
        seconds: About how long each is timed, over all rounds.
        rounds: How many turns each gets.
        **settings: Further arguments of `time_calls`.

    Returns:
        Each one's mean time, in milliseconds.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            time.sleep(0.15)  # The previous rival's idle threads are still spinning.
            times[name] += time_calls(call, seconds / rounds, **settings)
    return {name: Mean(values) for name, values in times.items()}


def report(case: str, times: Mapping[str, float], unit: str = "ms") -> None:
    """Print the time of `edgefas`, and each other time with its ratio to that.

    Args:
        case: The title of the line.
        times: The result of `race`, or plain milliseconds.
        unit: "ms" or "us".
    """
    ours = times["edgefas"]
    others = (
        f"{name} {describe(t, unit)} ({t / ours:.2f}x)"
        for name, t in times.items()
        if name != "edgefas"
    )
    print(f"{case}: edgefas {describe(ours, unit)}; {'; '.join(others)}", flush=True)
