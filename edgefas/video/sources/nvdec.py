"""Decodes video on a desktop GPU, so that frames are never copied to the host."""

import errno
import importlib
import itertools
import logging
import os
import weakref
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import av
import numpy as np

from edgefas.errors import BackendError
from edgefas.gpu.arrays import DeviceView, packed_strides
from edgefas.gpu.runtime import cuda
from edgefas.pipeline.frames import Frame, as_frame
from edgefas.video.sources.decoding import (
    DECODER_OPTIONS,
    Decode,
    DecodedFrame,
    decode_on_cpu,
    nv12_format,
    open_container,
)

log = logging.getLogger(__name__)
MAX_HELD_PACKETS = 1000
_CODECS = {"h264": "H264", "hevc": "HEVC"}


@cache
def _library() -> Any:
    try:
        return importlib.import_module("PyNvVideoCodec")
    except (ImportError, RuntimeError) as error:  # The import fails without a driver.
        log.info("Decoding on the CPU (%s). For the GPU's decoder: pip install '.[nvdec]'", error)
        return None


class _GpuDecoder:
    """Feeds PyAV's packets to PyNvVideoCodec's decoder."""

    def __init__(self, stream: Any) -> None:
        nvc, codec = _library(), stream.codec_context
        self._stream, self._time_base = cuda().Stream(), stream.time_base
        self._format = nv12_format(codec.colorspace, codec.color_range)
        # The decoder takes Annex B, to which this filter converts a file's packets. A camera's
        # packets are Annex B already, but lack the stream's header.
        self._filter = av.bitstream.BitStreamFilterContext(f"{codec.name}_mp4toannexb", stream)
        self._header = codec.extradata if (codec.extradata or b"\1")[0] == 0 else b""
        self._in_order = not codec.has_b_frames
        latency = nvc.DisplayDecodeLatencyType
        self._decoder = nvc.CreateDecoder(
            gpuid=0,
            codec=getattr(nvc.cudaVideoCodec, _CODECS[codec.name]),
            usedevicememory=True,
            latency=latency.LOW if self._in_order else latency.NATIVE,
        )
        self._spare: list[Any] = []
        self._is_shown: dict[int, bool] = {}
        """Whether to show each packet in the decoder, by timestamp. A trimmed MP4 hides some."""

    def _copy(self, decoded: Any) -> Frame:
        """Copy a frame, since the decoder writes over its own. A freed frame's buffer is reused."""
        width, height = self._decoder.GetWidth(), self._decoder.GetHeight()
        shape, size = (height * 3 // 2, width, 1), height * 3 // 2 * width
        if decoded.framesize() != size:
            raise BackendError("it did not give packed NV12")
        memory = self._spare.pop() if self._spare else None
        if memory is None or memory.size != size:
            memory = cuda().DeviceMemory(size)
        self._decoder.SyncOnCUStream()
        cuda().copy(memory.address, decoded.GetPtrToPlane(0), size, self._stream.address)
        cuda().synchronize(self._stream.address)
        view = DeviceView(
            memory.address, shape, packed_strides(shape, 1), np.dtype(np.uint8), None, memory
        )
        weakref.finalize(view, self._spare.append, memory)
        return Frame(view, self._format)

    def _annex_b(self, packet: Any) -> list[bytes]:
        if not packet.size:
            return [b""]  # An empty packet flushes the decoder.
        copy = av.Packet(packet.size)  # The filter empties the packet that it is given.
        copy.update(packet)
        header = self._header if packet.is_keyframe else b""
        return [header + bytes(part) for part in self._filter.filter(copy)]

    def __call__(self, packet: Any) -> Iterator[DecodedFrame]:
        nvc = _library()
        if packet.pts is not None:
            self._is_shown[packet.pts] = not packet.is_discard
            if len(self._is_shown) > MAX_HELD_PACKETS:  # Some packets never become a picture.
                del self._is_shown[next(iter(self._is_shown))]
        for content in self._annex_b(packet):
            data, given = np.frombuffer(content, np.uint8), nvc.PacketData()
            given.bsl_data, given.bsl = data.ctypes.data if data.size else 0, data.size
            given.pts = packet.pts or 0
            if self._in_order and data.size:
                given.decode_flag = nvc.VideoPacketFlag.ENDOFPICTURE
            for decoded in self._decoder.Decode(given):
                is_shown = self._is_shown.pop(decoded.getPTS(), None)
                if is_shown is not False:  # None means no timestamp, as in a bare .h264 file.
                    position = float(decoded.getPTS() * self._time_base) if is_shown else None
                    yield DecodedFrame(partial(as_frame, self._copy(decoded)), position)


class _Decoder:
    """Decodes on the GPU, and moves to the CPU if that fails, as it does for some frame sizes."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._on_cpu = stream, False
        self._gpu: _GpuDecoder | None = None
        self._held: list[Any] = []
        """The packets from the last key frame on, which the CPU needs to take over."""
        self._has_pictures = self._is_damaged = False
        self._position: float | None = None

    def _on_gpu(self, packet: Any) -> list[DecodedFrame]:
        # The GPU would hide the damage, in this picture and in all that are built on it.
        self._is_damaged = packet.is_corrupt or (self._is_damaged and not packet.is_keyframe)
        if self._is_damaged and packet.size:
            raise av.error.InvalidDataError(errno.EINVAL, "The packet is damaged")
        if packet.is_keyframe or len(self._held) >= MAX_HELD_PACKETS:
            self._held.clear()
        self._held.append(packet)
        self._gpu = self._gpu or _GpuDecoder(self._stream)
        pictures = list(self._gpu(packet))
        if pictures:
            self._has_pictures, self._position = True, pictures[-1].position
        return pictures

    def _is_new(self, picture: DecodedFrame) -> bool:
        if picture.position is None or self._position is None:
            return not self._has_pictures
        return picture.position > self._position

    def _take_over(self) -> Iterator[DecodedFrame]:
        held, self._held, self._gpu, self._on_cpu = self._held, [], None, True
        return filter(self._is_new, itertools.chain.from_iterable(map(decode_on_cpu, held)))

    def __call__(self, packet: Any) -> Iterator[DecodedFrame]:
        if self._on_cpu:
            return decode_on_cpu(packet)
        try:
            return iter(self._on_gpu(packet))
        except av.error.InvalidDataError:
            raise
        except Exception as error:  # PyNvVideoCodec's errors share no base class.
            log.warning("Decoding a video on the CPU, since the GPU's decoder failed: %s", error)
            return self._take_over()


def _may_be_turned(container: Any) -> bool:
    """Return whether the file may ask to be rotated, which only the CPU's decoder reports."""
    if not container.format.name.startswith(("mov", "matroska")):
        return False
    if not os.path.isfile(container.name):  # noqa: PTH113
        return True
    with open_container(container.name, options=DECODER_OPTIONS) as again:
        again.streams.video[0].codec_context.options = dict(DECODER_OPTIONS)
        try:
            return any(frame.rotation for frame in itertools.islice(again.decode(video=0), 1))
        except av.error.InvalidDataError:
            return True


def decoder_for(stream: Any) -> Decode:
    """Choose the GPU's decoder if it can take a stream, and otherwise the CPU's.

    Args:
        stream: A PyAV video stream.

    Returns:
        A function from a packet to the frames that it completes.
    """
    codec = stream.codec_context
    is_usual = codec.name in _CODECS and codec.pix_fmt in ("yuv420p", "yuvj420p")
    if is_usual and _library() and not _may_be_turned(stream.container):
        return _Decoder(stream)
    return decode_on_cpu
