"""Finds image files in folders, and decodes them."""

import io
import logging
import os
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from edgefas._helpers import limits
from edgefas._helpers.files import StrPath, refuse_address
from edgefas.errors import InputError, LimitError, MachineError, needs_extra

if TYPE_CHECKING:  # Pillow is imported late, so that `reuse_decoding_memory` can come first.
    from PIL.Image import Image

log = logging.getLogger(__name__)
IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .mpo .pgm .png .pnm .ppm .tif .tiff "  # noqa: SIM905
    ".webp".split()
)
_UNREADABLE_SUFFIXES = frozenset(
    ".arw .cr2 .cr3 .dng .jp2 .jxl .nef .orf .raf .rw2".split()  # noqa: SIM905
)
ANNOTATED = ".edgefas.jpg"
"""The ending of annotated copies, so that none overwrites an original or is judged again."""
# Pillow reads more formats than these, but for some of them it starts other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_STRIP_PIXELS = 100_000
_ORIENTATION, _SIDEWAYS = 0x0112, (5, 6, 7, 8)
_LARGE_PIXELS = 6_000_000
"""A smaller picture's faces mostly need all its pixels, so it would often be decoded twice."""


def reuse_decoding_memory(workers: int) -> None:
    """Let Pillow keep its memory between pictures, which nearly halves the time for a 4K JPEG.

    It holds for the whole process, and works only before Pillow is first imported.

    Args:
        workers: How many threads decode at once.
    """
    os.environ.setdefault("PILLOW_BLOCKS_MAX", str(4 * workers))  # A block has 16 MB.


def is_pil_image(source: object) -> "TypeGuard[Image]":
    """Say whether an object is a PIL image, without importing Pillow."""
    return isinstance(source, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def check_size(width: int, height: int) -> None:
    """Check that a picture is neither empty nor too large.

    Args:
        width: Its width in pixels.
        height: Its height in pixels.

    Raises:
        InputError: It is empty.
        LimitError: It has too many pixels, or a side is too long.
    """
    if width == 0 or height == 0:
        raise InputError(f"The frame is empty ({width} x {height}). Check what captured it.")
    if width * height > limits.PIXELS or max(width, height) > limits.SIDE:
        raise LimitError(
            f"{width} x {height} is past the limit of {limits.PIXELS:,} pixels and "
            f"{limits.SIDE:,} a side. Scale the picture down."
        )


def _upright_pixels(image: "Image") -> NDArray[Any]:
    """Return an image's pixels as RGB, RGBA or grey, turned as its EXIF data asks."""
    from PIL import ImageOps

    check_size(*image.size)
    if image.getexif().get(_ORIENTATION, 1) != 1:  # exif_transpose copies even an upright picture.
        image = ImageOps.exif_transpose(image)
    if image.mode not in ("RGB", "RGBA", "L", "I;16", "I;16B", "I;16L", "I", "F"):
        image = image.convert("RGBA")
    # Strips are faster. Converted whole, the picture is copied twice through newly mapped memory.
    width, height = image.size
    first = np.asarray(image.crop((0, 0, width, 1)))
    pixels = np.empty((height, *first.shape[1:]), first.dtype)
    rows = max(_STRIP_PIXELS // width, 1)
    for top in range(0, height, rows):
        pixels[top : top + rows] = image.crop((0, top, width, min(top + rows, height)))
    return pixels


def _open(file: BinaryIO) -> "Image":
    from PIL import Image, UnidentifiedImageError

    if not file.seekable():
        file = io.BytesIO(file.read())
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        file.seek(0)
    header = file.read(12)
    if header[4:8] != b"ftyp" or header[8:] not in _HEIF_BRANDS:
        raise InputError(f"it is not an image. Give one of: {', '.join(_FORMATS)}, HEIC.")
    with needs_extra("heic"):
        from pillow_heif import HeifImageFile
    file.seek(0)
    return HeifImageFile(file)


def _name_of(source: object) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the picture"


@contextmanager
def _opened(source: "StrPath | bytes | Image", name: str) -> Iterator["Image"]:
    """Yield a picture that may not be decoded yet, and turn the block's errors into ours."""
    from PIL.Image import DecompressionBombError, DecompressionBombWarning, Image

    try:
        if isinstance(source, Image):
            yield source
            return
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            yield _open(file)
    except (DecompressionBombError, DecompressionBombWarning) as error:
        raise LimitError(f"Cannot read {name}: {error}") from error
    except InputError as error:
        raise type(error)(f"Cannot read {name}: {error}") from error
    except MemoryError as error:
        raise MachineError(f"Cannot read {name}: the memory is used up. Free some.") from error
    except Exception as error:  # Each of Pillow's decoders has errors of its own.
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise InputError(f"Cannot read {name}: {cause}. Check the file.") from error


def read_pixels(source: "StrPath | bytes | Image") -> NDArray[Any]:
    """Decode a picture.

    Args:
        source: A file's path, a file's content, or a PIL image.

    Returns:
        Its pixels, upright, as RGB, RGBA or grey.

    Raises:
        InputError: It is missing, damaged, too large or not a picture, or is HEIC and the `heic`
            extra is not installed.
        MachineError: The memory is used up.
    """
    with _opened(source, _name_of(source)) as image:
        return _upright_pixels(image)


class LargeJpeg(NamedTuple):
    """A JPEG file that is not decoded yet.

    Attributes:
        data: The file's content.
        size: The upright picture's width and height, in pixels.
        name: What error messages call it.
    """

    data: bytes
    size: tuple[int, int]
    name: str

    def decode(self, reduction: int) -> NDArray[Any]:
        """Return the pixels as `read_pixels` does, with its errors, but at a smaller scale.

        Args:
            reduction: 1, 2, 4 or 8. Each side is divided by it, and rounded up.
        """
        with _opened(self.data, self.name) as image:
            image.draft(None, (image.width // reduction, image.height // reduction))
            return _upright_pixels(image)


def read_unless_large(source: StrPath | bytes) -> NDArray[Any] | LargeJpeg:
    """Decode a picture as `read_pixels` does, with its errors, unless it is a large JPEG.

    Args:
        source: A file's path or content.
    """
    name = _name_of(source)
    with _opened(source, name) as image:
        check_size(*image.size)
        (width, height), file = image.size, getattr(image, "fp", None)
        is_large = image.format in ("JPEG", "MPO") and width * height >= _LARGE_PIXELS
        # The file is kept in memory, so it must be smaller than its pixels would be.
        if not (is_large and file and file.seek(0, os.SEEK_END) < 3 * width * height):
            return _upright_pixels(image)
        is_sideways = image.getexif().get(_ORIENTATION) in _SIDEWAYS
        file.seek(0)
        return LargeJpeg(file.read(), (height, width) if is_sideways else (width, height), name)


def list_files(
    paths: Iterable[Path],
    suffixes: Collection[str] = IMAGE_SUFFIXES,
    unlisted: dict[Path, str] | None = None,
) -> list[Path]:
    """List the files that a user named, and those in the folders that the user named.

    In folders, the annotated copies that `edgefas predict --save` writes are skipped.

    Args:
        paths: Files and folders.
        suffixes: As for `find_files`. A file that is named directly may have any suffix.
        unlisted: As for `find_files`.

    Returns:
        Each file once, in the order of `paths`.

    Raises:
        InputError: A path is a network address, or a folder has no such files or cannot be listed.
    """
    files: dict[Path, Path] = {}
    for path in paths:
        refuse_address(path)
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
    """Search a folder to any depth, skipping hidden files and folders such as macOS's ._ copies.

    Args:
        folder: The folder to search.
        suffixes: The wanted suffixes, in lower case and with their dot.
        unlisted: If given, each subfolder that cannot be listed is added to this with its error
            message, and the search goes on.

    Yields:
        The files, always in the same order.

    Raises:
        InputError: The folder cannot be listed, or a subfolder cannot and `unlisted` is None.
    """

    def refuse(error: OSError) -> None:
        message = f"Cannot list {error.filename}: {error.strerror}."
        if unlisted is None or Path(error.filename) == folder:
            raise InputError(message) from error
        unlisted[Path(error.filename)] = message

    unreadable: Counter[str] = Counter()
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if (suffix := path.suffix.lower()) in suffixes:
                yield path
            elif suffix in _UNREADABLE_SUFFIXES:
                unreadable[suffix] += 1
    for suffix, count in unreadable.items():
        log.warning("Passed over %d %s files in %s. Convert them to JPEG.", count, suffix, folder)
