"""Holds the CUDA stream and the device memory that all the engines of one back end share."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas._helpers import limits
from edgefas.backends.tensorrt.uploads import FrameUploader
from edgefas.gpu.arrays import DeviceView
from edgefas.gpu.runtime import cuda
from edgefas.pipeline.boxes import FACE_FLOATS
from edgefas.pipeline.frames import Frame

Levels = Sequence[tuple[int, int, int]]


class Workspace:
    """One stream, the batch of frames, the faces found in it, and TensorRT's scratch memory.

    The engines run one after another on that stream, so one block of scratch memory serves all.

    Attributes:
        stream: The address of the stream.
        uploads: Brings frames to the GPU.
        host_batch: The description of the batch, as the host writes it.
        batch: Its copy on the GPU, which the kernels read.
        counts: The device address of the number of faces in each frame.
        faces: Each frame's faces, on the GPU.
        scratch: TensorRT's scratch memory, as large as the largest engine needs.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stream = cuda().Stream()
        self.stream: int = self._stream.address
        self.uploads = FrameUploader()
        self.host_batch = cuda().Batch()
        self.batch = cuda().DeviceMemory(self.host_batch.size)
        self.counts = self.batch.address + cuda().COUNTS_OFFSET
        self.faces = DeviceView.empty((cuda().SLOTS, limits.FACES, FACE_FLOATS), np.float32)
        self.scratch: Any = cuda().DeviceMemory(0)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Lock the workspace and make our CUDA context current. The stream is idle afterwards."""
        extension = cuda()  # After a fork this raises an error, whereas the lock might hang.
        with self._lock:
            scope = extension.DeviceScope()
            try:
                extension.order_streams(self.uploads.stream, self.stream)
                yield
            finally:
                # After an error too, nothing may still be reading the caller's frames.
                extension.synchronize(self.stream)
                del scope

    def _describe(self, slot: int, frame: Frame, levels: Levels) -> None:
        pixels = frame.pixels
        assert isinstance(pixels, DeviceView)
        self.host_batch.set_frame(
            slot, pixels.address, pixels.shape, pixels.strides, frame.format, levels
        )

    def set_frames(self, slots: Mapping[int, tuple[Frame, Levels]]) -> None:
        """Start a batch of frames whose faces are still to be found.

        Args:
            slots: For each place in the batch, a frame on the GPU and the levels of its canvas.
        """
        self.host_batch.clear()
        for slot, (frame, levels) in slots.items():
            self._describe(slot, frame, levels)
        self._send_batch()

    def set_faces(self, frame: Frame, faces: NDArray[np.float32]) -> None:
        """Start a batch of one frame whose faces are known.

        Args:
            frame: A frame on the GPU.
            faces: One row for each face, as in `edgefas.pipeline.boxes`.
        """
        self.host_batch.clear()
        self._describe(0, frame, [(0, 1, 1)])  # No locator will read this level.
        self.skip_faces(0, [len(faces)])
        self.write(self.faces.address, np.asarray(faces, np.float32))

    def skip_faces(self, done: int, counts: Sequence[int]) -> None:
        """Make the next launch continue with the faces that are not scored yet.

        Args:
            done: How many of the batch's faces are scored.
            counts: The number of faces in each frame.
        """
        self.host_batch.set_faces(done, counts)
        self._send_batch()

    def _send_batch(self) -> None:
        cuda().copy(self.batch.address, self.host_batch.address, self.batch.size, self.stream)

    def write(self, address: int, array: NDArray[Any]) -> None:
        """Copy an array to the GPU, in the stream's order.

        Args:
            address: Where it goes on the GPU.
            array: An array in ordinary memory. A page-locked one might be read after this returns.
        """
        array = np.ascontiguousarray(array)
        cuda().copy(address, array.ctypes.data, array.nbytes, self.stream)

    def read(self, address: int, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        """Wait for the stream, and return a copy of an array that is on the GPU.

        Args:
            address: Where the array starts on the GPU.
            shape: Its shape. It must be contiguous.
            dtype: Its numpy type.
        """
        array = np.empty(shape, dtype)
        cuda().copy(array.ctypes.data, address, array.nbytes, self.stream)
        cuda().synchronize(self.stream)
        return array
