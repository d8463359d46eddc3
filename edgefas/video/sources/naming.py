"""Checks and names the sources that a caller gives, and tells what kind each one is."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import cv2
from pydantic import ValidationError

from edgefas._helpers import limits
from edgefas._helpers.files import StrPath
from edgefas._helpers.schema import explain
from edgefas.errors import InputError, LimitError
from edgefas.video.addresses import expand
from edgefas.video.config import Camera, name_cameras

Address = str | Path
GivenSource = StrPath | int | Camera | Mapping[str, object]
Sources = StrPath | int | Iterable[GivenSource] | Mapping[str, GivenSource]


class Source(NamedTuple):
    """A source that is ready to open.

    Attributes:
        address: Its path, URL, camera number or pipeline.
        rotate: Degrees by which to turn its frames clockwise.
    """

    address: Address
    rotate: int = 0


def is_pipeline(address: Address) -> bool:
    """Return whether the address is a GStreamer pipeline."""
    return isinstance(address, str) and " ! " in address


def usb_device(address: Address) -> str | None:
    """Return the path of the USB camera that the address names, or None if it names none."""
    if isinstance(address, str) and address.isdecimal():
        return f"/dev/video{address}"
    return str(address) if str(address).startswith(("/dev/video", "/dev/v4l/")) else None


def is_file(address: Address) -> bool:
    """Return whether the address is a file's path, and not a camera or a URL."""
    return not (is_pipeline(address) or usb_device(address) or re.match(r"\w+://", str(address)))


def _check_address(address: Address, name: str) -> None:
    """Refuse a source with a fault that no reconnecting would mend."""
    if is_pipeline(address) and not re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()):
        raise InputError(
            f"{name}: this OpenCV has no GStreamer. On a Jetson, use JetPack's OpenCV."
        )
    # Path.is_file would raise for a name that is too long, or in a folder that is closed to us.
    if is_file(address) and not os.path.isfile(address):  # noqa: PTH113
        raise InputError(
            f"{name}: no such file. A camera's address starts with rtsp:// or http://."
        )


def _wrong_kind(given: object) -> InputError:
    return InputError(
        "A Stream opens its sources itself, so each is a video's path, or a camera's address or "
        f"number, not {type(given).__name__}. Judge frames of your own with Detector.predict."
    )


def _as_written(given: object) -> Source:
    """Convert one source as the caller gave it. Its ${NAME}s are not filled in yet."""
    if isinstance(given, os.PathLike):
        return Source(Path(os.fsdecode(given)))
    if isinstance(given, str | Integral) and not isinstance(given, bool):
        return Source(str(given))
    if isinstance(given, Camera):
        return Source(given.address.get_secret_value(), given.rotate)
    if not isinstance(given, Mapping):
        raise _wrong_kind(given)
    address = _as_written(given["address"]).address if "address" in given else None
    try:
        camera = Camera.model_validate({**given, "address": address and str(address)})
    except ValidationError as error:  # It is not chained, since its message quotes passwords.
        raise InputError(f"Cannot use a camera's settings: {explain(error)}") from None
    return Source(address or "", camera.rotate)


def _listed(sources: object) -> list[Source]:
    # A picture and a video's bytes can be iterated too, but they are not lists of sources.
    is_pixels = (
        isinstance(sources, bytes | bytearray | memoryview) or getattr(sources, "ndim", 0) > 1
    )
    if isinstance(sources, str) or is_pixels or not isinstance(sources, Iterable):
        return [_as_written(sources)]
    # Each item is checked as it is taken, since a generator of frames may never end.
    listed = list(map(_as_written, itertools.islice(sources, limits.CAMERAS + 1)))
    if len(listed) > limits.CAMERAS:
        raise LimitError(f"A Stream takes at most {limits.CAMERAS:,} sources. Split them.")
    return listed


def name_sources(sources: Sources) -> dict[str, Source]:
    """Check what a caller gave to a Stream, and name each source.

    Args:
        sources: One source, several, or a mapping of them by name.

    Returns:
        The sources by name, with passwords filled in from the environment.

    Raises:
        InputError: A source is of the wrong kind, or cannot be opened whatever happens.
    """
    if isinstance(sources, Mapping) and "address" in sources and "rotate" in sources:
        sources = [sources]
    if isinstance(sources, Mapping):
        named = dict(zip(map(str, sources), _listed(sources.values()), strict=True))
    else:
        listed = _listed(sources)
        named = dict(zip(name_cameras([str(s.address) for s in listed]), listed, strict=True))
    for name, (written, rotate) in named.items():
        # A Path is a file, even if its name reads like a pipeline or holds a ${NAME}.
        named[name] = Source(written if isinstance(written, Path) else expand(written), rotate)
        _check_address(named[name].address, name)
    return named
