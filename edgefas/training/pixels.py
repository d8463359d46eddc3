"""Normalises pixels in the way that all of our networks expect."""

from torch import Tensor

from edgefas.graphs.pixels import PIXEL_SCALE, PIXEL_ZERO


def normalise(pixels: Tensor) -> Tensor:
    """Turn uint8 NHWC `pixels` into float NCHW, as the first nodes of an exported graph do."""
    return (pixels.permute(0, 3, 1, 2).float() - PIXEL_ZERO) * PIXEL_SCALE
