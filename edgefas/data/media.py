"""A sample's pixels, from an image or a video."""

import os
import threading
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.data.reviews import is_reviewed, reviewed_jpeg
from edgefas.data.samples import Sample
from edgefas.errors import InputError, needs_extra
from edgefas.frames import as_frame

VIDEO_SUFFIXES = frozenset(
    ".3gp .asf .avi .flv .hdf5 .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ts .webm .wmv".split()  # noqa: SIM905
)
_FRAMES_A_SEEK = 60
"""About as many as a seek has to decode."""


class _Video:
    """OpenCV works a frame's number out from the stated length and rate. With a variable rate, a
    cut-off end or sound that runs on, that is wrong, so frames are counted and stepped through."""

    def __init__(self, path: Path) -> None:
        self._path, self._count = path, 0
        packets = self._open(cv2.CAP_PROP_FORMAT, -1)  # not decoded
        while packets.grab():
            self._count += 1
        self._can_seek = abs(packets.get(cv2.CAP_PROP_FRAME_COUNT) - self._count) <= 1
        self._capture, self._next = self._open(), 0

    def _open(self, *settings: int) -> cv2.VideoCapture:
        # An absolute path cannot be taken for a URL.
        return cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG, settings)

    def frame(self, position: float) -> NDArray[np.uint8]:
        wanted = int(position * self._count)
        if wanted < self._next:
            self._capture, self._next = self._open(), 0
        if self._can_seek and wanted > self._next + _FRAMES_A_SEEK:
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, wanted)
            self._next = wanted
        for _ in range(self._next, wanted):
            self._capture.grab()
        self._next, (found, frame) = wanted + 1, self._capture.read()
        if not found:
            raise InputError(f"Cannot read {self._path}: it is missing, damaged or not a video.")
        return np.asarray(frame, np.uint8)


@lru_cache(maxsize=1)
def _opened(path: Path, changed: float, reader: tuple[int, int]) -> _Video:
    """A video's frames are asked for in order. No other process or thread may share its place."""
    return _Video(path)


def _video_frame(path: Path, position: float) -> NDArray[np.uint8]:
    changed = path.exists() and path.stat().st_mtime
    return _opened(path, changed, (os.getpid(), threading.get_ident())).frame(position)


def _wmca_frame(path: Path, position: float) -> NDArray[np.uint8]:
    """A group for each frame, whose `array` is RGB with the channels first."""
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
    """BGR, upright."""
    if is_reviewed(sample):
        image = as_frame(reviewed_jpeg(sample)).to_bgr()
    elif sample.position is None:
        image = as_frame(sample.path).to_bgr()
    elif sample.path.suffix.lower() == ".hdf5":
        image = _wmca_frame(sample.path, sample.position)
    else:
        image = _video_frame(sample.path, sample.position)
    return np.ascontiguousarray(np.rot90(image, sample.turns))
