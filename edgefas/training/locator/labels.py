"""Labels training pictures with boxes and landmarks, from the data set or else from YuNet."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.augmentation.camera import Image
from edgefas.backends.cpu import CpuLocator
from edgefas.pipeline.boxes import BOX, LANDMARKS, MIRRORED_LANDMARKS, SCORE, overlaps
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.locator import MIN_LOCATOR_FACE, Locator
from edgefas.training.locator.scene import Scene

_MAX_SIDE = 640
_SURE_SCORE = 0.68
_DOUBTFUL_SCORE = 0.35
_SAME_FACE_IOU = 0.4


def _resized(image: Image, scale: float) -> Image:
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=method))


class Labeller:
    """Labels pictures with a teacher, which sees each one as it is and mirrored at another size.

    Args:
        teacher: The locator whose faces become the labels.
    """

    def __init__(self, teacher: Locator) -> None:
        self._locate = CpuLocator(replace(teacher, threshold=_DOUBTFUL_SCORE), MIN_LOCATOR_FACE)

    def _locate_mirrored(self, image: Image) -> NDArray[np.float32]:
        """Locate faces in a mirrored and resized copy, and map them back onto the picture."""
        copy = _resized(cv2.flip(image, 1), min(_MAX_SIDE / max(image.shape[:2]), 1.6))
        faces = self._locate(as_frame(copy))
        faces[:, :SCORE] *= np.tile(np.divide(image.shape[1::-1], copy.shape[1::-1]), 7)
        faces[:, 0] = image.shape[1] - faces[:, 0] - faces[:, 2]
        points = faces[:, LANDMARKS].reshape(-1, 5, 2)[:, MIRRORED_LANDMARKS]
        faces[:, LANDMARKS] = (points * (-1, 1) + (image.shape[1], 0)).reshape(-1, 10)
        return faces

    def _detect(self, image: Image) -> NDArray[np.float32]:
        """Average the faces found in the picture and in its mirror. One found once is not sure."""
        faces, others = self._locate(as_frame(image)), self._locate_mirrored(image)
        overlap = overlaps(faces[:, BOX], others[:, BOX])
        for face, row in zip(faces, overlap, strict=True):
            if row.max(initial=0) > _SAME_FACE_IOU:
                face[:] = (face + others[row.argmax()]) / 2
            else:
                face[SCORE] = _DOUBTFUL_SCORE
        others[:, SCORE] = _DOUBTFUL_SCORE
        return np.vstack([faces, others[overlap.max(0, initial=0) <= _SAME_FACE_IOU]])

    def label(self, image: Image, given: NDArray[np.float32] | None = None) -> Scene:
        """Label one picture, after shrinking it to at most 640 pixels a side.

        Args:
            image: The picture, uint8 BGR.
            given: Its true boxes, if they are known, as rows of x, y, w, h, invalid.
                The teacher then adds only their landmarks.

        Returns:
            The picture with its faces.
        """
        scale = min(_MAX_SIDE / max(image.shape[:2]), 1)
        image = _resized(image, scale)
        faces = self._detect(image)
        landmarks, sure = faces[:, LANDMARKS].reshape(-1, 5, 2), faces[:, SCORE] >= _SURE_SCORE
        if given is None:
            return Scene(image, faces[:, BOX], landmarks, sure)
        boxes = (given[:, BOX] * scale).astype(np.float32)
        known = np.full((len(given), 5, 2), np.nan, np.float32)
        for face, overlap in enumerate(overlaps(boxes, faces[:, BOX])):
            if overlap.max(initial=0) > 0.5 and sure[overlap.argmax()]:
                known[face] = landmarks[overlap.argmax()]
        return Scene(image, boxes, known, given[:, 4] == 0)
