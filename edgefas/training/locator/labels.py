"""Boxes and landmarks for training pictures: the data set's own where given, else YuNet's."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.boxes import overlaps
from edgefas.errors import ModelError
from edgefas.training.camera import Image
from edgefas.training.locator.mosaics import Scene

_SURE = 0.75
_DOUBTFUL = 0.4


class Teacher:
    """Labels pictures with a YuNet file."""

    def __init__(self, path: Path) -> None:
        try:
            self._yunet = cv2.FaceDetectorYN.create(str(path), "", (32, 32), _DOUBTFUL)
        except cv2.error as error:
            raise ModelError(f"{path} is not a YuNet ONNX file. Check the path.") from error

    def _detect(self, image: Image) -> NDArray[np.float32]:
        self._yunet.setInputSize(image.shape[1::-1])
        faces = self._yunet.detect(image)[1]
        return np.empty((0, 15), np.float32) if faces is None else np.asarray(faces, np.float32)

    def label(self, image: Image, given: NDArray[np.float32] | None = None) -> Scene:
        """`given` holds the picture's true boxes as rows of x, y, w, h, invalid."""
        faces = self._detect(image)
        boxes, landmarks, scores = faces[:, :4], faces[:, 4:14].reshape(-1, 5, 2), faces[:, 14]
        if given is None:
            return Scene(image, boxes, landmarks, scores >= _SURE)
        known = np.full((len(given), 5, 2), np.nan, np.float32)
        for face, overlap in enumerate(overlaps(given[:, :4], boxes)):
            if overlap.max(initial=0) > 0.5 and scores[overlap.argmax()] >= _SURE:
                known[face] = landmarks[overlap.argmax()]
        return Scene(image, given[:, :4], known, given[:, 4] == 0)
