"""Chooses the few fixed input shapes that engines are built for."""

from edgefas.backends.tensorrt.engines import Shapes
from edgefas.pipeline.locator import Canvas, plan_canvas
from edgefas.pipeline.views import Views

BATCHES = (1, 4, 16)
"""The batch sizes of frames and of faces. Other counts are padded to one of these."""
MAX_BATCH_PIXELS = 4 << 20
"""The most pixels in a batch for the locator. So many fill a GPU, and more only cost memory."""
Size = tuple[int, int]


def backbone_shapes(views: Views) -> Shapes:
    """Return the input's shape in each profile of a backbone's engine.

    Args:
        views: The stage's views, which give the size and the number of pictures for each face.
    """
    return [(faces * views.count, views.size, views.size, 3) for faces in BATCHES]


def locator_shapes(width: int, height: int) -> Shapes:
    """Return the input's shape in each profile of a locator's engine.

    Args:
        width: The engine's width, in pixels.
        height: The engine's height, in pixels.
    """
    return [
        (n, height, width, 3) for n in BATCHES if n == 1 or n * width * height <= MAX_BATCH_PIXELS
    ]


def profile_for(count: int) -> int:
    """Return the index of the smallest profile that holds a batch, or else of the largest.

    Args:
        count: How many frames or faces the batch has.
    """
    return min(sum(size < count for size in BATCHES), len(BATCHES) - 1)


def engine_size(canvas: Canvas) -> Size:
    """Return the width and height of the locator engine that serves a canvas.

    An engine has a fixed size, so each side is rounded up to 384, 640, 1280, 2560 and so on. The
    width is at least 640.

    Args:
        canvas: The locator's input, as planned for a frame.
    """
    width, height = (
        384 if side <= 384 else 640 << ((side - 1) // 640).bit_length() for side in canvas[:2]
    )
    return max(width, 640), height


def frames_up_to_4k(min_face_size: float) -> list[Size]:
    """Return one frame size for each engine that frames within 3840 x 2160, or 2160 x 3840, need.

    Args:
        min_face_size: The detector's setting, which decides how far frames are scaled down.
    """
    frames = (
        frame
        for long in range(48, 3841, 48)
        for short in range(48, min(long, 2160) + 1, 48)
        for frame in ((long, short), (short, long))
    )
    return list({engine_size(plan_canvas(*size, min_face_size)): size for size in frames}.values())
