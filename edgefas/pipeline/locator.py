"""Loads the network that finds faces, and plans the scales at which a frame is searched."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgefas._helpers import limits
from edgefas._helpers.files import StrPath, checked_path
from edgefas.errors import InputError, ModelError, needs_extra
from edgefas.graphs.networks import LOCATOR_OUTPUTS, Network

BUILT_IN = Path(__file__).parents[1] / "models" / "locator.onnx"
MIN_LOCATOR_FACE = 16
"""The smallest face that the locator finds, in pixels of its input."""
MAX_LOCATOR_FACE = 384
"""The largest face that the locator finds, in pixels of its input."""
SMALL_FRAME = 480
"""The first level never shrinks a frame's longer side below this many pixels."""
_WINDOW_REACH = 0.9
"""A search near a face reaches this many of its longer sides from its centre, or a little more."""
_MAX_WINDOW_SHARE = 0.6
_YUNET = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"


class Canvas(NamedTuple):
    """The layout of the locator's input: an image pyramid, with each level below the last.

    Attributes:
        width: The canvas's width, a multiple of 32.
        height: The canvas's height, a multiple of 32.
        levels: The top row, width and height of each scaled copy of the frame.
    """

    width: int
    height: int
    levels: tuple[tuple[int, int, int], ...]


def check_min_face_size(size: object) -> None:
    """Raise an InputError unless the locator can look for faces from this size up."""
    if not (isinstance(size, int | float | np.number) and MIN_LOCATOR_FACE <= size < 1e5):
        raise InputError(f"min_face_size is {MIN_LOCATOR_FACE} pixels or more, not {size!r}.")


def _padded(size: int) -> int:
    return -(-size // 32) * 32


@lru_cache(maxsize=256)
def plan_canvas(width: int, height: int, min_face_size: float) -> Canvas:
    """Choose the scales at which the locator searches a frame.

    The first level is fine enough for the smallest wanted face. Levels at a third of the size are
    added until the largest possible face is small enough for the locator.

    Args:
        width: The frame's width in pixels.
        height: The frame's height in pixels.
        min_face_size: The size of the smallest face to find, in the frame's pixels.
    """
    scale = min(1, max(MIN_LOCATOR_FACE / min_face_size, SMALL_FRAME / max(width, height)))
    levels, top = [], 0
    while True:
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        levels.append((top, *size))
        top += _padded(size[1])
        if min(size) <= MAX_LOCATOR_FACE:
            return Canvas(_padded(levels[0][1]), top, tuple(levels))
        scale /= 3


def plan_window(
    width: int, height: int, min_face_size: float, boxes: Sequence[Sequence[float]]
) -> tuple[tuple[int, int, int, int], Canvas] | None:
    """Choose the part of a frame in which to look for faces whose places are roughly known.

    The part has the scale of the whole frame's first level and starts on that level's grid, so the
    locator gives much the same boxes in both.

    Args:
        width: The frame's width in pixels.
        height: The frame's height in pixels.
        min_face_size: As for `plan_canvas`.
        boxes: The x, y, width and height of where each face should be.

    Returns:
        The part's left, top, right and bottom edge, which are even, and its canvas. It is None if
        the whole frame would cost little more.
    """
    whole = plan_canvas(width, height, min_face_size)
    edges, sides = [], []
    for axis, (side, scaled) in enumerate(zip((width, height), whole.levels[0][1:], strict=True)):
        spans = [(box[axis] + box[axis + 2] / 2, _WINDOW_REACH * max(box[2:])) for box in boxes]
        cell = 32 * side / scaled
        first = max(math.floor(min(middle - reach for middle, reach in spans) / cell), 0)
        last = math.ceil(max(middle + reach for middle, reach in spans) / cell)
        low, high = 2 * round(first * cell / 2), min(2 * round(last * cell / 2), side // 2 * 2)
        edges.append((low, high))
        sides.append(min(round((high - low) * scaled / side), 32 * (last - first)))
    (left, right), (top, bottom) = edges
    part = Canvas(_padded(sides[0]), _padded(sides[1]), ((0, sides[0], sides[1]),))
    is_large = part.width * part.height > _MAX_WINDOW_SHARE * whole.width * whole.height
    return None if is_large or min(sides) < 1 else ((left, top, right, bottom), part)


def _fetch_yunet() -> Path:
    """Return the path of YuNet in the Hugging Face cache, and download it only if it is missing."""
    with needs_extra("yunet"):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    try:
        # hf_hub_download asks the hub for a newer version, even when the file is in the cache.
        cached = try_to_load_from_cache(*_YUNET)
        return Path(cached if isinstance(cached, str) else hf_hub_download(*_YUNET))
    except Exception as error:  # The hub's errors share no base class.
        raise ModelError(
            f"Cannot download YuNet ({type(error).__name__}). Fetch {_YUNET[1]} from "
            f"https://huggingface.co/{_YUNET[0]} and pass its path as the locator."
        ) from error


@dataclass(frozen=True)
class Locator:
    """A network that finds faces and their landmarks.

    Attributes:
        network: The network, whose outputs have YuNet's layout.
        threshold: The lowest score that counts as a face.
    """

    network: Network
    threshold: float

    @classmethod
    def load(cls, source: StrPath | None = None) -> "Locator":
        """Load a locator.

        Args:
            source: An ONNX file, or "yunet" for OpenCV's YuNet, which is downloaded on first use.
                The default is the built-in locator.

        Raises:
            InputError: `source` is not a path, or is "yunet" and the `yunet` extra is missing.
            ModelError: The file cannot be fetched or read, or is not a face locator.
        """
        path = (
            BUILT_IN
            if source is None
            else _fetch_yunet()
            if source == "yunet"
            else checked_path(source, "locator")
        )
        try:
            if path.stat().st_size > limits.MODEL_BYTES:
                raise ModelError(f"{path} is past the limit of {limits.MODEL_BYTES:,} bytes.")
            data = path.read_bytes()
        except OSError as error:
            raise ModelError(
                f"Cannot read the locator {path}: {error.strerror}. Give an ONNX file or 'yunet'."
            ) from error
        if source == "yunet" and hashlib.sha256(data).hexdigest() != YUNET_SHA256:
            raise ModelError(f"{path} does not have YuNet's checksum. Delete it and try again.")
        graph = data
        if source is not None:
            from edgefas.graphs.yunet import adapt_locator

            graph = adapt_locator(data, str(path))
        # Our locators' scores estimate the box's IoU with the face. YuNet's scores are higher.
        return cls(Network(graph, LOCATOR_OUTPUTS), 0.6 if graph is data else 0.7)
