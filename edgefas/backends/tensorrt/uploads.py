"""Copies frames from the host to the GPU."""

import weakref
from collections.abc import Sequence

import numpy as np

from edgefas.gpu.arrays import DeviceView, span
from edgefas.gpu.runtime import cuda
from edgefas.pipeline.frames import Frame


class FrameUploader:
    """Uploads frames into two buffers in turn, so that one fills while the other is read.

    Attributes:
        stream: The address of its own CUDA stream.
        reads_in_place: Whether page-locked frames are read where they are, as a Jetson's GPU can.
    """

    def __init__(self) -> None:
        self._stream = cuda().Stream()
        self.stream: int = self._stream.address
        self._buffers = [cuda().DeviceMemory(0), cuda().DeviceMemory(0)]
        self._held: list[list[tuple[weakref.ref[Frame], Frame]]] = [[], []]
        self.reads_in_place: bool = cuda().describe_device()["integrated"]

    def _in_place(self, frame: Frame) -> Frame:
        """Return a page-locked frame as a device frame, if the GPU shares the host's memory."""
        pixels = frame.pixels
        if self.reads_in_place and isinstance(pixels, np.ndarray):
            address = cuda().device_address(pixels.ctypes.data)
            if address:
                view = DeviceView(address, pixels.shape, pixels.strides, pixels.dtype, None, pixels)
                return Frame(view, frame.format)
        return frame

    def send(self, frames: Sequence[Frame]) -> list[Frame]:
        """Upload the frames that are on the host, and wait until they have arrived.

        Args:
            frames: Frames on the host or on the GPU.

        Returns:
            The same frames on the GPU. They stay valid until the call after next.
        """
        sent = [self._in_place(frame) for frame in frames]
        on_host = [
            (index, frame.pixels, *span(frame.pixels.shape, frame.pixels.strides, 1))
            for index, frame in enumerate(sent)
            if isinstance(frame.pixels, np.ndarray)
        ]
        if not on_host:
            return sent
        self._buffers.reverse()
        self._held = [[], self._held[0]]
        needed = sum(size for *_, size in on_host)
        if self._buffers[0].size < needed:
            self._buffers[0] = cuda().DeviceMemory(needed)
        address = self._buffers[0].address
        for index, pixels, low, size in on_host:
            cuda().copy(address, pixels.ctypes.data + low, size, self.stream)
            view = DeviceView(
                address - low, pixels.shape, pixels.strides, pixels.dtype, None, self._buffers[0]
            )
            sent[index] = Frame(view, sent[index].format)
            address += size
        cuda().synchronize(self.stream)
        self._held[0] = [(weakref.ref(frames[index]), sent[index]) for index, *_ in on_host]
        return sent

    def find(self, frame: Frame) -> Frame | None:
        """Return a frame's latest upload, or None if no buffer holds it any more.

        Args:
            frame: The same object that was given to `send`. An equal one is not found.
        """
        held = (sent for buffer in self._held for source, sent in buffer if source() is frame)
        return next(held, None)
