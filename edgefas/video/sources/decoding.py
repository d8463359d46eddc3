"""Opens videos and decodes their packets into frames, for streams and data sets alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import av
import numpy as np

from edgefas._helpers import limits
from edgefas.errors import InputError
from edgefas.pipeline.frames import Format, Frame, as_frame
from edgefas.pipeline.images import check_size
from edgefas.video.planar import PlanarFrame
from edgefas.video.sources.upright import upright

DECODER_OPTIONS = {"max_pixels": str(limits.PIXELS)}
"""Options that keep FFmpeg from allocating a frame that is past the pixel limit."""
_BT709, _FULL_RANGE = 1, 2  # These are FFmpeg's numbers for a matrix and a range.
# Before version 19, PyAV refuses metadata that is not UTF-8 unless it is given this argument.
# Later versions accept such metadata, and no longer have the argument.
_LENIENT_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if hasattr(av.container.Container, "metadata_errors") else {}
)


@dataclass(frozen=True)
class DecodedFrame:
    """A frame from a decoder, whose pixels may not have been converted to a `Frame` yet."""

    frame: Callable[[], Frame]
    """Converts the pixels. It is called only for a judged frame, so a dropped one costs little."""
    position: float | None
    """Its timestamp in seconds, by the source's own clock."""
    rotate: int = 0
    """Degrees clockwise by which the source asks to be turned."""
    pixel_aspect: float = 1
    """A pixel's width over its height."""
    is_damaged: bool = False
    """Whether the decoder had to fill in parts of it, which it does from older frames."""

    def upright(self, rotate: int = 0) -> Frame:
        """Return the frame as a player shows it: upright, and with square pixels.

        Args:
            rotate: Degrees clockwise by which to turn it further.

        Raises:
            InputError: The frame is damaged or too large.
        """
        return upright(self.frame(), self.pixel_aspect, (self.rotate + rotate) % 360)


Decode = Callable[[Any], Iterator[DecodedFrame]]
DecoderFor = Callable[[Any], Decode]


def nv12_format(colorspace: int, color_range: int) -> Format:
    """Return the NV12 format that has a video's colour matrix and range.

    Args:
        colorspace: FFmpeg's number for the matrix. All but BT.709 are taken as BT.601.
        color_range: FFmpeg's number for the range.
    """
    return Format(Format.NV12 + (colorspace == _BT709) + 2 * (color_range == _FULL_RANGE))


def _to_frame(decoded: av.VideoFrame) -> Frame:
    """Convert PyAV's frame. YUV stays YUV, since the kernels convert only what they sample."""
    width, height = decoded.width, decoded.height
    check_size(width, height)
    if decoded.format.name not in ("yuv420p", "yuvj420p") or width % 2 or height % 2:
        return as_frame(decoded.to_ndarray(format="bgr24"))
    planes = [
        np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))  # type: ignore[arg-type]
        for plane in decoded.planes
    ]
    full = _FULL_RANGE if decoded.format.name == "yuvj420p" else decoded.color_range
    return PlanarFrame(planes, nv12_format(decoded.colorspace, full))


def _from_av(decoded: av.VideoFrame, pixel_aspect: float = 1) -> DecodedFrame:
    clockwise = -90 * round(decoded.rotation / 90) % 360
    return DecodedFrame(
        partial(_to_frame, decoded), decoded.time, clockwise, pixel_aspect, decoded.is_corrupt
    )


def decode_on_cpu(packet: "av.Packet[Any]") -> Iterator[DecodedFrame]:
    """Decode a packet with FFmpeg.

    Args:
        packet: The next packet of a video stream.

    Returns:
        The frames that it completes, of which there may be none or several.
    """
    return map(_from_av, packet.decode())


def cpu_decoder_for(stream: object) -> Decode:
    """Choose the CPU's decoder. It is the counterpart of `nvdec.decoder_for`.

    Args:
        stream: A PyAV video stream, which makes no difference to the choice.
    """
    return decode_on_cpu


def open_container(source: Any, **settings: Any) -> "av.container.InputContainer":
    """Open a video for reading, even if its metadata, such as its title, is not UTF-8.

    Args:
        source: A path or a URL as a string, or an object with a `read` method.
        **settings: Keyword arguments for `av.open`.

    Returns:
        The open container. The caller closes it.

    Raises:
        av.error.FFmpegError: The source cannot be opened.
    """
    return av.open(source, "r", **settings, **_LENIENT_METADATA)


def video_stream(container: "av.container.InputContainer") -> "av.VideoStream":
    """Return a container's first video stream, with the limit on a frame's size set.

    Args:
        container: An open file or camera.

    Raises:
        InputError: There is none that FFmpeg can decode.
    """
    if not container.streams.video:
        raise InputError("it holds no video")
    stream = container.streams.video[0]
    if stream.codec_context is None:
        raise InputError("its codec is not one that FFmpeg knows")
    stream.codec_context.options = dict(DECODER_OPTIONS)
    return stream


def with_pixel_aspect(decoded: DecodedFrame, stream: "av.VideoStream") -> DecodedFrame:
    """Return a copy of a decoded frame that knows the shape of its pixels.

    Args:
        decoded: A frame that was just decoded.
        stream: The stream that it came from.
    """
    # The container's flag wins, as in a player. A camera sends its flag with the first key frame.
    aspect = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio
    return replace(decoded, pixel_aspect=float(aspect or 1))


def decode_jpeg(data: bytes) -> Frame:
    """Decode one of a camera's JPEGs.

    FFmpeg does it, since many cameras leave out the Huffman tables that other decoders need.

    Args:
        data: The whole JPEG.

    Returns:
        The frame, upright and with square pixels.

    Raises:
        InputError: The JPEG is damaged or too large.
    """
    codec = av.CodecContext.create("mjpeg", "r")
    codec.options, codec.thread_count = dict(DECODER_OPTIONS), 1
    try:
        (decoded,) = codec.decode(av.Packet(data))
    except (av.error.FFmpegError, ValueError) as error:
        raise InputError("the JPEG is damaged") from error
    return _from_av(decoded, float(codec.sample_aspect_ratio or 1)).upright()
