"""Shares arrays on the GPU with other libraries, in both directions and without copies."""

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
    """Return the strides of a C-contiguous array, in bytes.

    Args:
        shape: The array's shape.
        itemsize: The bytes of one element.
    """
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class DeviceView:
    """An array on the GPU, which torch.as_tensor, cupy.asarray and pycuda take without a copy.

    Attributes:
        address: The device address of the first element.
        shape: The size of each axis.
        strides: The step along each axis, in bytes.
        dtype: The type of an element.
        stream: The CUDA stream whose work fills the array, or None if there is nothing to wait for.
        owner: The object that keeps the memory alive.

    Example:
        import numpy as np

        on_gpu = DeviceView.from_host(np.float32([1, 2]))
        assert on_gpu.to_host().tolist() == [1, 2]
    """

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    stream: int | None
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
        """Copy a numpy array to new memory on the GPU, and wait until the copy is done."""
        array = np.ascontiguousarray(array)
        view = cls.empty(array.shape, array.dtype)
        cuda().copy(view.address, array.ctypes.data, array.nbytes, DEFAULT_STREAM)
        cuda().synchronize(DEFAULT_STREAM)
        return view

    @property
    def is_packed(self) -> bool:
        """Whether the array is C-contiguous."""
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
        """Wait for the array's stream, and return a numpy copy of the array."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        low, size = span(self.shape, self.strides, self.dtype.itemsize)
        memory = np.empty(size, np.uint8)
        stream = self.stream or DEFAULT_STREAM
        cuda().copy(memory.ctypes.data, self.address + low, size, stream)
        cuda().synchronize(stream)
        return np.ndarray(self.shape, self.dtype, memory, -low, self.strides)


def span(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """Find the range of memory that a strided array touches.

    Args:
        shape: The array's shape, with no empty axis.
        strides: Its strides in bytes, which may be negative.
        itemsize: The bytes of one element.

    Returns:
        The offset of the lowest byte from the first element, and the range's length in bytes.
    """
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + itemsize


def pinned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    """Allocate an unfilled numpy array in page-locked (pinned) memory.

    A frame in such an array uploads faster, and a Jetson's GPU reads it in place.

    Args:
        shape: The array's shape.
        dtype: The type of an element.

    Raises:
        BackendError: No GPU can be used, or the memory cannot be allocated.

    Example:
        frame = edgefas.pinned_empty((1080, 1920, 3))
        frame[...] = 0  # Let the camera write here, then pass the array to `predict`.
    """
    memory = cuda().PinnedMemory(math.prod(shape) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, memory)


def is_on_device(array: Any) -> bool:
    """Say whether an object is an array in CUDA memory.

    Args:
        array: Any object.

    Raises:
        InputError: The object has an array protocol, but refuses to be shared through it.
    """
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
    # We do not mark the capsule as used, so dropping it returns the memory to its library.
    address, shape, steps, kind, bits = cuda().read_dlpack(capsule)
    if kind not in _DLPACK_KINDS or bits not in (8, 16, 32, 64) or (kind, bits) == (2, 8):
        raise InputError("The device array's type has no numpy equivalent. Convert it to float32.")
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
        with capturing:  # pycuda names no stream, even while one is still writing.
            cuda().synchronize_device()
    return DeviceView(int(described["data"][0]), shape, strides, dtype, reader, array)


def view_of(array: Any, reader: int | None = None, writer: int | None = None) -> DeviceView:
    """Borrow another library's device array, and order our work after the work that fills it.

    Args:
        array: An array with DLPack or `__cuda_array_interface__`.
        reader: The CUDA stream that will read it. The default is CUDA's default stream.
        writer: The CUDA stream that is filling it, if the caller named one.

    Returns:
        A view of the same memory, which later work on `reader` sees finished.

    Raises:
        InputError: The array cannot be shared, has an unknown type, or is on another GPU.
        BackendError: No GPU can be used.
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
