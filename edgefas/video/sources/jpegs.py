"""Splits an HTTP body into JPEGs. It may be multipart, bare JPEGs in a row, or one snapshot."""

import re
from collections.abc import Iterable, Iterator

from edgefas._helpers import limits
from edgefas.errors import InputError

JPEG_START = b"\xff\xd8\xff"
_JPEG_END, _START_OF_SCAN = b"\xff\xd9", 0xDA
_MAX_HEADER_BYTES = 65_536
_STAMP = re.compile(rb"^X-Timestamp:[ \t]*(\d+(?:\.\d+)?)[ \t]*\r?$", re.IGNORECASE | re.MULTILINE)


def _scan_start(data: bytearray, start: int) -> int | None:
    """Find where the image data starts, since a thumbnail in the header has an end marker too."""
    place = start + 2
    while place + 4 <= len(data):
        if data[place] != 0xFF or data[place + 1] == _START_OF_SCAN:
            return place
        is_padding = data[place + 1] == 0xFF
        place += 1 if is_padding else 2 + int.from_bytes(data[place + 2 : place + 4], "big")
    return None


def split_jpegs(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, float | None]]:
    """Find each JPEG by its own markers, since cameras get boundaries and lengths wrong.

    Args:
        chunks: The body, in pieces of any size.

    Yields:
        Each JPEG as soon as its last byte is in, with its part's X-Timestamp if it has one.

    Raises:
        InputError: The body holds something other than JPEGs, or one is too large.
    """
    data, searched = bytearray(), 0
    for chunk in chunks:
        data += chunk
        while (start := data.find(JPEG_START)) >= 0 and (scan := _scan_start(data, start)):
            end = data.find(_JPEG_END, max(scan, searched))
            if end < 0:
                searched = len(data) - 1
                break
            stamps = _STAMP.findall(data[:start])
            yield bytes(data[start : end + 2]), float(stamps[-1]) if stamps else None
            del data[: end + 2]
            searched = 0
        if len(data) > (_MAX_HEADER_BYTES if start < 0 else limits.UPLOAD_BYTES):
            raise InputError("it sends something other than JPEG pictures")
