"""Image files."""

import io
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from edgefas import limits
from edgefas.errors import InputError, LimitError
from edgefas.files import StrPath

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
ANNOTATED = ".edgefas.jpg"
"""An ending of its own, so that no original is overwritten and no copy is judged again."""
# Pillow knows more, but some of those start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_STRIP_PIXELS = 100_000


def reuse_decoding_memory(workers: int) -> None:
    """For a whole process. Fresh pages for each 4K picture cost as much as decoding it."""
    blocks = Image.core  # type: ignore[attr-defined]
    blocks.set_blocks_max(max(4 * workers, blocks.get_blocks_max()))  # of 16 MB each


def check_size(width: int, height: int) -> None:
    if width == 0 or height == 0:
        raise InputError(f"The frame is empty ({width} x {height}). Check what captured it.")
    if width * height > limits.PIXELS or max(width, height) > limits.SIDE:
        raise LimitError(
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
    # In strips: taken whole, it is copied twice through memory that must first be paged in.
    width, height = image.size
    first = np.asarray(image.crop((0, 0, width, 1)))
    pixels = np.empty((height, *first.shape[1:]), first.dtype)
    rows = max(_STRIP_PIXELS // width, 1)
    for top in range(0, height, rows):
        pixels[top : top + rows] = image.crop((0, top, width, min(top + rows, height)))
    return pixels


def read_pixels(source: StrPath | bytes | Image.Image) -> NDArray[Any]:
    """From a file, a file's content, or a PIL image."""
    name = "the picture" if isinstance(source, bytes | Image.Image) else os.fspath(source)
    try:
        if isinstance(source, Image.Image):  # it may not be decoded yet
            return _upright_pixels(source)
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        with Image.open(file, formats=_FORMATS) as opened:
            return _upright_pixels(opened)
    except UnidentifiedImageError as error:
        raise InputError(
            f"Cannot read {name}: it is not an image. Give one of: {', '.join(_FORMATS)}."
        ) from error
    except (LimitError, Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise LimitError(f"Cannot read {name}: {error}") from error
    except InputError as error:
        raise InputError(f"Cannot read {name}: {error}") from error
    except Exception as error:  # each of Pillow's decoders has errors of its own
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise InputError(f"Cannot read {name}: {cause}. Check the file.") from error


def list_files(
    paths: Iterable[Path],
    suffixes: Collection[str] = IMAGE_SUFFIXES,
    unlisted: dict[Path, str] | None = None,
) -> list[Path]:
    """The files that are named, and those below the folders, each once."""
    files: dict[Path, Path] = {}
    for path in paths:
        found = list(find_files(path, suffixes, unlisted)) if path.is_dir() else [path]
        found = [file for file in found if file == path or not file.name.endswith(ANNOTATED)]
        if not found:
            kinds = "images" if suffixes == IMAGE_SUFFIXES else "images or videos"
            raise InputError(f"{path} holds no {kinds}. Check the folder.")
        for file in found:
            files.setdefault(Path(os.path.abspath(file)), file)  # noqa: PTH100 (links stay apart)
    return list(files.values())


def find_files(
    folder: Path,
    suffixes: Collection[str] = IMAGE_SUFFIXES,
    unlisted: dict[Path, str] | None = None,
) -> Iterator[Path]:
    """In a fixed order. Hidden files and folders, such as macOS's ._ copies, are passed over.

    A folder that cannot be listed is an error, or goes into `unlisted` with its message.
    """

    def refuse(error: OSError) -> None:
        message = f"Cannot list {error.filename}: {error.strerror}."
        if unlisted is None or Path(error.filename) == folder:
            raise InputError(message) from error
        unlisted[Path(error.filename)] = message

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in suffixes:
                yield Path(parent, name)
