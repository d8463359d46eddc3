"""Makes the README's picture and the output below it, and the manual's two charts.

    python docs/pictures/figures.py

Run it after a change of the starter, or of the tables in docs/performance.md and
docs/model-card.md, from which the charts read their numbers. It needs the `bench` extra.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from edgefas.augmentation.patches import Patch
from edgefas.augmentation.synthetic import recapture
from edgefas.diagnostics.scenes import demo_portrait
from edgefas.pipeline.images import ANNOTATED

PICTURES = Path(__file__).resolve().parent
DOCS, README = PICTURES.parent, PICTURES.parents[1] / "README.md"
OUTPUT_BLOCK = re.compile(r"(?<=<!-- output -->\n```text\n)[^`]+(?=```)")
SIDE, GAP, CAPTION_HEIGHT = 300, 8, 32
REPLAY_SEED = 8
"""It gives a phone in a hand that is called a spoof. Most give an overexposed, uncertain face."""
OUR_COLOUR, PEER_COLOUR = "#1f6fb2", "#9aa0a6"
LEVELS = ("lenient", "balanced", "strict")

Row = dict[str, str]


def example_frames() -> dict[str, NDArray[np.uint8]]:
    """Return the portrait, a simulated replay of it and a dark copy, by their file names."""
    portrait = cv2.imread(str(demo_portrait()))
    live = portrait[:SIDE, 75 : 75 + SIDE].copy()
    face = Patch(live, np.array([105, 62, 90, 112], np.float32))
    room = portrait[:SIDE, 340:]  # This part shows no face.
    replay = recapture(face, "replay", room, 0.8, np.random.default_rng(REPLAY_SEED))
    return {
        "portrait.png": live,
        "simulated-replay.png": replay.image,
        "darkened.png": live // 10,
    }


def judge_examples() -> tuple[Image.Image, str]:
    """Run `edgefas predict`. Return its annotated pictures side by side, and what it printed."""
    frames = example_frames()
    words = ["edgefas", "predict", *frames, "--save", "annotated"]
    sheet = Image.new("RGB", (len(frames) * (SIDE + GAP) - GAP, SIDE + CAPTION_HEIGHT), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(17)
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in frames.items():
            cv2.imwrite(f"{folder}/{name}", frame)
        printed = subprocess.check_output([sys.executable, "-m", *words], cwd=folder, text=True)
        for index, name in enumerate(frames):
            left = index * (SIDE + GAP)
            with Image.open(Path(folder, "annotated", name + ANNOTATED)) as annotated:
                sheet.paste(annotated, (left, 0))
            pen.text((left + SIDE / 2, SIDE + CAPTION_HEIGHT / 2), name, "black", font, "mm")
    return sheet, f"$ {' '.join(words)}\n{printed}"


def read_table(page: str, heading: str) -> list[Row]:
    """Return the rows of the first Markdown table that has this column, as cells by heading."""
    for table in re.findall(r"(?:^\|.*\n?)+", page, re.M):
        headings, _, *rows = (
            [cell.strip() for cell in re.sub("[`*]", "", line).strip().strip("|").split("|")]
            for line in table.splitlines()
        )
        if heading in headings:
            return [dict(zip(headings, row, strict=True)) for row in rows]
    raise ValueError(f"No table has the column {heading!r}.")


def read_column(rows: list[Row], heading: str) -> NDArray[np.float64]:
    """Return the first number in each cell of a column."""
    numbers = [re.search(r"\d[\d,]*\.?\d*", row[heading]) for row in rows]
    if not all(numbers):
        raise ValueError(f"A cell in the column {heading!r} has no number.")
    return np.array([float(number[0].replace(",", "")) for number in numbers if number])


def _name_case(row: Row) -> str:
    """Join a row's first two cells. A bare count gets its column's word, as in "8 faces"."""
    (_, first), (heading, second), *_ = row.items()
    if second.isdigit():
        second += " " + (heading.removesuffix("s") if second == "1" else heading).lower()
    return ", ".join(filter(None, [first, second]))


def _tidy(axes: Axes, title: str, names: list[str]) -> None:
    """Name the bars, and leave out the scale, since each bar carries its own number."""
    axes.set_title(title, loc="left", fontsize="medium", fontweight="bold")
    axes.set_yticks(range(len(names)), names)
    axes.set(xticks=[], ylim=(len(names) - 0.5, -0.5), xmargin=0.16)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def speed_chart(page: str) -> Figure:
    """Draw edgefas's time beside the peer's for each case on the performance page."""
    rows = read_table(page, "edgefas, ms")
    figure = Figure((7, 0.7 + 0.5 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for name, colour, shift in (("edgefas", OUR_COLOUR, -0.2), ("Peer", PEER_COLOUR, 0.2)):
        times = read_column(rows, f"{name}, ms")
        bars = axes.barh(np.arange(len(rows)) + shift, times, 0.38, color=colour, label=name)
        axes.bar_label(bars, fmt="{:g} ms", padding=3)
    _tidy(axes, "Time from frame to verdict (shorter is better)", list(map(_name_case, rows)))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def errors_chart(page: str) -> Figure:
    """Draw the model card's two error rates for each level of strictness, and for the peer."""
    rows = read_table(page, "14 test cameras")
    names = [row["14 test cameras"] for row in rows]
    colours = [OUR_COLOUR if name.startswith(LEVELS) else PEER_COLOUR for name in names]
    rates = {
        "Live faces turned away": 100 - read_column(rows, "Live faces let in"),
        "Attacks let in": read_column(rows, "Attacks let in"),
    }
    figure = Figure((7, 0.5 + 0.36 * len(rows)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (title, values) in zip(panels, rates.items(), strict=True):
        bars = axes.barh(range(len(rows)), values, 0.65, color=colours)
        axes.bar_label(bars, fmt="{:.1f}%", padding=3)
        _tidy(axes, title, names)
    return figure


def main() -> None:
    """Write the three pictures, and put the command's output into the README."""
    # With a fixed salt and no date, a chart's file changes only when its numbers do.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "edgefas"})
    for name, chart, page in (
        ("speed.svg", speed_chart, "performance.md"),
        ("errors.svg", errors_chart, "model-card.md"),
    ):
        chart((DOCS / page).read_text()).savefig(PICTURES / name, metadata={"Date": None})
    sheet, output = judge_examples()
    sheet.save(PICTURES / "verdicts.webp", quality=92)
    text, count = OUTPUT_BLOCK.subn(lambda _: output, README.read_text())
    if count != 1:
        sys.exit("The README needs one text block after the comment <!-- output -->.")
    README.write_text(text)
    print(output, end="")


if __name__ == "__main__":
    main()
