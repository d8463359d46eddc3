"""Crops, resizes and turns a training picture while keeping its face's box and landmarks true."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.augmentation.camera import Image
from edgefas.pipeline.boxes import BOX, LANDMARKS, MIRRORED_LANDMARKS


@dataclass(frozen=True)
class Patch:
    """A part of a picture around one face. No method changes the patch in place.

    Attributes:
        image: The pixels.
        face: The face's box and landmarks in `image`, as a row of `edgefas.pipeline.boxes`.
    """

    image: Image
    face: NDArray[np.float32]

    @property
    def centre(self) -> NDArray[np.float32]:
        """The x and y of the centre of the face's box."""
        return self.face[:2] + self.face[2:4] / np.float32(2)

    @property
    def face_size(self) -> float:
        """The side of a square with the area of the face's box, in pixels."""
        return float(np.sqrt(self.face[2] * self.face[3]))

    def _moved(self, image: Image, matrix: NDArray[np.float64]) -> "Patch":
        """Pair `image` with the face as a 2 x 3 `matrix` moves it. The box stays upright."""
        linear, shift = matrix[:, :2], matrix[:, 2]
        extent = self.face[2:4] * np.linalg.norm(linear, axis=0)
        face = self.face.copy()
        face[BOX] = *(linear @ self.centre + shift - extent / 2), *extent
        face[LANDMARKS] = (self.face[LANDMARKS].reshape(5, 2) @ linear.T + shift).ravel()
        return Patch(image, face)

    def around(self, margins: NDArray[np.floating] | float) -> "Patch":
        """Crop to the face's box with margins.

        Args:
            margins: The left, top, right and bottom margins in face sizes, or one for all sides.
        """
        reach = np.broadcast_to(margins, 4) * self.face_size
        last = np.subtract(self.image.shape[1::-1], 1)
        left, top = np.floor(self.face[:2] - reach[:2]).clip(0, last).astype(int)
        right, bottom = np.ceil(self.face[:2] + self.face[2:4] + reach[2:]).clip(1).astype(int)
        image = self.image[top:bottom, left:right]
        return self._moved(image, np.array([[1.0, 0, -left], [0, 1, -top]]))

    def at_most(self, face_size: float) -> "Patch":
        """Shrink the patch if its face is larger than `face_size` pixels."""
        if self.face_size <= face_size:
            return self
        return self._resized(face_size / self.face_size)

    def _resized(self, scale: NDArray[np.floating] | float) -> "Patch":
        old = np.array(self.image.shape[1::-1])
        new = np.rint(old * scale).clip(1).astype(int)
        image = np.asarray(cv2.resize(self.image, new.tolist(), interpolation=cv2.INTER_AREA))
        return self._moved(image, np.column_stack([np.diag(new / old), [0, 0]]))

    def squeezed(self, ratio: float) -> "Patch":
        """Imitate pixels that are not square: a `ratio` below 1 cuts the width, else the height."""
        return self._resized(np.minimum([ratio, 1 / ratio], 1))

    def beside_face(self, rng: np.random.Generator) -> "Patch":
        """Move the box onto background: to the farthest from the face of four random places."""
        extent = self.face[2:4] * rng.uniform(0.5, 0.9)
        room = np.subtract(self.image.shape[1::-1], extent).clip(0)
        corners = rng.uniform(-0.3, 1.3, (4, 2)).clip(0, 1) * room
        face = np.full_like(self.face, np.nan)
        face[BOX] = *max(corners, key=lambda c: np.abs(c + extent / 2 - self.centre).max()), *extent
        return Patch(self.image, face)

    def mirrored(self) -> "Patch":
        """Flip the patch from left to right, and swap the left and right landmarks."""
        matrix = np.array([[-1.0, 0, self.image.shape[1]], [0, 1, 0]])
        patch = self._moved(np.asarray(cv2.flip(self.image, 1)), matrix)
        patch.face[LANDMARKS] = patch.face[LANDMARKS].reshape(5, 2)[MIRRORED_LANDMARKS].ravel()
        return patch

    def turned(self, degrees: float) -> "Patch":
        """Rotate the patch anticlockwise by `degrees` about the centre of the face."""
        matrix = np.asarray(cv2.getRotationMatrix2D(self.centre.tolist(), degrees, 1), np.float64)
        size = self.image.shape[1::-1]
        image = cv2.warpAffine(self.image, matrix, size, borderMode=cv2.BORDER_REFLECT)
        return self._moved(np.asarray(image), matrix)
