"""Draws faces' boxes and verdicts on a picture."""

from collections.abc import Iterable
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.results import Verdict

_BGR = {Verdict.LIVE: (70, 140, 0), Verdict.SPOOF: (40, 40, 210), Verdict.UNCERTAIN: (0, 115, 175)}


class Mark(Protocol):
    """Anything that `annotate` can draw, such as a Face or a track's event."""

    @property
    def verdict(self) -> Verdict:
        """The verdict, which sets the colour and starts the label."""

    @property
    def reason(self) -> str | None:
        """Why the verdict is uncertain, or None."""

    @property
    def live_probability(self) -> float:
        """The probability that the label shows when there is no reason."""

    @property
    def box(self) -> tuple[float, float, float, float]:
        """The x, y, width and height of the face, in pixels."""


def _label(mark: Mark) -> str:
    number = f"#{mark.track} " if hasattr(mark, "track") else ""
    detail = f": {mark.reason}" if mark.reason else f" {mark.live_probability:.2f}"
    return f"{number}{mark.verdict}{detail}"


def annotate(image: NDArray[np.uint8], marks: Iterable[Mark]) -> NDArray[np.uint8]:
    """Draw a box and a label for each face.

    The label spells out the verdict, so a reader does not need to tell the colours apart. It
    starts with a track's number, and always lies within the picture.

    Args:
        image: A BGR picture, which is not changed.
        marks: The faces of a Prediction, or the events of tracks.

    Returns:
        A copy of the picture with the boxes and labels on it.

    Example:
        import cv2

        image = cv2.imread("photo.jpg")
        cv2.imwrite("marked.jpg", annotate(image, edgefas.Detector().predict(image)))
    """
    image = image.copy()
    height, width = image.shape[:2]
    scale = max(0.45, min(width, height) / 900)
    weight, font = max(1, round(scale * 1.6)), cv2.FONT_HERSHEY_SIMPLEX
    for face in marks:
        x, y, w, h = map(round, face.box)
        colour = _BGR[face.verdict]
        cv2.rectangle(image, (x, y), (x + w, y + h), colour, weight + 1)
        text = _label(face)
        (text_width, _), pad = cv2.getTextSize(text, font, scale, weight)
        fitted = scale * min(0.95 * width / (text_width + 2 * pad), 1)
        (text_width, text_height), pad = cv2.getTextSize(text, font, fitted, weight)
        left = max(min(x, width - text_width - 2 * pad), 0)
        bottom = min(max(y, text_height + 2 * pad), height - 1)
        cv2.rectangle(
            image,
            (left, bottom - text_height - 2 * pad),
            (left + text_width + 2 * pad, bottom),
            colour,
            -1,
        )
        cv2.putText(
            image,
            text,
            (left + pad, bottom - pad),
            font,
            fitted,
            (255, 255, 255),
            weight,
            cv2.LINE_AA,
        )
    return image
