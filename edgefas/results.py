"""Defines what a Detector returns: a Prediction for each frame, and a Face for each face."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from typing import Any, NoReturn, overload

from edgefas.errors import Error


class _Word(str, Enum):
    """An enum whose members print as their values, as with Python 3.11's StrEnum."""

    def __str__(self) -> str:
        return str(self.value)


class Verdict(_Word):
    """The decision on a face or a track. Each member equals its lower-case name.

    Attributes:
        LIVE: A real person is in front of the camera (a bona fide presentation).
        SPOOF: It is a presentation attack, such as a print, a screen or a mask.
        UNCERTAIN: Neither can be said. A Reason tells why.

    Example:
        assert edgefas.Verdict.LIVE == "live"
    """

    LIVE = "live"
    SPOOF = "spoof"
    UNCERTAIN = "uncertain"


class Reason(_Word):
    """Why a face is uncertain. Each member equals its lower-case name.

    Attributes:
        OUT_OF_FRAME: Too much of the face's box lies outside the frame.
        TOO_SMALL: The face is smaller than the detector's `min_face_size`.
        TOO_DARK: The face is underexposed.
        TOO_BRIGHT: Too much of the face is overexposed.
        MONOCHROME: The picture is grey or infrared.
        BLURRED: The face has too little fine detail.
        NOISY: The face has too much pixel noise.
        INVALID_SCORE: A score is NaN or infinite.
        UNFAMILIAR: The face is unlike all the data that the model was fitted to.
        AMBIGUOUS: The scores say neither live nor spoof clearly enough.

    Example:
        for face in edgefas.Detector().predict("photo.jpg"):
            if face.reason is edgefas.Reason.TOO_SMALL:
                print("Please come closer.")
    """

    OUT_OF_FRAME = "out_of_frame"
    TOO_SMALL = "too_small"
    TOO_DARK = "too_dark"
    TOO_BRIGHT = "too_bright"
    MONOCHROME = "monochrome"
    BLURRED = "blurred"
    NOISY = "noisy"
    INVALID_SCORE = "invalid_score"
    UNFAMILIAR = "unfamiliar"
    AMBIGUOUS = "ambiguous"


class Hint(_Word):
    """What the person can do about an uncertain verdict. Each member equals its lower-case name.

    Attributes:
        COME_CLOSER: The face is too small, or shows too little detail for its size.
        MOVE_BACK: The face fills the picture, or is cut off by its edge.
        FIND_LIGHT: The light is too weak, too strong or without colour.
        HOLD_STILL: The face is blurred.
        FACE_CAMERA: The head is turned or tilted, or is not in front of the camera.
        UNCOVER_FACE: Something may cover the face, such as a mask, sunglasses or a hand.
        MOVE_SLIGHTLY: The picture does not change. Only a track or a decision has this hint.
        ONE_AT_A_TIME: More than one person was seen. Only a decision has this hint.

    Example:
        for face in edgefas.Detector().predict("photo.jpg"):
            if face.hint:
                print(face.hint.message)
    """

    COME_CLOSER = "come_closer"
    MOVE_BACK = "move_back"
    FIND_LIGHT = "find_light"
    HOLD_STILL = "hold_still"
    FACE_CAMERA = "face_camera"
    UNCOVER_FACE = "uncover_face"
    MOVE_SLIGHTLY = "move_slightly"
    ONE_AT_A_TIME = "one_at_a_time"

    @property
    def message(self) -> str:
        """A short English sentence to show to the person."""
        return _MESSAGES[self]


_MESSAGES = {
    Hint.COME_CLOSER: "Come closer.",
    Hint.MOVE_BACK: "Move back a little.",
    Hint.FIND_LIGHT: "Find good, even light.",
    Hint.HOLD_STILL: "Hold still.",
    Hint.FACE_CAMERA: "Face the camera.",
    Hint.UNCOVER_FACE: "Uncover your face.",
    Hint.MOVE_SLIGHTLY: "Move your head a little.",
    Hint.ONE_AT_A_TIME: "One person at a time, please.",
}


class TruthError(Error, TypeError):
    """A result was tested as if it were true or false.

    That is refused, since `if detector.predict(frame): unlock()` would let a photograph in.
    """


def _plain(value: object) -> object:
    if isinstance(value, _Word):
        return value.value
    return plain_fields(value) if is_dataclass(value) else value


def plain_fields(result: Any) -> dict[str, Any]:
    """Return a result's fields and its `is_live` as plain values, ready for JSON.

    Args:
        result: A dataclass. A field that its repr hides, such as a picture, is left out.
    """
    record = {f.name: _plain(getattr(result, f.name)) for f in fields(result) if f.repr}
    return record | ({"is_live": result.is_live} if hasattr(result, "is_live") else {})


@dataclass(frozen=True)
class FaceQuality:
    """The measurements of a face's capture. None of them is evidence that the face is live.

    Attributes:
        size: The square root of the box's area, in pixels.
        brightness: The face's mean luma, from 0 to 255.
        glare: The share of its pixels that are overexposed.
        sharpness: Its fine detail over its contrast. A usual face has 0.2 to 0.5.
        noise: The standard deviation of its pixel noise, in luma levels.
        colour: The mean difference between its colour channels, which is 0 for a grey picture.
        visible: The share of the box that lies in the frame.
        surroundings: The side of the scene around the face that the network saw, in face sizes.
        turn: How far the nose lies from the face's midline, towards the picture's right, in
            distances between the eyes. It is near 0 for a frontal face, and None without landmarks.
        tilt: The slope of the eyes, in degrees clockwise. It is None without landmarks.

    Example:
        for face in edgefas.Detector().predict("photo.jpg"):
            print(face.quality.brightness, face.quality.sharpness, face.quality.turn)
    """

    size: float = 0
    brightness: float = 0
    glare: float = 0
    sharpness: float = 0
    noise: float = 0
    colour: float = 0
    visible: float = 0
    surroundings: float = 0
    turn: float | None = None
    tilt: float | None = None


@dataclass(frozen=True)
class Face:
    """One face in one frame, with its verdict and scores.

    A Face is neither true nor false, so `if face:` raises an error. Test `face.is_live`.

    Attributes:
        verdict: Live, spoof or uncertain.
        reason: Why the face is uncertain, or None if it is live or a spoof.
        live_probability: The classifier's estimate, from 0 to 1. It ignores the quality of the
            capture and the confidence, so decide by `is_live`.
        confidence: Minus the smallest squared Mahalanobis distance to the model's Gaussians.
            The lower it is, the less the face is like the data that the model was fitted to.
        nearest: The name of the nearest Gaussian, or None if the features were not finite.
        uncertainty: The variance that the network predicts for this face (DisE's variance).
        box: x, y, width and height, in the frame's pixels.
        landmarks: (x, y) of the person's right eye, left eye, nose, and right and left mouth
            corner. It is None if the caller gave the box.
        hint: What the person can do if the verdict is uncertain, and otherwise None.
        quality: The measurements of the capture.

    Example:
        face = edgefas.Detector().predict("photo.jpg")[0]
        print(face.is_live, face.verdict, face.reason, face.box)
    """

    verdict: Verdict
    reason: Reason | None
    live_probability: float
    confidence: float
    nearest: str | None
    uncertainty: float
    box: tuple[float, float, float, float]
    landmarks: tuple[tuple[float, float], ...] | None
    hint: Hint | None = None
    quality: FaceQuality = FaceQuality()

    @property
    def is_live(self) -> bool:
        """Whether the verdict is live. It is False for both spoof and uncertain."""
        return self.verdict is Verdict.LIVE

    def to_dict(self) -> dict[str, Any]:
        """Return the fields and `is_live` as plain values, ready for JSON.

        Example:
            import json

            face = edgefas.Detector().predict("photo.jpg")[0]
            print(json.dumps(face.to_dict()))
        """
        return plain_fields(self)

    def __bool__(self) -> NoReturn:
        raise TruthError("A Face is neither true nor false. Test face.is_live.")


@dataclass(frozen=True)
class Prediction(Sequence[Face]):
    """The faces in one frame, as a sequence of Face that is empty if there are none.

    A Prediction is neither true nor false, so `if prediction:` raises an error.

    Attributes:
        faces: The faces, largest first, or in the order of the boxes that the caller gave.

    Example:
        prediction = edgefas.Detector().predict("photo.jpg")
        if len(prediction) == 1 and prediction[0].is_live:
            print("One live person")
    """

    faces: tuple[Face, ...]

    @overload
    def __getitem__(self, index: int) -> Face: ...
    @overload
    def __getitem__(self, index: slice) -> "Prediction": ...
    def __getitem__(self, index: int | slice) -> "Face | Prediction":
        return Prediction(self.faces[index]) if isinstance(index, slice) else self.faces[index]

    def __iter__(self) -> Iterator[Face]:
        return iter(self.faces)

    def __len__(self) -> int:
        return len(self.faces)

    def __bool__(self) -> NoReturn:
        raise TruthError(
            "A Prediction is neither true nor false. Test len(prediction), then each face.is_live."
        )
