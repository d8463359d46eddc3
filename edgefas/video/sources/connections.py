"""Opens a file or a camera of any kind as a series of packets."""

import errno
import itertools
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2

from edgefas._helpers import limits
from edgefas.errors import InputError
from edgefas.pipeline.frames import Frame, as_frame
from edgefas.video.sources.decoding import (
    DECODER_OPTIONS,
    DecodedFrame,
    DecoderFor,
    decode_jpeg,
    open_container,
    video_stream,
    with_pixel_aspect,
)
from edgefas.video.sources.jpegs import JPEG_START, split_jpegs
from edgefas.video.sources.naming import Address, is_file, is_pipeline, usb_device

TIMEOUTS = 5.0, 3.0
"""The seconds allowed for opening and for reading. Nothing else interrupts a blocked read."""
_POLL_SECONDS = 0.1
_SLACK_SECONDS = 0.5
_CAMERA_OPTIONS = {"rtsp_transport": "tcp", "probesize": "32768", "analyzeduration": "100000"}
_BODY_OPTIONS = {"probesize": "32", "raw_packet_size": "65536", "recv_buffer_size": "131072"}
_FIRST_BYTES = 12
_NO_TIMESTAMPS = av.format.Flags.no_timestamps.value
_STREAMED_CONTAINERS = b"G", b"FLV", b"\x1a\x45\xdf\xa3"  # MPEG-TS, FLV and Matroska
_OTHER_IMAGES = rb"\x89PNG|BM|RIFF....WEBP"


class Packet(NamedTuple):
    """A piece of a source, not yet decoded."""

    data: Any
    """Its bytes, as a buffer."""
    decode: Callable[[], Iterator[DecodedFrame]]
    """Decodes it, and gives the frames that it completes."""
    stamp: float | None = None
    """Its timestamp in seconds, by the source's own clock."""
    is_keyframe: bool = True
    """Whether it can be decoded without the packets before it."""
    age: float | None = None
    """The seconds that a snapshot took to arrive. It is None for packets that may have queued."""


Packets = Generator[Packet, None, None]


@dataclass(frozen=True)
class Connection:
    """An open source."""

    packets: Packets
    """Its packets, until it ends or fails."""
    is_file: bool = False
    """Whether it is a whole file, on the disk or on a web server, and not a camera."""
    has_capture_times: bool = False
    """Whether its timestamps come from a clock. Otherwise they may come from a frame counter."""
    check_seconds: float | None = None
    """How often a second connection may be opened to look for a backlog; None for never."""


def _stated_seconds(container: "av.container.InputContainer") -> float:
    """Return the length that the file's header states, or 0 where FFmpeg would only guess it."""
    video = container.streams.video[0]
    if container.format.name == "avi":  # FFmpeg shortens an AVI's duration to fit the file.
        return float(video.frames * (video.time_base or 0))
    has_length = container.format.name.startswith(("mov", "matroska"))
    return (container.duration or 0) / av.time_base if has_length else 0


def _demux(container: "av.container.InputContainer", is_whole: bool) -> Iterator[Any]:
    """Yield the video's packets, and raise if a whole file ends early, which FFmpeg accepts."""
    video, reached = container.streams.video[0], 0.0
    for packet in container.demux() if is_whole else container.demux(video):
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            # Sound may run on after the pictures end.
            reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is video:
            yield packet
    if is_whole and reached < (stated := _stated_seconds(container)) - _SLACK_SECONDS:
        raise InputError(f"it is cut off after {reached:.1f} of {stated:.1f} s")


def _video_packets(
    container: "av.container.InputContainer", decoder_for: DecoderFor, is_whole: bool = False
) -> Packets:
    stream = video_stream(container)
    if is_whole:
        stream.codec_context.thread_type = "AUTO"  # Frame threads would add delay to a camera.
    decode = decoder_for(stream)

    def frames(packet: Any) -> Iterator[DecodedFrame]:
        return (with_pixel_aspect(decoded, stream) for decoded in decode(packet))

    # For a bare stream FFmpeg makes timestamps up, and they say nothing of delay.
    has_stamps = not container.format.flags & _NO_TIMESTAMPS
    for packet in _demux(container, is_whole):
        if not (packet.size or is_whole):  # The empty one at the end would flush old frames.
            continue
        stamp = float(packet.dts * packet.time_base) if has_stamps and packet.dts else None
        yield Packet(packet, partial(frames, packet), stamp, packet.is_keyframe)


def _image_packet(data: bytes, decode: Callable[[bytes], Frame], **details: Any) -> Packet:
    """Wrap a whole image as a packet that is decoded only if it is judged."""
    return Packet(data, lambda: iter([DecodedFrame(partial(decode, data), None)]), **details)


class _Body:
    """Reads the bytes of one HTTP response. FFmpeg fetches them, since it knows digest logins."""

    def __init__(self, url: str) -> None:
        self._container = open_container(
            url, format="data", options=_BODY_OPTIONS, timeout=TIMEOUTS
        )
        self.opened_at, self.has_length = time.monotonic(), (self._container.size or 0) > 0
        self._chunks, self._unread = self._receive(), b""

    def _receive(self) -> Iterator[bytes]:
        try:
            yield from (bytes(packet) for packet in self._container.demux() if packet.size)
        except av.error.FFmpegError as error:
            # With no stated length a body ends when the server closes, which FFmpeg calls an error.
            if self.has_length or error.errno != errno.EIO:
                raise

    def start(self) -> bytes:
        """Return the first bytes without consuming them."""
        while len(self._unread) < _FIRST_BYTES and (chunk := next(self._chunks, b"")):
            if not self._unread:  # A camera may send its headers before it takes the picture.
                self.opened_at = time.monotonic()
            self._unread += chunk
        return self._unread

    def read(self, size: int = 65_536) -> bytes:
        data = self._unread or next(self._chunks, b"")
        self._unread = data[size:]
        return data[:size]

    def __enter__(self) -> "_Body":
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()


def _body_packets(body: _Body) -> Packets:
    if re.match(_OTHER_IMAGES, body.start(), re.DOTALL):
        data = bytearray()
        while len(data) <= limits.UPLOAD_BYTES and (chunk := body.read()):
            data += chunk
        yield _image_packet(bytes(data), as_frame, age=time.monotonic() - body.opened_at)
        return
    for index, (jpeg, stamp) in enumerate(split_jpegs(iter(body.read, b""))):
        is_snapshot = index == 0 and stamp is None
        age = time.monotonic() - body.opened_at if is_snapshot else None
        yield _image_packet(jpeg, decode_jpeg, stamp=stamp, age=age)


def _http_packets(url: str, body: _Body) -> Packets:
    """Yield the images of a motion JPEG stream, or ask a snapshot camera again and again."""
    while True:
        count = 0
        with body:
            for packet in _body_packets(body):
                count += 1
                yield packet
        if count != 1:
            return
        time.sleep(max(body.opened_at + _POLL_SECONDS - time.monotonic(), 0))
        body = _Body(url)


def _open_camera(
    source: Any, decoder_for: DecoderFor, stack: ExitStack, may_be_file: bool = False
) -> Connection:
    options = DECODER_OPTIONS | _CAMERA_OPTIONS
    container = stack.enter_context(open_container(source, options=options, timeout=TIMEOUTS))
    is_playlist = container.format.name in ("hls", "dash", "sdp")
    is_whole = may_be_file and bool(container.duration) and not is_playlist
    return Connection(_video_packets(container, decoder_for, is_whole), is_whole, check_seconds=10)


def _open_http(url: str, decoder_for: DecoderFor, stack: ExitStack) -> Connection:
    """Choose a reader by the body's first bytes, since FFmpeg's drops motion JPEG's timestamps."""
    with ExitStack() as inspecting:
        body = inspecting.enter_context(_Body(url))
        start = body.start()
        is_jpeg = start.startswith(JPEG_START) or re.match(rb"\s*(--|Content-)", start)
        if is_jpeg or re.match(_OTHER_IMAGES, start, re.DOTALL):
            stack.push(inspecting.pop_all())
            return Connection(_http_packets(url, body), has_capture_times=True, check_seconds=1)
        if start.startswith(_STREAMED_CONTAINERS) and not body.has_length:
            stack.push(inspecting.pop_all())  # Some servers accept no second connection.
            return _open_camera(body, decoder_for, stack)
        if re.match(rb"\s*<(!doctype|html)", start, re.IGNORECASE):
            raise InputError("it sends a web page. Give the address of its video or snapshot")
    return _open_camera(url, decoder_for, stack, may_be_file=body.has_length)


def _open_pipeline(pipeline: str, stack: ExitStack) -> Connection:
    names = cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, cv2.CAP_PROP_READ_TIMEOUT_MSEC
    settings = zip(names, (int(1000 * seconds) for seconds in TIMEOUTS), strict=True)
    capture = cv2.VideoCapture(pipeline, cv2.CAP_GSTREAMER, [*itertools.chain(*settings)])
    stack.callback(capture.release)

    def packets() -> Packets:
        while (image := capture.read()[1]) is not None:
            yield Packet(b"", partial(iter, [DecodedFrame(partial(as_frame, image), None)]))

    return Connection(packets())


def _open(address: Address, decoder_for: DecoderFor, stack: ExitStack) -> Connection:
    if is_file(address):  # An absolute path cannot be mistaken for a URL.
        container = open_container(str(Path(address).absolute()), options=DECODER_OPTIONS)
        packets = _video_packets(stack.enter_context(container), decoder_for, is_whole=True)
        return Connection(packets, is_file=True)
    if device := usb_device(address):
        container = stack.enter_context(open_container(device, format="v4l2", timeout=TIMEOUTS))
        return Connection(_video_packets(container, decoder_for), has_capture_times=True)
    if is_pipeline(address):
        return _open_pipeline(str(address), stack)
    scheme, _, rest = str(address).partition("://")
    url = f"{scheme.lower()}://{rest}"
    is_http = scheme.lower() in ("http", "https")
    return (_open_http if is_http else _open_camera)(url, decoder_for, stack)


@contextmanager
def connect(address: Address, decoder_for: DecoderFor) -> Iterator[Connection]:
    """Open a source. Only the calling thread may use it: closing it from another can crash.

    Args:
        address: A file, a URL, a USB camera or a GStreamer pipeline.
        decoder_for: Chooses the decoder for a video stream.

    Yields:
        The open source. Its packets go on until it ends or fails.

    Raises:
        InputError: The source holds no video that can be read.
        av.error.FFmpegError: It cannot be opened or read.
    """
    with ExitStack() as stack:
        connection = _open(address, decoder_for, stack)
        stack.callback(connection.packets.close)
        yield connection
