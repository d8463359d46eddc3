"""Describes the part of a camera's picture in which faces count."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from pydantic import ConfigDict, RootModel, ValidationError, model_validator

from edgefas._helpers.schema import explain
from edgefas.errors import InputError

_EDGES = {"left": 0, "top": 0, "right": 1, "bottom": 1}
_MAX_CORNERS = 1000
_MIN_AREA = 1e-6
_FORMS = (
    "write a rectangle as {left: 0.2, top: 0, right: 0.8, bottom: 1}, or a polygon as a list of "
    "three or more [x, y] corners"
)


def _share(value: object) -> float:
    """Read a share of the picture's width or height, such as 0.25 or "25%"."""
    text = str(value).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError("write each value as a number such as 0.25, or as 25%") from None
    if not 0 <= share <= 1:
        raise ValueError(
            f"{text} is not a share of the picture, from 0 to 1. Divide pixels by the picture's "
            "width or height, or write a percentage as 25%"
        )
    return share


def _rectangle(edges: Mapping[object, object]) -> list[tuple[float, float]]:
    if not edges or edges.keys() - _EDGES.keys():
        raise ValueError(_FORMS)
    left, top, right, bottom = (_share(edges.get(name, whole)) for name, whole in _EDGES.items())
    if left >= right or top >= bottom:
        raise ValueError(
            "left must be less than right, and top less than bottom. All four are measured from "
            "the picture's top left corner"
        )
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _polygon(corners: Any) -> list[tuple[float, float]]:
    # Four bare numbers are refused, since they could be x, y, w, h or two corners.
    is_list = isinstance(corners, list | tuple) and 3 <= len(corners) <= _MAX_CORNERS
    if not (is_list and all(isinstance(c, list | tuple) and len(c) == 2 for c in corners)):
        raise ValueError(_FORMS)
    points = [(_share(x), _share(y)) for x, y in corners]
    starts = np.array(points)
    steps = np.roll(starts, -1, 0) - starts

    def sides(ends: Any) -> Any:
        """Return on which side of each edge (row) each point (column) lies, as a sign."""
        offsets = ends[None] - starts[:, None]
        return np.sign((steps[:, None, ::-1] * offsets * (1, -1)).sum(2).round(12))

    straddles = sides(starts) * sides(starts + steps) < 0
    if (straddles & straddles.T).any():
        raise ValueError("its edges cross. List the corners in their order around it")
    if cv2.contourArea(starts.astype(np.float32)) < _MIN_AREA:
        raise ValueError("its corners lie on one line, so no face could be inside")
    return points


class Zone(RootModel[tuple[tuple[float, float], ...]]):
    """A polygon in the upright picture. A face whose box has its centre outside is ignored.

    It is written as a list of [x, y] corners, or as a mapping with any of `left`, `top`, `right`
    and `bottom`. Each value is a share of the picture's width or height, from its top left corner,
    so a zone stays in place when the camera's resolution changes.

    Attributes:
        root: The corners, as shares.

    Raises:
        pydantic.ValidationError: It is not written so, has no area, or its edges cross.
    """

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _from_either_form(cls, value: object) -> object:
        return _rectangle(value) if isinstance(value, Mapping) else _polygon(value)

    def holds(self, box: Sequence[float], size: tuple[int, int]) -> bool:
        """Say whether a face is in the zone.

        Args:
            box: The face's x, y, width and height, in pixels.
            size: The upright frame's width and height.

        Returns:
            Whether the box's centre is inside or on an edge. A centre beyond the frame counts as
            being on the frame's edge.
        """
        centre = ((np.array(box[:2]) + np.array(box[2:]) / 2) / size).clip(0, 1)
        return cv2.pointPolygonTest(np.array(self.root, np.float32), centre.tolist(), False) >= 0


def as_zone(given: object) -> Zone:
    """Check a zone that a caller gave.

    Args:
        given: A Zone, or one written as in a site's config.

    Raises:
        InputError: It is not written so, has no area, or its edges cross.
    """
    try:
        return given if isinstance(given, Zone) else Zone.model_validate(given)
    except ValidationError as error:
        raise InputError(f"Cannot use a zone: {explain(error)}") from None
