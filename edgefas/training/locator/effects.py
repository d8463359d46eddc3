"""Makes faces harder to find, with medical masks, occlusions and poor light."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.augmentation import camera
from edgefas.augmentation.camera import Image

_MASK_COLOURS = ((225, 195, 140), (235, 235, 235), (30, 28, 28), (190, 205, 140))
# The outline of a medical mask. The origin is the mouth, x is in units of the distance between
# the eyes, and y in units of the distance from the eyes to the mouth.
_MASK_OUTLINE = np.array(
    [(0, -0.8), (0.45, -0.65), (1, -0.6), (0.92, 0.1), (0.55, 0.55), (0, 0.72)]
)


def draw_mask(image: Image, landmarks: NDArray[np.float32], rng: np.random.Generator) -> None:
    """Paint a pleated medical mask over the nose and mouth of the face with these landmarks."""
    mouth = landmarks[3:].mean(0)
    axes = np.array([landmarks[1] - landmarks[0], mouth - landmarks[:2].mean(0)])
    outline = np.vstack([_MASK_OUTLINE, _MASK_OUTLINE[-2:0:-1] * (-1, 1)])
    outline = outline * rng.uniform(0.9, 1.15, 2) + rng.normal(0, 0.04, outline.shape)
    colour = rng.uniform(0, 255, 3) if rng.random() < 0.25 else rng.choice(_MASK_COLOURS)
    colour = colour * rng.uniform(0.6, 1.05)
    corners = np.rint(outline @ axes + mouth).astype(np.int32)
    cv2.fillPoly(image, [corners], colour.tolist(), cv2.LINE_AA)
    pleats = np.array([[(-0.75, y - 0.1), (0, y), (0.75, y - 0.1)] for y in (-0.3, 0, 0.3)])
    lines = list(np.rint(pleats @ axes + mouth).astype(np.int32))
    cv2.polylines(image, lines, False, (colour * rng.uniform(0.7, 1)).tolist(), 1, cv2.LINE_AA)


def occlude(image: Image, box: NDArray[np.float32], other: Image, rng: np.random.Generator) -> None:
    """Hide up to about half of the face in `box` behind an oval piece of the picture `other`."""
    direction = rng.uniform(0, 2 * np.pi)
    reach = rng.uniform(0.4, 0.7) * np.array([np.cos(direction), np.sin(direction)])
    centre, axes = box[:2] + box[2:] * (0.5 + reach), box[2:] * rng.uniform(0.6, 1.2, 2)
    oval = np.zeros(image.shape[:2], np.uint8)
    cv2.ellipse(oval, (centre.tolist(), axes.tolist(), rng.uniform(0, 180)), (255,), -1)
    # A small piece, enlarged, shows no whole face that would lack a label.
    top, left = (rng.integers(max(side - 40, 1)) for side in other.shape[:2])
    piece = cv2.resize(other[top : top + 40, left : left + 40], image.shape[1::-1])
    cv2.copyTo(piece, oval, image)


def shade(image: Image, box: NDArray[np.float32], rng: np.random.Generator) -> Image:
    """Darken the face in `box` against its surroundings, and light it from one side."""
    steps = np.linspace(0.5 / 24, 1 - 0.5 / 24, 24)
    x = (steps * image.shape[1] - box[0]) / box[2] - 0.5
    y = (steps[:, None] * image.shape[0] - box[1]) / box[3] - 0.5
    direction = rng.choice((0, np.pi)) + rng.normal(0, 0.5)
    across = x * np.cos(direction) + y * np.sin(direction) + rng.normal(0, 0.12)
    shadow = (0.5 + across * rng.uniform(1.5, 6)).clip(0, 1) * rng.uniform(0.3, 0.85)
    head = (rng.uniform(2, 3) - 3 * np.hypot(x, y)).clip(0, 1)
    gain = (1 - shadow * np.maximum(head, rng.random())) * (1 - head * rng.uniform(0, 0.6))
    field = cv2.resize((255 * gain).astype(np.uint8), image.shape[1::-1])
    return np.asarray(cv2.multiply(image, cv2.cvtColor(field, cv2.COLOR_GRAY2BGR), scale=1 / 255))


def photograph(image: Image, rng: np.random.Generator) -> Image:
    """Return the picture as another camera in another light would have taken it."""
    choice = rng.random()
    if choice < 0.12:  # monochrome, which a tint turns into infrared, sepia or stage light
        image = camera.saturate(image, 0)
        if choice < 0.05:
            tint = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.5, 3))
            image = camera.apply_curves(image, tint)
    elif choice < 0.16:
        image = np.ascontiguousarray(image[..., rng.permutation(3)])
    elif choice < 0.22:
        image = camera.veil(image, rng)
    if rng.random() < 0.75:
        image = camera.expose(image, rng, 1.4)
    return camera.degrade(image, rng, 0.7) if rng.random() < 0.3 else image
