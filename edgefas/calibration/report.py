"""Writes a calibration's report as one HTML page, which shows no face."""

from pathlib import Path

import numpy as np

from edgefas.calibration.site import Calibration, Outcome
from edgefas.pipeline.scores import FARTHEST
from edgefas.reports import new_axes, to_png, write_page


def _curves(before: list[Outcome], after: list[Outcome], score: str, title: str) -> bytes:
    axes, names = new_axes(title, "Held-back faces at or below, %"), []
    for when, outcomes, style in (("before", before, ":"), ("after", after, "-")):
        for index, outcome in enumerate(outcomes):
            values = np.sort(
                [getattr(f, score) for f in outcome.judged if f.confidence > -FARTHEST]
            )
            shares = np.linspace(0, 100, len(values) + 1)[1:]
            axes.step(values, shares, style, where="post", color=f"C{index % 10}")
            names.append(f"{outcome.label}, {when}")
    return to_png(axes, names)


def write_report(path: Path, result: Calibration) -> None:
    """Write the notes of `result`, and its verdicts before and after, to the HTML file `path`."""
    figures = {
        title: _curves(result.before, result.after, score, title)
        for score, title in (("confidence", "Confidence"), ("live_probability", "Live probability"))
    }
    write_page(
        path, "calibration.html", model=result.bundle.description, result=result, figures=figures
    )
