"""From a file or a camera to pictures."""

import re
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from edgefas import limits
from edgefas.errors import InputError
from edgefas.frames import Format, Frame, as_frame
from edgefas.images import check_size
from edgefas.video.events import CameraStatus

TIMEOUTS = 5.0, 2.0
"""Seconds, to open and to read. Nothing else interrupts a blocked read."""
_MOST_LAG = 0.25
BARREN_SECONDS = 10.0
"""Packets with no picture for so long mean lost headers or a clock that jumped: reconnect."""
_DECODER = {"max_pixels": str(limits.PIXELS)}  # so that a huge frame is never allocated
_SLACK_SECONDS = 0.5
_CLOCK_DRIFT = 0.001
_BT709, _FULL_RANGE = 1, 2  # FFmpeg's numbers


@dataclass(frozen=True)
class Picture:
    frame: Callable[[], Frame]
    """Called only for pictures that are judged, so a dropped one costs only its decoding."""
    position: float | None
    """Seconds, by the source's own clock."""
    lag: float = 0
    """How long it waited in the network's buffers."""


Decode = Callable[[Any], Iterator[Picture]]
Address = str | Path


def is_pipeline(address: Address) -> bool:
    return isinstance(address, str) and " ! " in address


def usb_device(address: Address) -> str | None:
    if isinstance(address, str) and address.isdecimal():
        return f"/dev/video{address}"
    return str(address) if str(address).startswith(("/dev/video", "/dev/v4l/")) else None


def is_file(address: Address) -> bool:
    return not (is_pipeline(address) or usb_device(address) or re.match(r"\w+://", str(address)))


def check_address(address: Address, name: str) -> None:
    """Faults that no reconnecting would mend."""
    if is_pipeline(address) and not re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()):
        raise InputError(
            f"{name}: this OpenCV has no GStreamer. On a Jetson, use JetPack's OpenCV."
        )
    if is_file(address) and not Path(address).is_file():
        raise InputError(
            f"{name}: no such file. A camera's address starts with rtsp:// or http://."
        )


def nv12_format(colorspace: int, color_range: int) -> Format:
    return Format(Format.NV12 + (colorspace == _BT709) + 2 * (color_range == _FULL_RANGE))


def _to_frame(decoded: av.VideoFrame) -> Frame:
    """YUV stays YUV: the kernels convert only the pixels that they sample."""
    width, height = decoded.width, decoded.height
    check_size(width, height)
    if (
        decoded.format.name not in ("yuv420p", "yuvj420p")
        or decoded.rotation
        or width % 2
        or height % 2
    ):
        return as_frame(np.rot90(decoded.to_ndarray(format="bgr24"), decoded.rotation // 90))
    luma, *chroma = (
        np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))  # type: ignore[arg-type]
        for plane in decoded.planes
    )
    pixels = np.empty((height * 3 // 2, width, 1), np.uint8)
    pixels[:height, :, 0] = luma
    cv2.merge(chroma, pixels[height:].reshape(height // 2, width // 2, 2))
    full = _FULL_RANGE if decoded.format.name == "yuvj420p" else decoded.color_range
    return Frame(pixels, nv12_format(decoded.colorspace, full))


def decode_on_cpu(packet: "av.Packet[Any]") -> Iterator[Picture]:
    for decoded in packet.decode():
        yield Picture(partial(_to_frame, decoded), decoded.time)


class Lag:
    """How far reading has fallen behind the camera: the packets' delay, over the least one seen.

    Arrival times alone would hide it, since late packets wait unseen in the socket.
    """

    def __init__(self) -> None:
        self._least, self._last = np.inf, 0.0

    def __call__(self, now: float, position: float) -> float:
        delay = now - position
        self._least = min(delay, self._least + _CLOCK_DRIFT * (now - self._last))
        self._last = now
        return delay - self._least


def _open(address: Address) -> "av.container.InputContainer":
    if is_file(address):  # an absolute path cannot be taken for a protocol
        return av.open(str(Path(address).absolute()), options=_DECODER)
    if device := usb_device(address):
        return av.open(device, format="v4l2", timeout=TIMEOUTS)
    options = {"rtsp_transport": "tcp", "probesize": "32768", "analyzeduration": "100000"}
    return av.open(str(address), options=options | _DECODER, timeout=TIMEOUTS)


def _stated_seconds(container: "av.container.InputContainer") -> float:
    """For the formats whose header says how long they are. FFmpeg only guesses the others."""
    video = container.streams.video[0]
    if container.format.name == "avi":  # here it shortens the duration to fit the file
        return float(video.frames * (video.time_base or 0))
    has_length = container.format.name.startswith(("mov", "matroska"))
    return (container.duration or 0) / av.time_base if has_length else 0


def _packets(container: "av.container.InputContainer", is_whole: bool) -> Iterator[Any]:
    """The video's. FFmpeg takes a file's cut-off end for its true one, so that is checked here."""
    video, reached = container.streams.video[0], 0.0
    for packet in container.demux() if is_whole else container.demux(video):
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            # Sound may run on after the pictures end.
            reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is video:
            yield packet
    if is_whole and reached < (stated := _stated_seconds(container)) - _SLACK_SECONDS:
        raise InputError(f"it is cut off after {reached:.1f} of {stated:.1f} s")


def _demuxed(
    address: Address, status: CameraStatus, decoder_for: Callable[[Any], Decode]
) -> Generator[Picture | None, None, None]:
    with _open(address) as container:
        if not container.streams.video:
            raise InputError("it holds no video")
        stream = container.streams.video[0]
        if stream.codec_context is None:
            raise InputError("its codec is not one that FFmpeg knows")
        stream.codec_context.options = dict(_DECODER)
        if is_file(address):
            stream.thread_type = "AUTO"  # frame threads would add delay to a camera
        decode, lag_of = decoder_for(stream), Lag()
        # Other sources' timestamps are made up by the demuxer, and say nothing of delay.
        has_clock = not is_file(address) and str(address).lower().startswith(
            ("rtsp", "rtmp", "srt")
        )
        is_behind, last_picture = False, time.monotonic()
        for packet in _packets(container, is_file(address)):
            now, lag = time.monotonic(), 0.0
            if now - last_picture > BARREN_SECONDS and not is_file(address):
                raise InputError("it sends no picture that is whole and on time")
            if has_clock and packet.dts is not None:
                lag = lag_of(now, float(packet.dts * packet.time_base))
            # When behind, skip without decoding, and start again on a fresh key frame.
            is_behind = lag > _MOST_LAG or (is_behind and not packet.is_keyframe)
            if is_behind:
                status.received += 1
                status.dropped += 1
            else:
                try:
                    for picture in decode(packet):
                        last_picture = now
                        yield replace(picture, lag=lag)
                except av.error.InvalidDataError:
                    status.damaged += 1
            yield None


def _piped(pipeline: str) -> Generator[Picture | None, None, None]:
    timeouts = [
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
        int(1000 * TIMEOUTS[0]),
        cv2.CAP_PROP_READ_TIMEOUT_MSEC,
        int(1000 * TIMEOUTS[1]),
    ]
    capture = cv2.VideoCapture(pipeline, cv2.CAP_GSTREAMER, timeouts)
    try:
        while (image := capture.read()[1]) is not None:
            yield Picture(partial(as_frame, image), None)
    finally:
        capture.release()


def pictures(
    address: Address, status: CameraStatus, decoder_for: Callable[[Any], Decode]
) -> Generator[Picture | None, None, None]:
    """Until the source ends or fails. None is a chance to stop, between pictures."""
    return _piped(str(address)) if is_pipeline(address) else _demuxed(address, status, decoder_for)
