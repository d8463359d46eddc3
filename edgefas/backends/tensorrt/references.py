"""Draws the synthetic frame of the self-check, and computes the CPU's reference outputs."""

import io
from functools import cache

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.tensorrt.cache import CacheEntry
from edgefas.graphs.golden_inputs import golden_inputs
from edgefas.graphs.networks import Network, Variant
from edgefas.pipeline.boxes import BOX, LANDMARKS, faces_from_boxes
from edgefas.pipeline.frames import Format, Frame

# A drawn face: each ellipse's centre, radii and BGR colour.
_ELLIPSES = (
    (384, 222, 104, 122, (40, 50, 70)),
    (384, 256, 88, 116, (135, 160, 205)),
    *((x, 208, 24, 5, (50, 60, 85)) for x in (346, 422)),
    *((x, 230, 19, 9, (200, 205, 215)) for x in (346, 422)),
    *((x, 230, 9, 9, (35, 35, 45)) for x in (346, 422)),
    (384, 282, 17, 7, (95, 115, 165)),
    (384, 318, 32, 10, (90, 90, 165)),
)
_LANDMARKS = np.array([(0.28, 0.33), (0.72, 0.35), (0.5, 0.57), (0.32, 0.74), (0.68, 0.76)])


@cache
def made_up_frame() -> Frame:
    """Return a 768 x 512 BGR frame with a drawn face, and some texture everywhere."""
    texture = np.tile(np.hstack(list(golden_inputs(256)[:3])), (2, 1, 1))
    pixels, (ys, xs) = texture.copy(), np.ogrid[:512, :768]
    for x, y, across, down, colour in _ELLIPSES:
        inside = ((xs - x) * down) ** 2 + ((ys - y) * across) ** 2 < (across * down) ** 2
        pixels[inside] = np.array(colour) - 16 + texture[inside] // 8
    pixels.flags.writeable = False
    return Frame(pixels, Format.BGR)


def made_up_faces() -> NDArray[np.float32]:
    """Return four faces: the drawn one, a small one, one at the frame's edge, and a large one."""
    faces = faces_from_boxes(
        [(296, 160, 176, 212), (90, 60, 50, 62), (660, -20, 140, 150), (180, 40, 400, 440)]
    )
    boxes = faces[:, None, BOX]
    faces[:, LANDMARKS] = (boxes[..., :2] + _LANDMARKS * boxes[..., 2:]).reshape(len(faces), -1)
    return faces


def reference_outputs(
    network: Network, variant: Variant, pixels: NDArray[np.uint8]
) -> list[NDArray[np.float32]]:
    """Return the outputs that an engine should give.

    ONNX Runtime computes them once, and they are then stored beside the engines. So every bundle
    and every locator has reference values, and a later start does not load the network twice.

    Args:
        network: The engine's network.
        variant: The engine's variant. FP16 is compared with the FP32 outputs.
        pixels: The engine's input, (N, H, W, 3).
    """
    exact: Variant = "fp32" if variant == "fp16" else variant
    entry = CacheEntry("reference", network.stored, network.mirror, exact, pixels.tobytes())
    if stored := entry.read():
        return list(np.load(io.BytesIO(stored), allow_pickle=False).values())
    from edgefas.backends.session import Session  # ONNX Runtime is slow to import

    outputs, file = Session(network, exact)(pixels), io.BytesIO()
    np.savez(file, *outputs)
    entry.write(file.getvalue())
    return outputs
