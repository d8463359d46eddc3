"""Decoding on a desktop GPU, so that a frame never visits the host."""

import importlib
import itertools
import logging
import weakref
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import av
import numpy as np

from edgefas.frames import Frame, as_frame
from edgefas.gpu.arrays import DeviceView, packed_strides
from edgefas.gpu.runtime import cuda
from edgefas.video.decoding import Decode, Picture, decode_on_cpu, nv12_format

log = logging.getLogger(__name__)
_CODECS = {"h264": "H264", "hevc": "HEVC"}


@cache
def _library() -> Any:
    try:
        return importlib.import_module("PyNvVideoCodec")
    except (ImportError, RuntimeError) as error:  # importing it asks the driver
        log.info("Decoding on the CPU (%s). For the GPU's decoder: pip install '.[nvdec]'", error)
        return None


class _Decoder:
    def __init__(self, stream: Any) -> None:
        nvc, codec = _library(), stream.codec_context
        self._stream, self._format = (
            cuda().Stream(),
            nv12_format(codec.colorspace, codec.color_range),
        )
        self._time_base = stream.time_base
        # It brings a file's packets to Annex B. A camera's are so already, but lack their header.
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

    def _kept(self, decoded: Any) -> Frame:
        """A copy, since the decoder writes over its frames. Buffers come back when a frame dies."""
        width, height = self._decoder.GetWidth(), self._decoder.GetHeight()
        shape, size = (height * 3 // 2, width, 1), height * 3 // 2 * width
        if decoded.framesize() != size:
            raise RuntimeError("the GPU's decoder did not give packed NV12")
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

    def __call__(self, packet: Any) -> Iterator[Picture]:
        nvc = _library()
        parts = (
            [(bytes(p), p.pts, p.is_keyframe) for p in self._filter.filter(packet)]
            if packet.size
            else [(b"", 0, False)]
        )
        for content, pts, is_keyframe in parts:  # an empty one flushes the decoder
            data = np.frombuffer(self._header * is_keyframe + content, np.uint8)
            given = nvc.PacketData()
            given.bsl_data, given.bsl, given.pts = (
                data.ctypes.data if data.size else 0,
                data.size,
                pts or 0,
            )
            if self._in_order and data.size:
                given.decode_flag = nvc.VideoPacketFlag.ENDOFPICTURE
            for decoded in self._decoder.Decode(given):
                yield Picture(
                    partial(as_frame, self._kept(decoded)),
                    float(decoded.getPTS() * self._time_base),
                )


def decoder_for(stream: Any) -> Decode:
    """The GPU's where it can take the stream, else the CPU's."""
    codec = stream.codec_context
    # Phones' files say how to turn them, which only the CPU's decoder reports.
    is_turned = "mov" in stream.container.format.name and _is_turned(stream.container.name)
    if (
        codec.name in _CODECS
        and codec.pix_fmt in ("yuv420p", "yuvj420p")
        and not is_turned
        and _library()
    ):
        return _Decoder(stream)
    return decode_on_cpu


def _is_turned(path: str) -> bool:
    with av.open(path) as container:
        return any(frame.rotation for frame in itertools.islice(container.decode(video=0), 1))
