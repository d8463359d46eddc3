"""Lays a summary out in words and tables, for the terminal and for the report."""

from typing import NamedTuple

from edgefas.evaluation.counting import NOT_FOUND, Count, LetIn
from edgefas.evaluation.summary import Summary

FIGURES = "Live faces let in", "Attacks let in"
_MEANINGS = {
    "live": "Let in",
    "spoof": "Called an attack",
    "ambiguous": "Neither clearly live nor clearly an attack",
    "unfamiliar": "Unlike what the model was trained on",
    "too_small": "Too far from the camera",
    "too_dark": "Underexposed",
    "too_bright": "Overexposed",
    "blurred": "Too little detail",
    "noisy": "Too much noise",
    "monochrome": "Grey or infrared",
    "out_of_frame": "Partly outside the picture",
    "invalid_score": "The model gave no finite score",
    NOT_FOUND: "The labelled face was not found",
}


class Table(NamedTuple):
    """A table of text.

    Attributes:
        titles: The title of each column.
        rows: The cells of each row.
    """

    titles: tuple[str, ...]
    rows: list[tuple[str, ...]]


def footnote(summary: Summary) -> str:
    """Return the sentences that say what the two figures of `summary` count."""
    empty = summary.empty_frames
    return (
        f"Model {summary.model}, strictness {summary.strictness}. Each face in each frame counts "
        "once, and an uncertain one is turned away."
    ) + (f" Frames with no face, which are not counted: {empty:,}." if empty else "")


def _cell(count: Count) -> str:
    return str(count) if count.faces else "-"


def _cells(figures: LetIn) -> tuple[str, str]:
    return _cell(figures.live), _cell(figures.attacks)


def _main_reason(live: Count) -> str:
    return next((outcome for outcome in live.outcomes if outcome != "live"), "-")


def summary_tables(summary: Summary) -> dict[str, Table]:
    """Lay out the details of a summary.

    Args:
        summary: The result of `summarise`.

    Returns:
        Each table by its heading. One that would say nothing new is left out.
    """
    counts = summary.live.outcomes, summary.attacks.outcomes
    outcomes = [
        (outcome, *(f"{count.get(outcome, 0):,}" for count in counts), _MEANINGS.get(outcome, ""))
        for outcome in counts[0] | counts[1]
    ]
    # The camera that turns the most people away comes first.
    ranked = sorted(summary.cameras.items(), key=lambda c: (not c[1].live.faces, c[1].live.share))
    cameras = [(name, *_cells(figures), _main_reason(figures.live)) for name, figures in ranked]
    kinds = [(kind, str(count)) for kind, count in summary.kinds.items()]
    levels = [(level, *_cells(figures)) for level, figures in summary.levels.items()]
    files = [
        (file.path, file.label, f"{file.wrong:,} of {file.faces:,}", file.outcome)
        for file in summary.worst_files
    ]
    tables = {
        "By reason": Table(("Outcome", "Live faces", "Attacks", "Meaning"), [*outcomes]),
        "By camera": Table(("Camera", *FIGURES, "Main reason"), [*cameras] if cameras[1:] else []),
        "By kind of attack": Table(("Attack", "Let in"), [*kinds] if kinds[1:] else []),
        "By strictness": Table(("Strictness", *FIGURES), [*levels] if outcomes else []),
        "Worst files": Table(("Worst file", "Label", "Wrong", "Mostly"), [*files]),
    }
    return {heading: table for heading, table in tables.items() if table.rows}
