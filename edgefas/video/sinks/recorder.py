"""An annotated video for each camera."""

import time
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from edgefas.drawing import annotate
from edgefas.errors import InputError
from edgefas.video.addresses import slug
from edgefas.video.stream import Snapshot

_TICKS = 1000


class _File:
    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self._file = path.open("xb")
        # In fragments, so that it plays even if the process is killed.
        options = {"movflags": "frag_keyframe+empty_moov", "flush_packets": "1"}
        self._container = av.open(self._file, "w", "mp4", options)
        self._stream: Any = self._container.add_stream(
            "libx264", 30, {"preset": "ultrafast", "tune": "zerolatency", "g": "30"}
        )
        self._stream.width, self._stream.height = (max(side // 2 * 2, 2) for side in size)
        self._stream.time_base = self._stream.codec_context.time_base = Fraction(1, _TICKS)
        self._tick = -1

    def write(self, snapshot: Snapshot) -> None:
        """A frame of another size is scaled to the first."""
        frame = av.VideoFrame.from_ndarray(
            annotate(snapshot.frame.to_bgr(), snapshot.tracks), "bgr24"
        )
        frame.pts = self._tick = max(round(snapshot.position * _TICKS), self._tick + 1)
        frame.time_base = Fraction(1, _TICKS)
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()
        self._file.close()


class Recorder:
    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot record to {folder}: {error.strerror}.") from error
        self._folder = folder
        self._files: dict[str, _File] = {}

    def send(self, snapshot: Snapshot) -> None:
        if snapshot.camera not in self._files:
            name = f"{slug(snapshot.camera)}-{time.strftime('%Y%m%d-%H%M%S')}.mp4"
            self._files[snapshot.camera] = _File(self._folder / name, snapshot.frame.size)
        self._files[snapshot.camera].write(snapshot)

    def close(self) -> None:
        for file in self._files.values():
            file.close()
