"""Turns whatever a caller passes as a frame into the one layout that the kernels read."""

import math
import os
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from edgefas import _cpu
from edgefas.errors import InputError
from edgefas.gpu.arrays import DeviceView, is_on_device, view_of
from edgefas.pipeline.images import (
    LargeJpeg,
    check_size,
    is_pil_image,
    read_pixels,
    read_unless_large,
)
from edgefas.pipeline.locator import plan_canvas

Color = Literal["bgr", "rgb", "nv12"]


class Format(IntEnum):
    """A pixel format, numbered as in csrc/bindings/arguments.h.

    NV12 uses BT.601 with limited range, unless its name says BT.709 or full range.
    """

    BGR = 0
    RGB = 1
    GREY = 2
    NV12 = 3
    NV12_BT709 = 4
    NV12_FULL = 5
    NV12_BT709_FULL = 6


_FORMATS = {"bgr": Format.BGR, "rgb": Format.RGB, "nv12": Format.NV12}
_SWAPPED = {Format.BGR: Format.RGB, Format.RGB: Format.BGR}


@dataclass(frozen=True)
class Frame:
    """One picture, on the host or on the GPU.

    Attributes:
        pixels: An (H, W, C) array with adjacent channels and any row stride. For NV12 its shape
            is (H * 3 / 2, W, 1).
        format: What the channels mean.
    """

    pixels: NDArray[np.uint8] | DeviceView
    format: Format

    @property
    def size(self) -> tuple[int, int]:
        """The picture's width and height, in pixels."""
        rows, width = self.pixels.shape[:2]
        return width, rows * 2 // 3 if self.format >= Format.NV12 else rows

    def on_host(self) -> NDArray[np.uint8]:
        """Return the pixels as a numpy array, which is a copy only if they are on the GPU."""
        return self.pixels.to_host() if isinstance(self.pixels, DeviceView) else self.pixels

    def moved_to_host(self) -> "Frame":
        """Return this frame, or a copy of it on the host if it is on the GPU."""
        return Frame(self.on_host(), self.format) if isinstance(self.pixels, DeviceView) else self

    def at_scale(self, scale: float) -> "Frame":
        """Return the whole picture, with fewer pixels if it is a `Photograph` and they are enough.

        Args:
            scale: The smallest acceptable share of the frame's width and height.
        """
        return self

    def cut(self, left: int, top: int, right: int, bottom: int) -> "Frame":
        """Return a rectangle of the picture, on the host. For NV12 every edge must be even.

        Args:
            left: The first column.
            top: The first row.
            right: The column after the last.
            bottom: The row after the last.
        """
        pixels = self.on_host()
        part = pixels[top:bottom, left:right]
        if self.format >= Format.NV12:
            chroma = pixels[self.size[1] :]
            part = np.concatenate([part, chroma[top // 2 : bottom // 2, left:right]])
        return Frame(part, self.format)

    def around(self, x: float, y: float, reach: float) -> tuple["Frame | None", int, int]:
        """Return the part of the picture within a square, on the host.

        Args:
            x: The column of the square's middle.
            y: The row of the square's middle.
            reach: Half of the square's side, in pixels.

        Returns:
            The part, or None if the square misses the picture, then its left and its top edge.
        """
        # Even edges keep NV12's colour samples whole.
        left, top = (max(2 * math.floor((middle - reach) / 2), 0) for middle in (x, y))
        right, bottom = (
            min(2 * math.ceil((middle + reach) / 2), side)
            for middle, side in zip((x, y), self.size, strict=True)
        )
        is_empty = left >= right or top >= bottom
        return None if is_empty else self.cut(left, top, right, bottom), left, top

    def to_bgr(self, size: tuple[int, int] | None = None) -> NDArray[np.uint8]:
        """Return the pixels as a contiguous BGR array, as OpenCV takes them.

        Args:
            size: A width and height to resize to. The default is the frame's own size.
        """
        pixels, size = self.on_host(), size or self.size
        if self.format == Format.BGR and size == self.size:
            return np.ascontiguousarray(pixels[..., :3])
        return _cpu.draw_levels(pixels, self.format, [(0, *size)], *size)[0]


class Photograph(Frame):
    """A large JPEG, which is decoded only as finely as its readers need.

    Its `size` and its `pixels` are those of the whole picture. `at_scale` gives the smaller copies.

    Args:
        jpeg: The file.
        min_face_size: The smallest face that will be looked for. The copy that the locator needs
            is decoded at once, so a damaged file is refused here.

    Raises:
        InputError: The file is damaged.
    """

    def __init__(self, jpeg: LargeJpeg, min_face_size: float) -> None:
        self._jpeg, self._max_reduction = jpeg, 8
        self._decoded: dict[int, Frame] = {}
        first = self.at_scale(plan_canvas(*jpeg.size, min_face_size).levels[0][1] / jpeg.size[0])
        (self._max_reduction,) = self._decoded  # Decoding a still smaller copy would save nothing.
        object.__setattr__(self, "format", first.format)

    def __repr__(self) -> str:
        return f"Photograph(size={self.size})"

    @property
    def pixels(self) -> NDArray[np.uint8]:  # type: ignore[override]
        """All the pixels, which the first use decodes."""
        return self.at_scale(1).on_host()

    @property
    def size(self) -> tuple[int, int]:
        """The whole picture's width and height, in pixels."""
        return self._jpeg.size

    def moved_to_host(self) -> Frame:
        """Return this frame, without decoding it."""
        return self

    def at_scale(self, scale: float) -> Frame:
        """Return the smallest copy that is fine enough, and decode it if this is its first use."""
        reduction = self._max_reduction
        while reduction > 1 and not reduction * scale <= 1:
            reduction //= 2
        if reduction not in self._decoded:
            self._decoded[reduction] = _host_frame(self._jpeg.decode(reduction), Format.RGB)
        return self._decoded[reduction]


def _format_of(shape: tuple[int, ...], declared: Format) -> Format:
    """Check an (H, W, C) shape against the caller's format, and return the frame's format."""
    if len(shape) != 3 or shape[2] not in (1, 3, 4):
        raise InputError(
            f"A frame has the shape (H, W), (H, W, 3) or (H, W, 4), not {shape}. "
            "For several frames, use predict_batch."
        )
    check_size(shape[1], shape[0])
    if declared != Format.NV12:
        return Format.GREY if shape[2] == 1 else declared
    if shape[2] != 1 or shape[0] % 3 or shape[1] % 2:
        raise InputError(f"An NV12 frame has the shape (H * 3 / 2, W), H and W even, not {shape}.")
    return declared


def _is_packed(pixels: NDArray[np.uint8] | DeviceView, format: Format) -> bool:
    """Say whether the kernels can read these pixels without a copy."""
    _, pixel, channel = pixels.strides
    if pixels.shape[2] == 1:
        return 1 <= pixel <= (1 if format == Format.NV12 else 4)
    return channel == 1 and pixel in (3, 4)


def _to_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind == "u" and array.itemsize == 2:
        if 0 < array.max() < 4096:
            raise InputError(
                "The uint16 frame's values are all below 4096, so its bit depth is unclear. "
                "Scale it to uint8."
            )
        return (array >> 8).astype(np.uint8)
    if array.dtype.kind not in "fiu":
        raise InputError(f"A frame holds uint8, uint16 or floats, not {array.dtype}. Convert it.")
    low, high = array.min(), array.max()
    # Floats a little over 1 are refused: they could be 0..1 with overshoot, or a very dark 0..255.
    unit = array.dtype.kind == "f" and high < 2
    if not 0 <= low <= high <= (1 if unit else 255):
        raise InputError(
            f"The frame's {array.dtype} values run from {low} to {high}, which is neither 0 to 1 "
            "nor 0 to 255. Pass the pixels as uint8, without normalising them."
        )
    return np.rint(array * np.float32(255) if unit else array).astype(np.uint8)


def _host_frame(array: NDArray[Any], declared: Format) -> Frame:
    if array.ndim == 2:
        array = array[:, :, None]
    elif array.ndim == 3 and array.shape[2] > 4 and array.shape[0] in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    format = _format_of(array.shape, declared)
    pixels = _to_bytes(array)
    if pixels.shape[2] == 3 and pixels.strides[2] == -1:  # A [..., ::-1] view needs no copy.
        pixels, format = pixels[..., ::-1], _SWAPPED[format]
    if not _is_packed(pixels, format):
        pixels = pixels.copy()
    return Frame(pixels, format)


def _device_frame(view: DeviceView, declared: Format) -> Frame:
    if len(view.shape) == 2:
        view = replace(view, shape=(*view.shape, 1), strides=(*view.strides, 1))
    if view.dtype == np.uint8 and len(view.shape) == 3 and view.shape[2] <= 4:
        format = _format_of(view.shape, declared)
        if _is_packed(view, format):
            return Frame(view, format)
    raise InputError(
        f"A frame on the GPU must be uint8, (H, W, C), with adjacent pixels; this one is "
        f"{view.dtype}, {view.shape}, with strides {view.strides}. Convert it there first."
    )


def is_one_picture(source: object) -> bool:
    """Say whether what a caller passed as several frames is a single picture."""
    shape: tuple[int, ...] = getattr(source, "shape", ())
    is_array = len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) <= 4)
    return is_array or is_pil_image(source)


def as_frame(
    source: object,
    color: str = "bgr",
    reader: int | None = None,
    writer: int | None = None,
    min_face_size: float | None = None,
) -> Frame:
    """Make a Frame from any source that `Detector.predict` takes, with no copy if possible.

    Args:
        source: An array on the host or the GPU, a PIL image, an image file's path or bytes, or
            a Frame, which is returned as it is.
        color: The layout of an array: "bgr", "rgb" or "nv12". Files and PIL images know their own.
        reader: For a device array, the CUDA stream that will read it.
        writer: For a device array, the CUDA stream that is writing it, if the caller named one.
        min_face_size: If given, a large JPEG becomes a `Photograph` for faces of this size or more.

    Raises:
        InputError: The source is not a picture, or its shape, type or size cannot be used.
    """
    if isinstance(source, Frame):
        return source
    declared = _FORMATS.get(str(color).lower())
    if declared is None:
        raise InputError(f"color is 'bgr', 'rgb' or 'nv12', not {color!r}.")
    if isinstance(source, np.ndarray):
        return _host_frame(np.asarray(source), declared)  # A subclass may index differently.
    if min_face_size and isinstance(source, str | os.PathLike | bytes):
        picture = read_unless_large(source)
        if isinstance(picture, LargeJpeg):
            return Photograph(picture, min_face_size)
        return _host_frame(picture, Format.RGB)
    if isinstance(source, str | os.PathLike | bytes) or is_pil_image(source):
        return _host_frame(read_pixels(source), Format.RGB)
    if is_on_device(source):
        return _device_frame(view_of(source, reader, writer), declared)
    if hasattr(source, "__array__"):
        try:
            return _host_frame(np.asarray(source), declared)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"The frame cannot be read as an array: {error}") from error
    hint = " OpenCV gives None when it cannot read a file or a camera." if source is None else ""
    raise InputError(
        f"A frame is an array, a PIL image, or an image's path or bytes, not "
        f"{type(source).__name__}.{hint}"
    )
