"""Times several implementations of one job side by side."""

import statistics
import time
from collections.abc import Callable, Mapping

from edgefas.diagnostics.timing import time_calls

Rivals = Mapping[str, Callable[[], object]]


def race(rivals: Rivals, seconds: float, rounds: int = 5, **settings: int) -> dict[str, float]:
    """Time the implementations in turns, so that a slow spell of the machine hits all alike.

    Args:
        rivals: Each implementation by its name.
        seconds: About how long each is timed, over all rounds.
        rounds: How many turns each gets.
        **settings: Further arguments of `time_calls`.

    Returns:
        Each one's median time, in milliseconds.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            time.sleep(0.15)  # The previous rival's idle threads are still spinning.
            times[name] += time_calls(call, seconds / rounds, **settings)
    return {name: statistics.median(values) for name, values in times.items()}


def report(case: str, times: Mapping[str, float], unit: str = "ms") -> None:
    """Print the time of `edgefas`, and each other time with its ratio to that.

    Args:
        case: The title of the line.
        times: The result of `race`.
        unit: "ms" or "us".
    """
    factor = 1000 if unit == "us" else 1
    ours = times["edgefas"]
    others = (
        f"{name} {factor * t:.4g} {unit} ({t / ours:.2f}x)"
        for name, t in times.items()
        if name != "edgefas"
    )
    print(f"{case}: edgefas {factor * ours:.4g} {unit}; {'; '.join(others)}", flush=True)
