"""Makes pictures and videos of a wanted size from smaller ones."""

import itertools
import math
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray


def enlarged_jpeg(picture: NDArray[np.uint8], megapixels: float) -> bytes:
    """Resize a picture, and encode it as a phone would.

    Noise is added, since an enlarged picture is otherwise too smooth, and too quick to decode.

    Args:
        picture: BGR pixels.
        megapixels: The result's size.
    """
    scale = math.sqrt(1e6 * megapixels / picture[..., 0].size)
    large = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    noise = np.random.default_rng(0).integers(-4, 5, large.shape[:2], np.int8)
    noisy = cv2.add(large, cv2.merge([noise] * 3), dtype=cv2.CV_8U)
    return cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


def repeated_clip(video: Path, target: Path, frames: int) -> Path:
    """Write a clip of 30 frames a second that plays a video's start forwards and backwards.

    Args:
        video: The source.
        target: The file to write, which is also returned.
        frames: The clip's length.
    """
    with av.open(str(video)) as source, av.open(str(target), "w") as output:
        stream = output.add_stream("libx264", 30, {"preset": "veryfast", "tune": "zerolatency"})
        assert isinstance(stream, av.VideoStream)
        pictures = list(itertools.islice(source.decode(video=0), 100))
        stream.codec_context.width, stream.codec_context.height = (
            pictures[0].width,
            pictures[0].height,
        )
        for picture in itertools.islice(itertools.cycle(pictures + pictures[::-1]), frames):
            pixels = picture.to_ndarray(format="yuv420p")
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "yuv420p")))  # type: ignore[arg-type]
        output.mux(stream.encode())
    return target
