"""Plots the timings of `edgefas bench` as a bar chart."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from edgefas._helpers.files import atomic_write
from edgefas.diagnostics.timing import Timing


def save_plot(path: Path, title: str, cases: Sequence[tuple[str, Timing]]) -> None:
    """Write a PNG with a bar for each case.

    A bar's length is the median time, divided among the pipeline's steps. Its whisker reaches the
    99th percentile.

    Args:
        path: The file to write.
        title: The chart's title.
        cases: The name and the timing of each case.

    Raises:
        InputError: The path cannot be written.
        MachineError: The disk is full, read-only or failing.
    """
    figure = Figure((9, 1.4 + 0.26 * len(cases)), dpi=130, layout="constrained")
    axes = figure.add_subplot(xlabel="Milliseconds a call: median, and p99", title=title)
    names, timings = zip(*cases, strict=True)
    left = [0.0] * len(cases)
    for stage in dict.fromkeys(
        stage for t in sorted(timings, key=lambda t: -len(t.stages_ms)) for stage in t.stages_ms
    ):
        widths = [t.p50_ms * t.stages_ms.get(stage, 0) / sum(t.stages_ms.values()) for t in timings]
        axes.barh(names, widths, left=left, label=stage)
        left = [start + width for start, width in zip(left, widths, strict=True)]
    axes.hlines(names, left, [t.p99_ms for t in timings], "black", linewidth=1)
    axes.set_ylim(len(cases) - 0.4, -0.6)
    figure.legend(loc="outside right upper", frameon=False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
