"""A sample's pixels, from an image or a video."""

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


def _video_frame(path: Path, position: float) -> NDArray[np.uint8]:
    # An absolute path cannot be taken for a URL.
    video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    video.set(cv2.CAP_PROP_POS_FRAMES, int(position * video.get(cv2.CAP_PROP_FRAME_COUNT)))
    found, frame = video.read()
    video.release()
    if not found:
        raise InputError(f"Cannot read {path}: it is missing, damaged or not a video.")
    return np.asarray(frame, np.uint8)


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
