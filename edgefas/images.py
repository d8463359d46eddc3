"""Image files."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from edgefas import limits
from edgefas.errors import InputError
from edgefas.files import StrPath

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
# Pillow knows more, but some of those start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")


def check_size(width: int, height: int) -> None:
    if width == 0 or height == 0:
        raise InputError(f"The frame is empty ({width} x {height}). Check what captured it.")
    if width * height > limits.PIXELS or max(width, height) > limits.SIDE:
        raise InputError(
            f"{width} x {height} is past the limit of {limits.PIXELS:,} pixels and "
            f"{limits.SIDE:,} a side. Scale the picture down."
        )


def _upright_pixels(image: Image.Image) -> NDArray[Any]:
    """RGB or grey, turned as its EXIF data asks."""
    check_size(*image.size)
    if image.getexif().get(0x0112, 1) != 1:  # exif_transpose would copy an upright picture
        image = ImageOps.exif_transpose(image)
    if image.mode not in ("RGB", "RGBA", "L", "I;16", "I;16B", "I;16L", "I", "F"):
        image = image.convert("RGBA")
    return np.asarray(image)


def read_pixels(source: StrPath | Image.Image) -> NDArray[Any]:
    name = "the PIL image" if isinstance(source, Image.Image) else os.fspath(source)
    try:
        if isinstance(source, Image.Image):  # it may not be decoded yet
            return _upright_pixels(source)
        with Image.open(source, formats=_FORMATS) as opened:
            return _upright_pixels(opened)
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is not an image. Give one of: {', '.join(_FORMATS)}.") from error
    except (InputError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {name}: {error}") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise InputError(f"Cannot read {name}: {cause}. Check the file.") from error


def find_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> Iterator[Path]:
    """In a fixed order. Hidden files and folders, such as macOS's ._ copies, are passed over."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in suffixes:
                yield Path(parent, name)
