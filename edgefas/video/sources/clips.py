"""Decodes a short video that may come from a stranger, within stated limits and in memory."""

import io
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import av

from edgefas._helpers.files import StrPath, checked_path
from edgefas.errors import InputError, LimitError, from_os_error
from edgefas.pipeline.frames import Frame
from edgefas.video.sources.clock import FileClock
from edgefas.video.sources.decoding import (
    decode_on_cpu,
    open_container,
    video_stream,
    with_pixel_aspect,
)

MAX_BYTES = 200_000_000
MAX_PIXELS = 4096 * 2304
"""The most pixels in one frame. It is enough for 4K video."""
_DECODER_OPTIONS = {"max_pixels": str(2 * MAX_PIXELS)}  # FFmpeg counts its own padding too.
_OPTIONS = _DECODER_OPTIONS | {
    # Playlists, such as HLS and concat, name other files and addresses. They are not on this list,
    # and with no protocol allowed, nothing else can open one either.
    "format_whitelist": "mov,matroska,avi,mpegts",
    "protocol_whitelist": "none",
    "codec_whitelist": "h264,hevc,vp8,vp9,av1,libdav1d,mpeg4,mjpeg,prores",
    "max_streams": "16",
}
_REMEDY = (
    "Give an MP4, MOV, WebM, Matroska, AVI or MPEG-TS file, in H.264, H.265, VP8, VP9, AV1, "
    "MPEG-4, motion JPEG or ProRes."
)
Clip = StrPath | bytes | bytearray | memoryview


@contextmanager
def _opened(source: Clip) -> Iterator[BinaryIO]:
    """Open a file ourselves, so that FFmpeg never sees a name that it could take for an address."""
    if isinstance(source, bytes | bytearray | memoryview):
        _check_bytes(memoryview(source).nbytes)
        yield io.BytesIO(source)
        return
    path = checked_path(source, "source")
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Give a video's path or its bytes.")
        _check_bytes(path.stat().st_size)
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise from_os_error(error, f"Cannot read {path}") from error


def _check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise LimitError(f"The video is past the limit of {MAX_BYTES:,} bytes. Shorten it.")
    if not count:
        raise InputError(f"The video is empty. {_REMEDY}")


def _check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise LimitError(
            f"The video's frames are {width} x {height}, past the limit of {MAX_PIXELS:,} pixels. "
            "Record at a lower resolution."
        )


def _frames(container: "av.container.InputContainer") -> Iterator[tuple[float, Frame]]:
    stream, clock = video_stream(container), FileClock()
    codec = stream.codec_context
    if codec.name not in _OPTIONS["codec_whitelist"].split(","):
        raise InputError(f"its codec is {codec.name}")
    _check_pixels(codec.width, codec.height)
    codec.options = dict(_DECODER_OPTIONS)
    for packet in container.demux(stream):
        for decoded in decode_on_cpu(packet):
            _check_pixels(codec.width, codec.height)
            if decoded.is_damaged:  # The decoder filled it in from older frames.
                raise InputError("it is damaged")
            frame = with_pixel_aspect(decoded, stream).upright()
            yield clock.position(decoded.position), frame


def read_clip(source: Clip) -> Generator[tuple[float, Frame], None, None]:
    """Decode the first video stream of a file, one frame at a time.

    Args:
        source: The file's path or its bytes. Its length need not be stated in its header.

    Yields:
        Each frame's seconds from the first, by the file's timestamps, and the frame, upright.

    Raises:
        InputError: It is not a video of a known kind, or is damaged.
        LimitError: It has too many bytes, or its frames have too many pixels.
    """
    with _opened(source) as file:
        try:
            with open_container(file, options=dict(_OPTIONS)) as container:
                yield from _frames(container)
        except LimitError:
            raise
        except (av.error.FFmpegError, InputError, ValueError, OSError) as error:
            cause = error if isinstance(error, InputError) else "it is damaged, or is not a video"
            raise InputError(f"The video cannot be read: {cause}. {_REMEDY}") from error
