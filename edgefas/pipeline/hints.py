"""Describes a capture, and chooses what the person can do when its verdict is uncertain.

Nothing here changes a verdict. The limits on the light, the detail and the pose each lie where
about one live face in twenty is worse, on the training and validation cameras.
"""

import math
from collections.abc import Sequence

from edgefas.pipeline.boxes import BOX, LANDMARKS
from edgefas.pipeline.scores import FaceScores
from edgefas.results import FaceQuality, Hint, Reason

_MAX_TURN, _MAX_TILT = 0.22, 12
_MIN_BRIGHTNESS, _MAX_GLARE, _MIN_SHARPNESS = 50, 0.03, 0.2
_MIN_VISIBLE, _MIN_SURROUNDINGS = 0.9, 1.5
_SMALL_FACE = 64
"""A face below this many pixels is enlarged so much for the network that it looks blurred."""
_BY_REASON = {
    Reason.OUT_OF_FRAME: Hint.MOVE_BACK,
    Reason.TOO_SMALL: Hint.COME_CLOSER,
    Reason.TOO_DARK: Hint.FIND_LIGHT,
    Reason.TOO_BRIGHT: Hint.FIND_LIGHT,
    Reason.MONOCHROME: Hint.FIND_LIGHT,
    Reason.NOISY: Hint.FIND_LIGHT,
    Reason.INVALID_SCORE: Hint.FACE_CAMERA,
}


def _pose(points: Sequence[float]) -> tuple[float | None, float | None]:
    """Return the head's turn and tilt, or None twice if there are no usable landmarks."""
    right_eye, left_eye, nose, *mouth = map(complex, points[::2], points[1::2])
    eyes, across = (right_eye + left_eye) / 2, left_eye - right_eye
    down = sum(mouth) / 2 - eyes
    area = abs(across) * abs(down)
    if not 0 < area < math.inf:
        return None, None
    turn = ((nose - eyes).conjugate() * down).imag / area
    tilt = math.degrees(math.atan2(across.imag, across.real))
    return (turn, tilt) if math.isfinite(turn) else (None, None)


def describe_quality(scores: FaceScores) -> FaceQuality:
    """Return the measurements of a capture, with 0 for any that is not finite."""
    _, _, width, height = scores.face[BOX]
    measured = math.sqrt(max(width * height, 0)), *scores.quality
    size, brightness, glare, sharpness, noise, colour, visible, surroundings = (
        value if math.isfinite(value) else 0.0 for value in measured
    )
    turn, tilt = _pose(scores.face[LANDMARKS])
    return FaceQuality(
        size, brightness, glare, sharpness, noise, colour, visible, surroundings, turn, tilt
    )


def choose_hint(reason: Reason, quality: FaceQuality, may_be_covered: bool) -> Hint:
    """Choose the one thing that is most likely to make the next frame clear.

    Args:
        reason: Why the face is uncertain.
        quality: The measurements of the capture.
        may_be_covered: Whether the network sees something like a mask on the face.
    """
    if reason in _BY_REASON:
        return _BY_REASON[reason]
    if reason is Reason.BLURRED:
        return Hint.COME_CLOSER if quality.size < _SMALL_FACE else Hint.HOLD_STILL
    # The capture passed every gate, so look for what is least usual about it.
    faults = (
        (quality.visible < _MIN_VISIBLE, Hint.MOVE_BACK),
        # A model with no context view measures no surroundings, and reports 0.
        (0 < quality.surroundings < _MIN_SURROUNDINGS, Hint.MOVE_BACK),
        (abs(quality.turn or 0) > _MAX_TURN, Hint.FACE_CAMERA),
        (abs(quality.tilt or 0) > _MAX_TILT, Hint.FACE_CAMERA),
        (quality.brightness < _MIN_BRIGHTNESS or quality.glare > _MAX_GLARE, Hint.FIND_LIGHT),
        (quality.size < _SMALL_FACE, Hint.COME_CLOSER),
        (quality.sharpness < _MIN_SHARPNESS, Hint.HOLD_STILL),
        (may_be_covered or reason is Reason.UNFAMILIAR, Hint.UNCOVER_FACE),
    )
    # With nothing to point at, other light is what changes the picture most.
    return next((hint for is_found, hint in faults if is_found), Hint.FIND_LIGHT)
