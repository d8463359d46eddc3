"""Reads a sample's pixels from an image, a video or a review store."""

import os
import threading
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edgefas.data.reviews import is_reviewed, reviewed_jpeg
from edgefas.data.samples import Sample
from edgefas.errors import InputError, needs_extra
from edgefas.pipeline.frames import as_frame

if TYPE_CHECKING:
    from edgefas.data.videos import Video

VIDEO_SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .asf .avi .dav .flv .h264 .h265 .hdf5 .hevc .m2ts .m4v .mjpeg .mjpg "  # noqa: SIM905
    ".mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv".split()
)


@lru_cache(maxsize=1)
def _opened(path: Path, changed: float, reader: tuple[int, int]) -> "Video":
    """Keep the last video open, since its frames are mostly asked for in order.

    `changed` and `reader` only key the cache, so that a changed file is opened again and no two
    processes or threads share a decoder.
    """
    from edgefas.data.videos import Video  # FFmpeg is slow to load.

    return Video(path)


def _video_frame(path: Path, position: float) -> NDArray[np.uint8]:
    changed = os.path.exists(path) and path.stat().st_mtime  # noqa: PTH110 (It never raises.)
    return _opened(path, changed, (os.getpid(), threading.get_ident())).frame(position).to_bgr()


def _wmca_frame(path: Path, position: float) -> NDArray[np.uint8]:
    """Read a frame of a WMCA file, in which each frame's group has an `array` of RGB planes."""
    with needs_extra("wmca"):
        import h5py
    try:
        with h5py.File(path) as file:
            keys = sorted(
                (key for key in file if f"{key}/array" in file), key=lambda k: (len(k), k)
            )
            planes = file[keys[int(position * len(keys))]]["array"][:3]
        return np.asarray(planes[::-1].transpose(1, 2, 0), np.uint8)
    except (OSError, IndexError, ValueError) as error:
        raise InputError(f"Cannot read {path}: it is missing, damaged or not WMCA's.") from error


def read_sample(sample: Sample) -> NDArray[np.uint8]:
    """Read a sample's picture as BGR, upright and with square pixels.

    Raises:
        InputError: Its file is missing or damaged.
    """
    if is_reviewed(sample):
        image = as_frame(reviewed_jpeg(sample)).to_bgr()
    elif sample.position is None:
        image = as_frame(sample.path).to_bgr()
    elif sample.path.suffix.lower() == ".hdf5":
        image = _wmca_frame(sample.path, sample.position)
    else:
        image = _video_frame(sample.path, sample.position)
    return np.ascontiguousarray(np.rot90(image, sample.turns))
