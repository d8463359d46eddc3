"""Reads single frames of a video file, decoded exactly as a stream decodes them."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av

from edgefas.errors import InputError
from edgefas.pipeline.frames import Frame
from edgefas.video.sources.decoding import (
    DECODER_OPTIONS,
    DecodedFrame,
    decode_on_cpu,
    open_container,
    video_stream,
    with_pixel_aspect,
)

_MIN_FRAMES_TO_SEEK = 60
"""A seek has to decode about this many frames, so nearer ones are reached by reading on."""


class Video:
    """A video file whose frames are asked for mostly in order.

    A file's stated length and rate are wrong with a variable rate, a cut-off end or sound that
    runs on. So its frames are counted, without being decoded.

    Args:
        path: The file. It is opened by the first call of `frame`.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamps: list[int] = []
        """Each frame's timestamp, in the order in which they are shown."""
        self._can_seek = False
        self._frames: Iterator[DecodedFrame] = iter(())
        self._next: int | None = None
        self._last: DecodedFrame | None = None

    def frame(self, position: float) -> Frame:
        """Decode one frame.

        Args:
            position: How far into the video it lies, from 0 up to 1.

        Returns:
            The frame, upright and with square pixels.

        Raises:
            InputError: The file is missing, or is damaged at that place.
        """
        try:
            return self._decode_at(position).upright()
        except (av.error.FFmpegError, InputError) as error:
            self._next = None
            cause = getattr(error, "strerror", error)
            raise InputError(f"Cannot read {self._path}: {cause}. Check the file.") from error

    def _open(self) -> "av.container.InputContainer":
        # An absolute path cannot be mistaken for a URL.
        return open_container(str(self._path.absolute()), options=DECODER_OPTIONS)

    def _count_frames(self) -> None:
        stamps: list[int | None] = []
        with self._open() as container:
            packets = container.demux(video_stream(container))
            with suppress(av.error.InvalidDataError):  # What comes before the damage is still used.
                stamps.extend(p.pts for p in packets if p.size and not p.is_discard)
            # Only these formats have an index, and timestamps that never start again.
            has_index = container.format.name.startswith(("mov", "matroska"))
        self._can_seek = has_index and len(set(stamps) - {None}) == len(stamps)
        self._stamps = sorted(stamp or 0 for stamp in stamps)

    def _decode_from(self, first: int) -> Iterator[DecodedFrame]:
        with self._open() as container:
            stream = video_stream(container)
            # A data loader forks, and its child would wait for threads that it does not have.
            stream.codec_context.thread_count = 1
            start = -math.inf
            if first:  # A seek lands on the key frame before it.
                container.seek(self._stamps[first], stream=stream)
                start = float((self._stamps[first] - 0.5) * (stream.time_base or 0))
            for packet in container.demux(stream):
                with suppress(av.error.InvalidDataError):
                    for decoded in decode_on_cpu(packet):
                        if (decoded.position or 0) >= start:
                            yield with_pixel_aspect(decoded, stream)

    def _decode_at(self, position: float) -> DecodedFrame:
        if not self._stamps:
            self._count_frames()
        wanted = int(position * len(self._stamps))
        # A short clip is asked for the same frame several times, and a seek for each is slow.
        if self._last is not None and self._next == wanted + 1:
            return self._last
        is_far = self._can_seek and wanted > (self._next or 0) + _MIN_FRAMES_TO_SEEK
        if self._next is None or wanted < self._next or is_far:
            self._next = wanted if self._can_seek else 0
            self._frames = self._decode_from(self._next)
        decoded = next(itertools.islice(self._frames, wanted - self._next, None), None)
        if decoded is None:
            raise InputError("it is damaged or cut off")
        self._next, self._last = wanted + 1, decoded
        return decoded
