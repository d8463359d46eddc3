"""A stand-in for PyNvVideoCodec, on FFmpeg. Like the real one it sees only bytes and timestamps."""

import ctypes
from types import SimpleNamespace

import av
import numpy as np

from edgefas.gpu.arrays import DeviceView


class _Decoder:
    def __init__(self, library, codec):
        self._library, self._codec = library, av.CodecContext.create(codec, "r")

    def Decode(self, given):
        self._library.packets += 1
        if self._library.packets > self._library.fails_after:
            raise Exception("Resolution not supported on this GPU")
        packet = None
        if given.bsl:
            packet = av.Packet(given.bsl)
            packet.update(ctypes.string_at(given.bsl_data, given.bsl))
            packet.pts = given.pts
        return list(map(self._on_device, self._codec.decode(packet)))

    def _on_device(self, frame):
        planes = frame.to_ndarray().ravel()
        luma, chroma = np.split(planes, [frame.width * frame.height])
        view = DeviceView.from_host(np.concatenate([luma, chroma.reshape(2, -1).T.ravel()]))
        return SimpleNamespace(
            framesize=lambda: planes.size,
            GetPtrToPlane=lambda plane: view.address,
            getPTS=lambda: frame.pts,
        )

    def GetWidth(self):
        return self._codec.width

    def GetHeight(self):
        return self._codec.height

    def SyncOnCUStream(self):
        pass


class Library:
    cudaVideoCodec = SimpleNamespace(H264="h264", HEVC="hevc")
    DisplayDecodeLatencyType = SimpleNamespace(LOW=0, NATIVE=1)
    VideoPacketFlag = SimpleNamespace(ENDOFPICTURE=8)
    PacketData = SimpleNamespace

    def __init__(self):
        self.packets, self.fails_after = 0, float("inf")

    def CreateDecoder(self, gpuid, codec, usedevicememory, latency):
        return _Decoder(self, codec)
