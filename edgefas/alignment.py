"""Cuts out the aligned crop of a face that face recognisers expect."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.errors import InputError
from edgefas.given_boxes import locate_in_box
from edgefas.pipeline.boxes import LANDMARKS
from edgefas.pipeline.frames import Color, Frame, as_frame
from edgefas.pipeline.locator import Locator
from edgefas.results import Face

PICTURE_SIZE = 112
_TEMPLATE = np.array([38.2946, 73.5318, 56.0252, 41.5493, 70.7299]) + 1j * np.array(
    [51.6963, 51.5014, 71.7366, 92.3655, 92.2041]
)
"""Where ArcFace and the recognisers after it expect the five landmarks at 112 px, as x + yj."""
_USUAL = np.array([(0.26, 0.39), (0.74, 0.39), (0.5, 0.59), (0.3, 0.74), (0.7, 0.74)])
"""Where the five landmarks of a frontal face lie, as shares of its box."""
_MIN_SIZE, _MAX_SIZE = 16, 2048


def check_picture_size(size: object, name: str) -> None:
    """Raise an InputError unless `size`, the argument called `name`, can be a crop's side."""
    if not (isinstance(size, int | np.integer) and _MIN_SIZE <= size <= _MAX_SIZE):
        raise InputError(f"{name} is a whole number from {_MIN_SIZE} to {_MAX_SIZE}, not {size!r}.")


def _landmarks(frame: Frame, face: Face, locator: Locator | None) -> NDArray[np.floating]:
    """Return the face's own landmarks, or else those found in its box, or else the usual ones."""
    if face.landmarks is not None and np.ptp(face.landmarks, axis=0).max() >= 1:
        return np.array(face.landmarks)
    if (found := locate_in_box(frame, face.box, locator)) is not None:
        return found[LANDMARKS].reshape(5, 2)
    return _USUAL * np.maximum(face.box[2:], 1) + face.box[:2]


def align_face(
    frame: object,
    face: Face,
    size: int = PICTURE_SIZE,
    *,
    color: Color = "bgr",
    locator: Locator | None = None,
) -> NDArray[np.uint8]:
    """Cut out a face, turned and scaled so that its five landmarks fit ArcFace's template.

    It does not look at the verdict. To hand on only a face that passed, use a track's or a
    decision's `best_picture`.

    Args:
        frame: The frame that the face was judged in, as for `Detector.predict`.
        face: One of that frame's faces. If it came from the caller's box it has no landmarks, so
            a locator looks for them there. If it finds none, it goes by the box.
        size: The crop's side in pixels, from 16 to 2048.
        color: The layout of an array: "bgr", "rgb" or "nv12". With "rgb" the crop is RGB too.
        locator: A detector's `locator`, for that search. The default is the built-in one.

    Returns:
        A new (size, size, 3) array of uint8, which is BGR unless `color` is "rgb". What lies
        outside the frame is black.

    Raises:
        InputError: The frame, the face or the size cannot be used.

    Example:
        for face in edgefas.Detector().predict("photo.jpg"):
            if face.is_live:
                print(edgefas.align_face("photo.jpg", face).shape)
    """
    if not isinstance(face, Face):
        raise InputError(
            f"face is one edgefas.Face, such as prediction[0] or track.face, not "
            f"{type(face).__name__}."
        )
    if not isinstance(locator, Locator | None):
        raise InputError("locator is a Detector's, as in locator=detector.locator.")
    check_picture_size(size, "size")
    ready, side = as_frame(frame, color), int(size)
    # In complex numbers a similarity is z -> factor * z + shift, so its fit is a linear regression.
    points, wanted = (
        _landmarks(ready, face, locator) @ np.array([1, 1j]),
        _TEMPLATE * side / PICTURE_SIZE,
    )
    centred = points - points.mean()
    factor = np.vdot(centred, wanted) / np.vdot(centred, centred)
    shift = wanted.mean() - factor * points.mean()
    # Only the part of the frame that the crop can reach is converted to BGR.
    middle = (side * (0.5 + 0.5j) - shift) / factor
    part, left, top = ready.around(middle.real, middle.imag, 0.75 * side / abs(factor) + 2)
    if part is None:
        raise InputError("The face lies outside this frame. Pass the frame that it was found in.")
    shift += factor * complex(left, top)
    matrix = [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    crop = cv2.warpAffine(part.to_bgr(), np.array(matrix), (side, side))
    return np.ascontiguousarray(crop[..., ::-1] if color.lower() == "rgb" else crop, np.uint8)
