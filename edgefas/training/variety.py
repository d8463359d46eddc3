"""Paints ordinary things that a small data set lacks: stripes, door frames, side light, masks.

They are painted on live faces and attacks alike, so none of them becomes a cue.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.augmentation.camera import Image, log_uniform
from edgefas.augmentation.patches import Patch

# These outlines are in units of the face's box, measured from its top left corner.
_TORSO = np.array(
    [(0.2, 1.08), (0.5, 1.2), (0.8, 1.08), (1.6, 1.35), (1.9, 3), (-0.9, 3), (-0.6, 1.35)]
)
_MEDICAL_MASK = np.array(
    [
        *[(0.03, 0.52), (0.3, 0.52), (0.5, 0.46), (0.7, 0.52), (0.97, 0.52)],
        *[(0.9, 0.82), (0.68, 1.0), (0.5, 1.03), (0.32, 1.0), (0.1, 0.82)],
    ]
)
_MASK_COLOURS = ((225, 195, 150), (235, 230, 228), (35, 32, 32), (190, 205, 150))


def _in_pixels(patch: Patch, points: NDArray[np.floating]) -> NDArray[np.int32]:
    """Convert points from face boxes, measured from the box's top left corner, to pixels."""
    return np.rint(patch.face[:2] + points * patch.face[2:4]).astype(np.int32)


def _filled(patch: Patch, outline: NDArray[np.floating]) -> Image:
    """Return a mask that is 255 inside the polygon and 0 outside."""
    mask = np.zeros(patch.image.shape[:2], np.uint8)
    return np.asarray(cv2.fillPoly(mask, [_in_pixels(patch, outline)], [255], cv2.LINE_AA))


def _person(patch: Patch) -> Image:
    """Return a rough mask of the head and the shoulders."""
    centre, corner = _in_pixels(patch, np.array([(0.5, 0.42), (1.15, 1.17)]))
    mask = _filled(patch, _TORSO)
    return np.asarray(
        cv2.ellipse(mask, centre.tolist(), (corner - centre).tolist(), 0, 0, 360, [255], -1)
    )


def _blend(patch: Patch, paint: Image, mask: Image, softness: float) -> Patch:
    """Apply `paint` where `mask` is 255. `softness` is the width of the edge, in face sizes."""
    reach = int(softness * patch.face_size) + 1
    share = cv2.blur(mask, (reach, reach)).astype(np.float32) / 255
    return Patch(np.asarray(cv2.blendLinear(paint, patch.image, share, 1 - share)), patch.face)


def _light_on_face(patch: Patch) -> float:
    """Return the face's brightness as a factor, which is about 1 in good light."""
    return float(np.clip(patch.around(0).image.mean() / 130, 0.25, 1.1))


def striped_clothes(patch: Patch, rng: np.random.Generator) -> Patch:
    """Paint stripes or checks on the shoulders, which look like a screen's moire."""
    height, width = patch.image.shape[:2]
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
    period = max(patch.face_size * log_uniform(rng, 0.04, 0.35), 2.5)
    angle = rng.choice([0, np.pi / 2]) + rng.normal(0, 0.15)
    folds = np.sin((x + y / 2) * float(rng.uniform(2, 6) / patch.face_size)) * rng.uniform(0, 3)
    pattern = np.zeros((height, width), np.float32)
    directions = [angle, angle + np.pi / 2] if rng.random() < 0.35 else [angle]
    for direction in directions:
        along = x * float(np.cos(direction)) + y * float(np.sin(direction))
        pattern += (np.sin(along * (2 * np.pi / period) + folds) * 1.5 + 0.5).clip(0, 1)
    dark, pale = rng.uniform(10, 90, 3), rng.uniform(150, 230) + rng.normal(0, 15, 3)
    cloth = (dark + pattern[..., None] / len(directions) * (pale - dark)) * _light_on_face(patch)
    paint = cv2.addWeighted(cloth.clip(0, 255).astype(np.uint8), 0.75, patch.image, 0.25, 0)
    return _blend(patch, paint, _filled(patch, _TORSO + rng.normal(0, 0.04, _TORSO.shape)), 0.06)


def frame_behind_head(patch: Patch, rng: np.random.Generator) -> Patch:
    """Paint a door frame or a window, which is like a screen's edge but lies behind the person."""
    width = rng.uniform(2.1, 3.5)
    left = 0.5 - width * rng.uniform(0.15, 0.85)
    right = left + width
    is_door = rng.random() < 0.55
    top, bottom = -rng.uniform(0.1, 1.2), 4 if is_door else rng.uniform(0.5, 1.4)
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    outline = _in_pixels(patch, corners + rng.normal(0, 0.025, (4, 2)))
    paint = patch.image.copy()
    if rng.random() < (0.3 if is_door else 0.8):
        shade = rng.choice([rng.uniform(190, 255), rng.uniform(20, 120)], p=(0.7, 0.3))
        cv2.fillConvexPoly(paint, outline, (shade + rng.normal(0, 10, 3)).tolist(), cv2.LINE_AA)
        paint = np.asarray(cv2.addWeighted(paint, 0.7, patch.image, 0.3, 0))
    wood = rng.uniform(20, 220) * rng.choice([(1, 1, 1), (0.5, 0.75, 1)])
    thickness = int(patch.face_size * log_uniform(rng, 0.04, 0.2)) + 1
    cv2.polylines(paint, [outline], True, wood.tolist(), thickness, cv2.LINE_AA)
    return _blend(patch, cv2.blur(paint, (2, 2)), 255 - _person(patch), 0.08)


def phone_beside_head(patch: Patch, shown: Image, rng: np.random.Generator) -> Patch:
    """Paint a phone that shows a part of `shown`. Only a screen around the face is an attack."""
    width = rng.uniform(0.6, 1.3)
    left = 0.5 - width / 2 + rng.choice([-1, 1]) * (width / 2 + rng.uniform(0.45, 0.9))
    top = rng.uniform(-0.5, 0.9)
    corners = np.array([(0, 0), (1, 0), (1, 1.6), (0, 1.6)]) * width + (left, top)
    outline = corners + rng.normal(0, 0.03, (4, 2))
    paint = cv2.convertScaleAbs(cv2.resize(shown, patch.image.shape[1::-1]), alpha=1.3)
    rim = int(patch.face_size * rng.uniform(0.08, 0.2)) + 1
    cv2.polylines(paint, [_in_pixels(patch, outline)], True, [25] * 3, rim, cv2.LINE_AA)
    return _blend(patch, paint, _filled(patch, outline), 0.02)


def medical_mask(patch: Patch, rng: np.random.Generator) -> Patch:
    """Paint a pleated cloth over the nose and the mouth. The face keeps its label."""
    colour = np.add(_MASK_COLOURS[rng.integers(len(_MASK_COLOURS))], rng.normal(0, 10, 3))
    grey = cv2.cvtColor(patch.image, cv2.COLOR_BGR2GRAY)
    shading = cv2.blur(grey, (int(patch.face_size / 5) + 1,) * 2).astype(np.float32)
    shading = np.sqrt(shading / max(patch.around(0).image.mean(), 1))
    rows = np.arange(len(grey), dtype=np.float32)[:, None] / patch.face[3]
    shading *= 1 + rng.uniform(0, 0.08) * np.sin(rows * rng.uniform(40, 70))
    cloth = (shading[..., None] * colour * _light_on_face(patch) * 0.9).clip(0, 255)
    outline = _MEDICAL_MASK + rng.normal(0, 0.015, _MEDICAL_MASK.shape) + (0, rng.normal(0, 0.03))
    return _blend(patch, cloth.astype(np.uint8), _filled(patch, outline), 0.02)


def other_surroundings(patch: Patch, other: Patch, rng: np.random.Generator) -> Patch:
    """Put a live person into the surroundings of `other`, whose own face they then hide.

    A few dozen rooms are too few to learn that a room says nothing about liveness. The seam is
    wide and soft, since a sharp one would look like a cut-out photograph.
    """
    scale = patch.face_size / other.face_size * rng.uniform(0.6, 1)
    matrix = np.column_stack([scale * np.eye(2), patch.centre - scale * other.centre])
    size = patch.image.shape[1::-1]
    room = np.asarray(cv2.warpAffine(other.image, matrix, size, borderMode=cv2.BORDER_REFLECT))
    gain = np.sqrt((patch.image.mean() + 1) / (room.mean() + 1))
    reach = int(0.3 * patch.face_size) + 1
    person = np.asarray(cv2.dilate(_person(patch), np.ones((reach, reach), np.uint8)))
    return _blend(patch, cv2.convertScaleAbs(room, alpha=gain), 255 - person, 0.3)


def side_light(patch: Patch, rng: np.random.Generator) -> Patch:
    """Light the person from one side, in a window's or a lamp's colour, and often darken the skin.

    Skin's gloss does not depend on its tone. So dark skin shows strong highlights in the light's
    own colour, which a network would otherwise take for the glare on a screen.
    """
    height, width = patch.image.shape[:2]
    x = ((np.arange(width) - patch.centre[0]) / patch.face[2]).astype(np.float32)
    y = ((np.arange(height) - patch.centre[1]) / patch.face[3]).astype(np.float32)[:, None]
    grey = cv2.cvtColor(patch.image, cv2.COLOR_BGR2GRAY).astype(np.float32) + 4
    near, wide = ((int(share * patch.face_size) + 1,) * 2 for share in (0.03, 0.3))
    # What is brighter than its neighbourhood mostly stands out, and so catches the light first.
    relief = (cv2.blur(grey, near) / cv2.blur(grey, wide) - 1).clip(-0.6, 0.4)
    toward = float(rng.choice([-1, 1])) * x + float(rng.normal(-0.1, 0.25)) * y
    facing = toward + float(rng.normal(0, 0.13)) + 0.4 * relief
    lit = (0.5 + 0.5 * np.tanh(facing * rng.uniform(3, 12)))[..., None]
    colour = np.exp(rng.normal(0.06, 0.14) * np.array([1, 0.1, -0.8]) + rng.normal(0, 0.03, 3))
    shadow, key = rng.uniform(0.3, 0.85), rng.uniform(1, 2) * colour
    skin = np.ones(3)
    if rng.random() < 0.6:
        skin = np.minimum(rng.uniform(0.3, 0.7) / _light_on_face(patch), 1) ** np.array(
            [1.1, 1.1, 1]
        )
    head = np.exp(-(np.minimum((x / 0.52) ** 2 + (y / 0.58) ** 2, 4) ** 3))
    gloss = head * np.exp(-(((facing - rng.uniform(0.25, 0.5)) / rng.uniform(0.1, 0.25)) ** 2))
    gloss *= (0.45 + 4 * relief).clip(0) * rng.uniform(0, 150)
    paint = patch.image * (shadow + lit * (key - shadow).astype(np.float32))
    paint = paint * skin.astype(np.float32) + gloss[..., None] * colour.astype(np.float32)
    room = patch.image * (1 + (lit - 0.5) * rng.uniform(0, 0.7)) * rng.uniform(0.5, 1.1)
    behind = Patch(room.clip(0, 255).astype(np.uint8), patch.face)
    return _blend(behind, paint.clip(0, 255).astype(np.uint8), _person(patch), 0.25)


def raised_hand(patch: Patch, rng: np.random.Generator) -> Patch:
    """Paint a hand near the face.

    In recorded data fingers mostly hold a phone, so a network would learn that a hand means an
    attack.
    """
    size, paint = patch.face_size, patch.image.copy()
    cheeks = patch.around(-0.25).image
    skin = (cheeks if cheeks.size else paint).mean((0, 1)) * rng.uniform(0.85, 1.35)
    side = rng.choice([-1, 1])
    palm = patch.centre + size * np.array([side * rng.uniform(0.3, 1.3), rng.uniform(0.2, 1.3)])
    heading = -np.pi / 2 - side * rng.uniform(-0.4, 1.7)

    def limb(start: NDArray[np.floating], angle: float, length: float, width: float) -> None:
        tip = start + size * length * np.array([np.cos(angle), np.sin(angle)])
        ends = np.rint([start, tip]).astype(int).tolist()
        for share, shade in ((1, 0.65), (0.75, 0.85), (0.4, 1)):
            thickness = int(share * width * size) + 1
            cv2.line(paint, ends[0], ends[1], (skin * shade).tolist(), thickness, cv2.LINE_AA)

    across, fan = np.array([-np.sin(heading), np.cos(heading)]), rng.uniform(0, 0.25)
    for finger in np.arange(4) - 1.5:
        length = rng.uniform(0.6, 0.9) if rng.random() < 0.65 else 0.35
        limb(palm + across * finger * 0.14 * size, heading + finger * fan, length, 0.15)
    limb(palm, heading + side * rng.uniform(0.6, 1.3), 0.55, 0.17)
    limb(palm, (heading + np.pi + rng.normal(0, 0.3)), 1.6, 0.45)
    return Patch(np.asarray(cv2.GaussianBlur(paint, (0, 0), 0.4)), patch.face)
