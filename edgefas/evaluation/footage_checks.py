"""Looks at a camera's files for faults that no face's scores can show."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from edgefas.data.media import read_sample
from edgefas.data.samples import Sample, spread_over
from edgefas.detector import Detector
from edgefas.errors import InputError
from edgefas.pipeline.frames import as_frame
from edgefas.video.tracking.orientation import RotationCheck

_FRAMES = 8
_SECONDS_BETWEEN_LOOKS = 60


def needed_rotation(detector: Detector, samples: Sequence[Sample]) -> int | None:
    """Check whether a camera is mounted on its side or upside down, as a stream does.

    Args:
        detector: Its locator is used.
        samples: The camera's frames, of which a few are read.

    Returns:
        The degrees clockwise that bring the faces upright, or None if no turn helps.
    """
    check = RotationCheck()
    # The check skips its first frame and needs two that agree, so the frames are given twice.
    for number, sample in enumerate(2 * spread_over(samples, _FRAMES)):
        with suppress(InputError):  # The file may be gone since it was judged.
            frame = as_frame(read_sample(sample))
            if degrees := check.look(
                detector, frame, number * _SECONDS_BETWEEN_LOOKS, is_live=False
            ):
                return degrees
    return None


def bit_rate(path: Path) -> tuple[float, float] | None:
    """Read how strongly a video is compressed.

    Args:
        path: The video's file.

    Returns:
        Its bits a second, and its bits for each pixel of a frame. None if the file does not say.
    """
    import av  # FFmpeg is slow to load.

    from edgefas.video.sources.decoding import open_container, video_stream

    with (
        suppress(av.error.FFmpegError, InputError),
        open_container(str(path.absolute())) as container,
    ):
        stream = video_stream(container)
        codec = stream.codec_context
        bits = codec.bit_rate or container.bit_rate
        pixels = codec.width * codec.height * float(stream.average_rate or 0)
        if bits and pixels:
            return bits, bits / pixels
    return None
