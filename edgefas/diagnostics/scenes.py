"""Makes test frames of several sizes, with any number of faces, from one portrait."""

import math
from importlib import resources
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.backends.cpu import CpuLocator
from edgefas.errors import InputError, needs_extra
from edgefas.pipeline.boxes import BOX
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.locator import Locator
from edgefas.pipeline.policy import MIN_FACE_SIZE

SIZES = {"480p": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080), "4k": (3840, 2160)}


def demo_portrait() -> Path:
    """Return the path of NASA's public-domain portrait of Eileen Collins, from scikit-image.

    Raises:
        MissingExtraError: scikit-image is not installed.
    """
    with needs_extra("bench"):
        return Path(str(resources.files("skimage") / "data" / "astronaut.png"))


class Scenes:
    """Makes frames that show copies of one face.

    Args:
        portrait: A picture of a face. The default is `demo_portrait()`.

    Raises:
        InputError: The picture cannot be read, or has no face.
    """

    def __init__(self, portrait: Path | None = None) -> None:
        frame = as_frame(portrait or demo_portrait())
        found = CpuLocator(Locator.load(), MIN_FACE_SIZE)(frame)
        if not len(found):
            raise InputError(f"No face was found in {portrait}. Give a portrait.")
        self._image, self._box = frame.to_bgr(), found[0, BOX].tolist()

    def frame(self, size: str, faces: int) -> NDArray[np.uint8]:
        """Draw a BGR frame with the faces in a grid. A single face is a quarter of its height.

        Args:
            size: A key of `SIZES`, such as "1080p".
            faces: How many copies of the face to draw.
        """
        width, height = SIZES[size]
        frame = np.full((height, width, 3), 110, np.uint8)
        rows = math.ceil(math.sqrt(faces / 2))
        x, y, w, h = self._box
        for index in range(faces):
            columns = math.ceil(faces / rows)
            across, down = width // columns, height // rows
            scale = min(height / 4 / h, across / 1.45 / w, down / 1.45 / h)
            shift = across / 2 - scale * (x + w / 2), down / 2 - scale * (y + h / 2)
            matrix = np.column_stack([scale * np.eye(2), shift])
            top, left = index // columns * down, index % columns * across
            frame[top : top + down, left : left + across] = cv2.warpAffine(
                self._image, matrix, (across, down), borderMode=cv2.BORDER_REPLICATE
            )
        return frame
