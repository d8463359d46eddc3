"""The few fixed shapes that engines are built for."""

from edgefas.backends.tensorrt.engines import Shapes
from edgefas.pipeline.locator import Canvas, plan_canvas
from edgefas.pipeline.views import Views

BATCHES = (1, 4, 16)
"""Of frames, and of faces. Other counts are padded to one of these."""
MAX_BATCH_PIXELS = 4 << 20
"""Of the locator's input. That much fills a GPU, and more only costs memory."""
Size = tuple[int, int]


def backbone_shapes(views: Views) -> Shapes:
    """The input's shape in each profile of a backbone's engine."""
    return [(faces * views.count, views.size, views.size, 3) for faces in BATCHES]


def locator_shapes(width: int, height: int) -> Shapes:
    """The input's shape in each profile of the locator's engine of this size."""
    return [
        (n, height, width, 3) for n in BATCHES if n == 1 or n * width * height <= MAX_BATCH_PIXELS
    ]


def profile_for(count: int) -> int:
    """The smallest profile that holds so many frames or faces, or else the largest."""
    return min(sum(size < count for size in BATCHES), len(BATCHES) - 1)


def engine_size(canvas: Canvas) -> Size:
    """An engine has a fixed size, so a few sizes must serve all frames: 384, 640, 1280, ..."""
    width, height = (
        384 if side <= 384 else 640 << ((side - 1) // 640).bit_length() for side in canvas[:2]
    )
    return max(width, 640), height


def frames_up_to_4k(min_face_size: float) -> list[Size]:
    """One frame size for each engine that a frame within 3840 x 2160, or 2160 x 3840, can need."""
    frames = (
        frame
        for long in range(48, 3841, 48)
        for short in range(48, min(long, 2160) + 1, 48)
        for frame in ((long, short), (short, long))
    )
    return list({engine_size(plan_canvas(*size, min_face_size)): size for size in frames}.values())
