"""Records an annotated video for each camera."""

import itertools
import os
import tempfile
import time
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import av

from edgefas._helpers.files import create_file, make_folder
from edgefas.drawing import annotate
from edgefas.errors import InputError, MachineError, from_os_error
from edgefas.video.addresses import slug
from edgefas.video.stream import Snapshot

_TICKS = 1000
_RETRY_SECONDS = 1.0


class _Encoder:
    """Encodes frames as MP4 bytes, in fragments, so that the file plays wherever it is cut off.

    FFmpeg writes to memory and never sees the disk, whose faults it cannot recover from.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        self._bytes = bytearray()
        options = {
            "movflags": "frag_keyframe+empty_moov+delay_moov",
            # A fragment lasts this many microseconds, so a kill loses no more at any frame rate.
            "frag_duration": "1000000",
            "flush_packets": "1",
        }
        # A file that referred to this object would make a cycle, which keeps x264's threads alive.
        file = SimpleNamespace(write=self._bytes.extend)
        self._container = av.open(file, "w", "mp4", options)  # type: ignore[call-overload]
        self._stream: Any = self._container.add_stream(
            "libx264", 30, {"preset": "ultrafast", "tune": "zerolatency", "g": "30"}
        )
        codec = self._stream.codec_context
        codec.width, codec.height = (max(side // 2 * 2, 2) for side in size)
        self._stream.time_base = codec.time_base = Fraction(1, _TICKS)
        self._origin: float | None = None
        self._tick = -1

    def close(self) -> None:
        """Free the encoder. Closing twice is harmless."""
        self._container.close()

    def encode(self, snapshot: Snapshot | None) -> bytes:
        """Add a frame, or end the video with None, and return the fragments that are complete.

        A frame of another size is scaled to the first.
        """
        self._container.mux(self._stream.encode(snapshot and self._frame(snapshot)))
        if snapshot is None:
            self.close()
        complete = bytes(self._bytes)
        self._bytes.clear()
        return complete

    def _frame(self, snapshot: Snapshot) -> av.VideoFrame:
        pixels = annotate(snapshot.frame.to_bgr(), snapshot.tracks)
        frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
        self._origin = snapshot.position if self._origin is None else self._origin
        tick = round((snapshot.position - self._origin) * _TICKS)
        frame.pts = self._tick = max(tick, self._tick + 1)
        frame.time_base = Fraction(1, _TICKS)
        return frame


def _new_file(folder: Path, camera: str) -> BinaryIO:
    make_folder(folder, private=True)
    stem = f"{slug(camera)}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (
        f"{stem}-{number}.mp4" if number > 1 else f"{stem}.mp4" for number in itertools.count(1)
    )
    while True:  # A restart, or a clock that stepped back, can give the same name again.
        with suppress(FileExistsError):
            return create_file(folder / next(names), private=True, buffering=0)


class _Recording:
    """One file, which holds only whole fragments."""

    def __init__(self, folder: Path, first: Snapshot) -> None:
        self._file, self._size = _new_file(folder, first.camera), 0
        self._encoder = _Encoder(first.frame.size)

    @property
    def is_deleted(self) -> bool:
        return not os.fstat(self._file.fileno()).st_nlink

    def write(self, snapshot: Snapshot | None) -> None:
        """Add a frame, or end the file with None. After an OSError the file is closed too."""
        data = memoryview(self._encoder.encode(snapshot))
        try:
            while data:
                data = data[self._file.write(data) :]
            if snapshot is None:
                os.fsync(self._file.fileno())
                self._file.close()
            else:
                self._size = self._file.tell()
        except OSError:
            self.abandon()
            raise

    def abandon(self) -> None:
        """Close the file after its last whole fragment. With none, it is deleted."""
        self._encoder.close()
        with suppress(OSError), self._file:
            if self._size:
                self._file.truncate(self._size)
            else:
                Path(self._file.name).unlink()


class Recorder:
    """Writes an MP4 for each camera, which only its owner can read.

    When the disk fails, the file ends there, and a new one starts once the disk works again.

    Args:
        folder: Where the files go. It is made if it is missing.

    Raises:
        InputError: This user cannot write there. A full or read-only disk is reported by `send`
            instead, since it must not keep the cameras from starting.
    """

    def __init__(self, folder: Path) -> None:
        try:
            make_folder(folder, private=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            fault = from_os_error(error, f"Cannot record to {folder}", "Choose a writable folder.")
            if isinstance(fault, InputError):
                raise fault from error
        self._folder = folder
        self._recordings: dict[str, _Recording] = {}
        self._retry_at, self._cause = 0.0, ""

    def _fault(self) -> MachineError:
        return MachineError(f"Cannot record to {self._folder}: {self._cause}. Check the disk.")

    def send(self, snapshot: Snapshot) -> None:
        """Add a frame to its camera's file.

        Args:
            snapshot: The frame, and the tracks to draw on it.

        Raises:
            MachineError: The frame was not recorded.
        """
        recording = self._recordings.pop(snapshot.camera, None)
        if not recording and time.monotonic() < self._retry_at:
            raise self._fault()
        try:
            if recording and recording.is_deleted:  # An open file keeps its space on the disk.
                recording.abandon()
                recording = None
            recording = recording or _Recording(self._folder, snapshot)
            recording.write(snapshot)
        except OSError as error:
            self._retry_at, self._cause = time.monotonic() + _RETRY_SECONDS, str(error.strerror)
            raise self._fault() from error
        self._recordings[snapshot.camera] = recording

    def close(self) -> None:
        """End every file.

        Raises:
            MachineError: The end of a file could not be written.
        """
        try:
            with ExitStack() as stack:
                for recording in self._recordings.values():
                    stack.callback(recording.write, None)
        except OSError as error:
            self._cause = str(error.strerror)
            raise self._fault() from error
