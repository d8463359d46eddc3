"""What every network of ours is fed."""

from torch import Tensor

from edgefas.graphs.pixels import PIXEL_SCALE, PIXEL_ZERO


def normalise(pixels: Tensor) -> Tensor:
    """uint8 NHWC to float NCHW, as the first nodes of an exported graph do."""
    return (pixels.permute(0, 3, 1, 2).float() - PIXEL_ZERO) * PIXEL_SCALE
