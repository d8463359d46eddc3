"""Arrays on the GPU: borrowing other libraries', and lending ours."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from edgefas.errors import InputError
from edgefas.gpu.runtime import capturing, cuda

DEFAULT_STREAM = 1
_DLPACK_ON_DEVICE = (2, 13)  # CUDA, and CUDA's managed memory
_PROTOCOL_ERRORS = AttributeError, BufferError, RuntimeError, TypeError, ValueError
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f"}


def packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class DeviceView:
    """An array on the GPU. torch.as_tensor, cupy.asarray and pycuda take it without a copy."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    dtype: np.dtype[Any]
    stream: int | None
    """Where the work that fills it was queued; None if there is nothing to wait for."""
    owner: object = field(repr=False)

    @classmethod
    def empty(
        cls, shape: tuple[int, ...], dtype: DTypeLike, stream: int | None = None
    ) -> "DeviceView":
        """Allocate an array, and leave it unfilled.

        Args:
            shape: Its shape.
            dtype: Its type.
            stream: Allocate and free it in this stream's order, which never waits for the device.
                The stream must outlive the array.
        """
        kind = np.dtype(dtype)
        size = math.prod(shape) * kind.itemsize
        memory = cuda().StreamMemory(size, stream) if stream else cuda().DeviceMemory(size)
        return cls(memory.address, shape, packed_strides(shape, kind.itemsize), kind, None, memory)

    @classmethod
    def from_host(cls, array: NDArray[Any]) -> "DeviceView":
        array = np.ascontiguousarray(array)
        view = cls.empty(array.shape, array.dtype)
        cuda().copy(view.address, array.ctypes.data, array.nbytes, DEFAULT_STREAM)
        cuda().synchronize(DEFAULT_STREAM)
        return view

    @property
    def is_packed(self) -> bool:
        packed = packed_strides(self.shape, self.dtype.itemsize)
        axes = zip(self.shape, self.strides, packed, strict=True)
        return 0 in self.shape or all(size == 1 or has == wants for size, has, wants in axes)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self.address, False),
            "shape": self.shape,
            "strides": None if self.is_packed else self.strides,
            "typestr": self.dtype.str,
            "stream": self.stream,
        }

    def to_host(self) -> NDArray[Any]:
        """A numpy copy, once the array's stream has finished."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        low, size = span(self.shape, self.strides, self.dtype.itemsize)
        memory = np.empty(size, np.uint8)
        stream = self.stream or DEFAULT_STREAM
        cuda().copy(memory.ctypes.data, self.address + low, size, stream)
        cuda().synchronize(stream)
        return np.ndarray(self.shape, self.dtype, memory, -low, self.strides)


def span(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """The bytes that an array touches: their offset from its first element, and their number."""
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + itemsize


def pinned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    """A page-locked numpy array. It uploads faster, and a Jetson's GPU reads it in place."""
    memory = cuda().PinnedMemory(math.prod(shape) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, memory)


def is_on_device(array: Any) -> bool:
    try:
        if hasattr(array, "__dlpack_device__"):
            return array.__dlpack_device__()[0] in _DLPACK_ON_DEVICE
        return hasattr(array, "__cuda_array_interface__")
    except _PROTOCOL_ERRORS as error:
        raise InputError(f"The array cannot be shared: {error}") from error


def _from_dlpack(array: Any, stream: int) -> DeviceView:
    try:
        capsule = array.__dlpack__(stream=stream)
    except _PROTOCOL_ERRORS as error:
        raise InputError(f"The array cannot be shared: {error}") from error
    # The capsule stays unclaimed, so dropping it hands the memory back.
    address, shape, steps, kind, bits = cuda().read_dlpack(capsule)
    if kind not in _DLPACK_KINDS or bits not in (8, 16, 32, 64) or (kind, bits) == (2, 8):
        raise InputError("The device array's type has no numpy twin. Convert it to float32.")
    dtype = np.dtype(f"{_DLPACK_KINDS[kind]}{bits // 8}")
    strides = tuple(step * dtype.itemsize for step in steps or packed_strides(shape, 1))
    return DeviceView(address, tuple(shape), strides, dtype, stream, capsule)


def _from_interface(array: Any, reader: int, writer: int | None) -> DeviceView:
    described = array.__cuda_array_interface__
    shape, dtype = tuple(map(int, described["shape"])), np.dtype(described["typestr"])
    strides = tuple(map(int, described.get("strides") or packed_strides(shape, dtype.itemsize)))
    if described.get("stream"):
        cuda().order_streams(described["stream"], reader)
    elif writer is None and not isinstance(array, DeviceView):
        with capturing:  # pycuda names no stream even while one is still writing
            cuda().synchronize_device()
    return DeviceView(int(described["data"][0]), shape, strides, dtype, reader, array)


def view_of(array: Any, reader: int | None = None, writer: int | None = None) -> DeviceView:
    """Borrow a device array, so that later work on the `reader` stream sees it finished.

    `writer` is the stream that fills it, where the caller has said so.
    """
    reader = reader or DEFAULT_STREAM
    if writer:
        cuda().order_streams(writer, reader)
    if hasattr(array, "__dlpack__"):
        view = _from_dlpack(array, reader)
    else:
        view = _from_interface(array, reader, writer)
    if 0 not in view.shape and not cuda().device_address(view.address):
        raise InputError(
            "The array is not on the GPU that edgefas uses, which is the first visible one. "
            "Choose it with CUDA_VISIBLE_DEVICES."
        )
    return view
