"""Makes synthetic prints and replays from live pictures, since recorded attacks lack variety."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.augmentation import camera
from edgefas.augmentation.camera import Image, log_uniform
from edgefas.augmentation.patches import Patch

SYNTHETIC_LABELS = ("print", "replay")
_SKIN = np.array([120, 145, 195])


def _grid(image: Image) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    height, width = image.shape[:2]
    return np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]


def _wave(image: Image, rng: np.random.Generator, period: float) -> NDArray[np.float32]:
    """Return the phase of slightly bent stripes at each pixel."""
    x, y = _grid(image)
    angle = rng.uniform(0, np.pi)
    bend = rng.normal(0, 0.25, 2) / max(image.shape)
    along_x = x * float(np.cos(angle)) + x * x * float(bend[0])
    along_y = y * float(np.sin(angle)) + y * y * float(bend[1])
    return np.asarray((along_x + along_y) * (2 * np.pi / period), np.float32)


def _glare(patch: Patch, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return the light that a lamp or a window adds when a shiny surface reflects it."""
    x, y = _grid(patch.image)
    centre = (patch.centre + rng.normal(0, 0.5, 2) * patch.face_size).tolist()
    angle = rng.uniform(0, np.pi)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    u = ((x - centre[0]) * cos + (y - centre[1]) * sin) / log_uniform(rng, 0.1, 0.8)
    v = ((y - centre[1]) * cos - (x - centre[0]) * sin) / log_uniform(rng, 0.2, 2.5)
    u, v = (u / patch.face_size) ** 2, (v / patch.face_size) ** 2
    spread = u + v if rng.random() < 0.6 else np.minimum(np.maximum(u, v), 3) ** 4
    return np.asarray(np.exp(-np.minimum(spread, 20)) * rng.uniform(25, 130), np.float32)


def _reproduce(
    patch: Patch, label: str, room: Image, has_edge: bool, rng: np.random.Generator
) -> Image:
    """Return the picture as a screen shows it or a printer prints it."""
    has_grain, has_glare = rng.random() < 0.45, rng.random() < 0.5
    # With no edge and no other trace it would only be a live face on another camera.
    has_grain = has_grain or not (has_edge or (has_glare and rng.random() < 0.6))
    size = patch.face_size
    image = np.asarray(cv2.GaussianBlur(patch.image, (0, 0), size * log_uniform(rng, 0.003, 0.012)))
    levels = np.linspace(0, 1, 256)[:, None]
    if label == "replay":  # a camera's tone curve twice over, and a backlight's colour
        image = camera.saturate(image, log_uniform(rng, 0.75, 1.6))
        tone = levels + rng.uniform(0.2, 1) * (levels**2 * (3 - 2 * levels) - levels)
        white = rng.uniform(1, 1.5) * np.exp(rng.normal([0.14, -0.02, -0.02], 0.07))
        black = rng.uniform(0, 0.12) * np.exp(rng.normal([0.3, 0, 0], 0.2))
    else:  # ink reaches neither black nor the full gamut
        image = camera.saturate(image, rng.uniform(0.55, 1.15))
        tone = levels ** np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.08, 3))
        white = rng.uniform(0.75, 1.1) * np.exp(rng.normal(0, 0.05, 3))
        black = rng.uniform(0.04, 0.2) * np.exp(rng.normal(0, 0.15, 3))
    light = camera.apply_curves(image, black + tone * (white - black)).astype(np.float32)

    if label == "replay" and has_grain:  # moire
        phase = _wave(image, rng, max(size * log_uniform(rng, 0.025, 0.15), 2.2))
        shifts = np.float32(rng.choice([0, 2.1])) * np.arange(3, dtype=np.float32)
        light *= 1 + rng.uniform(0.025, 0.1) * np.sin(phase[..., None] + shifts)
    if label == "print" and has_grain:  # halftone dots
        period = max(size * log_uniform(rng, 0.02, 0.045), 2.2)
        dots = np.sin(_wave(image, rng, period)) * np.sin(_wave(image, rng, period))
        light += (255 - light) * (dots * rng.uniform(0.04, 0.14))[..., None]
    if has_glare:
        light += _glare(patch, rng)[..., None]
    if label == "replay" and rng.random() < 0.4:  # the room, mirrored in the glass
        light += np.float32(rng.uniform(0.08, 0.3)) * room[:, ::-1]
    return light.clip(0, 255).astype(np.uint8)


def _outline(
    corners: NDArray[np.floating], grow: NDArray[np.floating] | float
) -> NDArray[np.int32]:
    """Return a quadrilateral's corners, each moved outward by `grow` pixels."""
    outward = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    return np.rint(corners + outward * grow).astype(np.int32)


def _with_controls(
    picture: Image, corners: NDArray[np.floating], rng: np.random.Generator
) -> Image:
    """Draw a gallery's bars, with rows of icons, along the top and the foot of a screen."""
    shown, shade = picture.copy(), float(rng.choice([15, 240], p=(0.65, 0.35)))
    for edge, across in ((corners[:2], corners[:1:-1]), (corners[2:], corners[1::-1])):
        depth = (across - edge) * rng.uniform(0.04, 0.14)
        bar = np.rint([*edge, *(edge + depth)[::-1]]).astype(np.int32)
        cv2.fillConvexPoly(shown, bar, [shade] * 3, cv2.LINE_AA)
        start, end = edge + depth / 2
        radius = int(np.linalg.norm(depth[0]) * rng.uniform(0.08, 0.2)) + 1
        for place in np.linspace(0.12, 0.88, rng.integers(6)):
            centre = np.rint(start + place * (end - start)).astype(int).tolist()
            cv2.circle(shown, centre, radius, [255 - shade] * 3, -1, cv2.LINE_AA)
    return shown


def _hold_up(
    patch: Patch, picture: Image, label: str, room: Image, reach: float, rng: np.random.Generator
) -> Image:
    """Draw the picture on a phone, a tablet or a sheet that is held in front of the room."""
    size, (x, y, width, height) = patch.face_size, patch.face[:4].tolist()
    left, right = (
        log_uniform(rng, 0.08, 0.8 * reach) * np.exp(rng.normal(0, 0.35, 2)) * size
    ).tolist()
    top, bottom = rng.uniform(0.15, 1.1 * reach) * size, rng.uniform(0.15, 1.5 * reach) * size
    if rng.random() < 0.2:  # held sideways
        left, right = left + size, right + rng.random() * size
    x0, x1, y0, y1 = x - left, x + width + right, y - top, y + height + bottom
    corners = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]]) - patch.centre
    corners = corners @ (np.eye(2) + rng.normal(0, 0.08) * np.array([[0, 1], [-1, 0]]))
    corners += patch.centre + rng.normal(0, 0.035 * size, (4, 2))

    room_gain = log_uniform(rng, 0.4, 1.1)
    if rng.random() < 0.22:  # Against a window, a screen or a sheet is the darkest thing in view.
        room_gain = rng.uniform(0.9, 1.9)
        picture = np.asarray(cv2.convertScaleAbs(picture, alpha=rng.uniform(0.25, 0.6)))
    scene = np.asarray(cv2.convertScaleAbs(room, alpha=room_gain))
    dark = label == "replay" and rng.random() < 0.88
    rim = np.clip(
        (rng.uniform(5, 55) if dark else rng.uniform(170, 250)) + rng.normal(0, 5, 3), 0, 255
    )
    border = log_uniform(rng, 0.025, 0.16) * size * np.array([1, log_uniform(rng, 1, 4)])
    if label == "print" and rng.random() < 0.5:
        border *= 0
    outer = _outline(corners, border)
    cv2.fillConvexPoly(scene, outer, rim.tolist(), cv2.LINE_AA)
    if dark and rng.random() < 0.5:  # the case's edge catches the light
        cv2.polylines(scene, [outer], True, rng.uniform(40, 160, 1).tolist() * 3, 1, cv2.LINE_AA)
    mask = np.zeros(scene.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, _outline(corners, 0), [1])
    if label == "replay" and rng.random() < 0.3:
        picture = _with_controls(picture, corners, rng)
    cv2.copyTo(picture, mask, scene)
    if rng.random() < 0.55:  # fingers
        side = rng.integers(2)
        start, end = outer[side], outer[3 - side]
        skin, first = _SKIN * rng.uniform(0.3, 1.1), rng.uniform(0.3, 0.7)
        for finger in range(rng.integers(1, 5)):
            tip = start + (end - start) * first + (0, finger * 0.24 * size)
            root = tip + size * rng.normal([0.35 if side else -0.35, 0.15], 0.05)
            ends = np.rint([tip, root]).astype(int).tolist()
            for thickness, shade in ((0.2, 0.7), (0.12, 1.0)):
                cv2.line(
                    scene, *ends, (skin * shade).tolist(), int(thickness * size) + 1, cv2.LINE_AA
                )  # type: ignore[call-overload]
    return np.asarray(cv2.GaussianBlur(scene, (0, 0), max(size * 0.007, 0.45)))


def recapture(
    patch: Patch, label: str, room: Image, reach: float | None, rng: np.random.Generator
) -> Patch:
    """Turn a live face into a print or a replay.

    Args:
        patch: The live face.
        label: "print" or "replay".
        room: A picture to show behind the attack and reflected in its glass.
        reach: Scales how far from the face the attack's edge may lie. With None the attack fills
            the picture and has no edge.
        rng: The source of every random choice.

    Returns:
        The attack, with the face in the same place.
    """
    # A random piece of the room, so that its own face is not always hidden behind the attack.
    top, left = (rng.random(2) * 0.4 * room.shape[:2]).astype(int)
    bottom, right = np.add((top, left), np.ceil(np.multiply(room.shape[:2], 0.6)).astype(int))
    room = np.asarray(cv2.resize(room[top:bottom, left:right], patch.image.shape[1::-1]))
    picture = _reproduce(patch, label, room, reach is not None, rng)
    if reach is not None:
        picture = _hold_up(patch, picture, label, room, reach, rng)
    return Patch(picture, patch.face)
