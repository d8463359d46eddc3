"""Imitates cameras with random effects on exposure, colour, sharpness and compression.

The effects are applied to live faces and attacks alike, so none becomes a cue.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[Any]
"""A uint8 BGR picture. The dtype is left open, since OpenCV's type stubs promise none."""
_LEVELS = np.linspace(0, 1, 256)[:, None]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def apply_curves(image: Image, curves: NDArray[np.floating]) -> Image:
    """Map each channel through its column of `curves`, which is (256, 3) with values in 0..1."""
    table = (np.clip(curves, 0, 1) * 255 + 0.5).astype(np.uint8)
    return np.asarray(cv2.LUT(image, table.reshape(256, 1, 3)))


def saturate(image: Image, factor: float) -> Image:
    """Multiply the picture's saturation by `factor`, where 0 gives grey and 1 changes nothing."""
    grey = np.tile([0.114, 0.587, 0.299], (3, 1))
    return np.asarray(cv2.transform(image, factor * np.eye(3) + (1 - factor) * grey))


def expose(image: Image, rng: np.random.Generator, strength: float = 1.0) -> Image:
    """Change the exposure, white balance, tone curve and saturation, scaled by `strength`."""
    gain = np.exp(strength * (rng.normal(-0.05, 0.2) + rng.normal(0, 0.05, 3)))
    if rng.random() < 0.12:  # a dim room
        gain *= rng.uniform(0.25, 0.6)
    gamma, haze = np.exp(strength * rng.normal(0, 0.15)), strength * rng.normal(0, 0.025)
    image = saturate(image, np.exp(strength * rng.normal(-0.05, 0.2)))
    return apply_curves(image, (haze + (1 - haze) * _LEVELS**gamma) * gain)


def veil(image: Image, rng: np.random.Generator) -> Image:
    """Add veiling glare: the dark, pale, hazy look of a smudged lens that faces a window."""
    corners = rng.uniform(0.03, 0.3) * np.exp(
        rng.normal(0, 0.4, (2, 2, 1)) + rng.normal(0, 0.08, 3)
    )
    haze = cv2.resize((255 * corners.clip(0, 0.6)).astype(np.uint8), image.shape[1::-1])
    pale = saturate(image, rng.uniform(0.55, 1.1))
    return np.asarray(cv2.addWeighted(pale, rng.uniform(0.4, 0.95), haze, 1, 0))


def infrared(image: Image, rng: np.random.Generator) -> Image:
    """Imitate a night camera, which gives one channel with pale skin under a faint tint."""
    tint = np.exp(rng.normal([0.06, -0.06, 0.08], 0.06))
    return np.asarray(cv2.transform(image, np.outer(tint, [0.1, 0.3, 0.6])))


def few_colours(image: Image, rng: np.random.Generator) -> Image:
    """Add the banding or the dither of a coarse palette."""
    steps = rng.uniform(10, 36) * np.array([rng.uniform(1, 2), 1, 1])
    dithered = add_noise(image, rng, rng.uniform(0, 0.3) * steps[1])
    return apply_curves(dithered, np.rint(_LEVELS * 255 / steps) * steps / 255)


def motion_blur(image: Image, rng: np.random.Generator, length: float) -> Image:
    """Blur the picture along a line of `length` pixels, in a random direction."""
    reach = int(np.ceil(length / 2))
    angle = rng.uniform(0, np.pi)
    path = np.outer(np.linspace(-length / 2, length / 2, 32), [np.sin(angle), np.cos(angle)])
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    np.add.at(kernel, tuple(np.rint(path + reach).astype(int).T), 1 / 32)
    return np.asarray(cv2.filter2D(image, -1, kernel))


def add_noise(image: Image, rng: np.random.Generator, sigma: float) -> Image:
    """Add Gaussian noise whose standard deviation is `sigma` grey levels."""
    cv2.setRNGSeed(int(rng.integers(2**31)))  # several times faster than numpy's normal()
    noise = np.empty(image.shape, np.int16)
    cv2.randn(noise.reshape(len(image), -1), 0, sigma)  # type: ignore[call-overload]
    return np.asarray(cv2.add(image, noise, dtype=cv2.CV_8U))


def compress(image: Image, quality: int) -> Image:
    """Return the picture after JPEG compression at a `quality` from 0 to 100."""
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def degrade(image: Image, rng: np.random.Generator, detail: float) -> Image:
    """Apply a random choice of blur, sharpening, noise, banding and JPEG compression.

    Args:
        image: The picture.
        rng: The source of every random choice.
        detail: The size in pixels of the finest detail that matters. It scales the blur.
    """
    choice = rng.random()
    if choice < 0.2:
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), detail * log_uniform(rng, 0.4, 3)))
    elif choice < 0.3:
        image = motion_blur(image, rng, detail * rng.uniform(2, 7))
    elif choice < 0.4:  # a camera's own sharpening
        amount = rng.uniform(0.3, 1.2)
        soft = cv2.GaussianBlur(image, (0, 0), 1.2)
        image = np.asarray(cv2.addWeighted(image, 1 + amount, soft, -amount, 0))
    if rng.random() < 0.25:
        image = add_noise(image, rng, log_uniform(rng, 1.5, 20))
    if rng.random() < 0.05:
        image = few_colours(image, rng)
    if rng.random() < 0.4:  # the lowest qualities stand for a stream's low bit rate
        image = compress(image, int(rng.integers(12, 95)))
    return image


def detail_lost(clean: Image, degraded: Image) -> float:
    """Measure how much fine detail a degradation destroyed.

    Args:
        clean: The picture before the degradation.
        degraded: The same picture after it.

    Returns:
        A value from 0, where the fine detail is the same, to 1, where it is unrelated.
    """
    greys = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in (clean, degraded))
    before, after = (cv2.Laplacian(grey, cv2.CV_32F).ravel() for grey in greys)
    return float(np.square(before - after).sum() / (before @ before + after @ after + 1e-6))
