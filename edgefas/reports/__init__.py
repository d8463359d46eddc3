"""Provides the figure style and the templates that the self-contained HTML reports share."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edgefas._helpers.files import atomic_write


def new_axes(x: str, y: str) -> Axes:
    """Start a figure whose axes are titled `x` and `y`."""
    axes = Figure((5.4, 3.8), dpi=130, layout="constrained").add_subplot(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def to_png(axes: Axes, names: Sequence[str]) -> bytes:
    """Render a figure as the bytes of a PNG file.

    Args:
        axes: The figure's axes, from `new_axes`.
        names: The legend, with a name for each series in the order of drawing. It may be empty.
    """
    if names:
        legend = axes.legend(
            axes.lines or axes.collections or axes.patches, names, frameon=False, fontsize=8
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # A $ in a user's label must not start a formula.
    data = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(data, format="png")
    return data.getvalue()


def write_page(path: Path, template: str, **content: Any) -> None:
    """Fill in a template and write the page atomically.

    Args:
        path: The HTML file to write.
        template: The name of a template in this folder.
        **content: The template's variables.
    """
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    pages.filters["png"] = lambda data: f"data:image/png;base64,{base64.b64encode(data).decode()}"
    page = pages.get_template(template).render(**content)
    # Galleries show faces, so only the file's owner may read such a page.
    with atomic_write(path, private=bool(content.get("galleries"))) as file:
        file.write(page.encode(errors="replace"))
