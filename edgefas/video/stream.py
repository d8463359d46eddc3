"""Cameras in, events out."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from edgefas.detector import Detector
from edgefas.errors import InputError
from edgefas.files import StrPath
from edgefas.frames import Frame
from edgefas.results import Face
from edgefas.video import decoding, nvdec
from edgefas.video.addresses import expand
from edgefas.video.alerts import UnfamiliarRun
from edgefas.video.config import name_cameras
from edgefas.video.events import CameraEvent, CameraStatus, Event, TrackEvent
from edgefas.video.reader import Break, Reader, Shot
from edgefas.video.tracker import Tracker

_TICK_SECONDS = 0.05
_OLDEST_FRAME = 0.4


@dataclass(frozen=True)
class Snapshot:
    """A judged frame, for outputs that show pictures."""

    camera: str
    frame: Frame
    position: float
    tracks: list[TrackEvent]


@dataclass(eq=False)
class _Camera:
    status: CameraStatus
    reader: Reader
    tracker: Tracker
    run: UnfamiliarRun = field(default_factory=UnfamiliarRun)
    position: float = 0
    fault: str | None = None
    is_finished: bool = False


class Stream:
    """An iterator of events from video files and cameras. It ends when all are files, and done.

    The judging happens while you iterate. If you are slow, cameras drop frames and files wait.
    """

    def __init__(
        self,
        sources: StrPath | Sequence[StrPath] | Mapping[str, StrPath],
        detector: Detector | None = None,
        on_frame: Callable[[Snapshot], None] | None = None,
    ) -> None:
        if not isinstance(sources, Mapping):
            listed = [sources] if isinstance(sources, str | os.PathLike | int) else sources
            sources = name_cameras([str(source) for source in listed])
        self._addresses = {name: expand(str(address)) for name, address in sources.items()}
        for name, address in self._addresses.items():
            decoding.check_address(address, name)
        self._detector, self._on_frame = detector or Detector(), on_frame
        self.status = {name: CameraStatus(name) for name in self._addresses}
        self.failed_files: list[str] = []
        self._arrived, self._is_stopping = threading.Event(), False

    def stop(self) -> None:
        """Ends every track, and then the iteration. Safe in a signal handler or another thread."""
        self._is_stopping = True

    def __iter__(self) -> Iterator[Event]:
        on_gpu = self._detector.runner.stream is not None
        decoder_for = nvdec.decoder_for if on_gpu else lambda stream: decoding.decode_on_cpu
        cameras = [
            _Camera(
                status,
                Reader(self._addresses[name], status, decoder_for, self._arrived),
                Tracker(name, self._detector.policy),
            )
            for name, status in self.status.items()
        ]
        try:
            yield from self._run(deque(cameras))
            for camera in cameras:
                yield from self._changes(camera, end_all=True)
        finally:
            for camera in cameras:
                camera.reader.stop()
            deadline = time.monotonic() + 1
            for camera in cameras:
                camera.reader.join(max(deadline - time.monotonic(), 0))

    def _run(self, queue: deque[_Camera]) -> Iterator[Event]:
        ticked = 0.0
        while not self._is_stopping and not all(camera.is_finished for camera in queue):
            self._arrived.clear()
            batch, is_idle = [], True
            for _ in range(len(queue)):  # in turn, and each frame is taken at the last moment
                camera = queue[0]
                queue.rotate(-1)
                item = camera.reader.take()
                is_idle = is_idle and item is None
                if isinstance(item, Break):
                    yield from self._disconnect(camera, item.cause)
                elif item:
                    batch.append((camera, item))
                if len(batch) == self._detector.runner.batch:
                    break
            yield from self._judge(batch)
            if time.monotonic() - ticked >= _TICK_SECONDS:
                ticked = time.monotonic()
                for camera in queue:
                    yield from self._changes(camera)
            if is_idle:
                self._arrived.wait(_TICK_SECONDS)

    def _changes(self, camera: _Camera, end_all: bool = False) -> list[TrackEvent]:
        """A camera's time goes on between its frames; a file's does not."""
        reader = camera.reader
        now = camera.position if reader.is_file else time.monotonic() - reader.started
        events = list(camera.tracker.changes(now, time.time(), end_all))
        camera.status.tracks = camera.tracker.current(now, time.time())
        return events

    def _disconnect(self, camera: _Camera, cause: str | None) -> Iterator[Event]:
        yield from self._changes(camera, end_all=True)
        status = camera.status
        if camera.reader.is_file:
            camera.is_finished = True
            cause = cause or (None if status.judged else "it holds no frame that can be read")
            self.failed_files += [status.name] if cause else []
        if status.online or cause != camera.fault:
            yield CameraEvent("offline", status.name, cause, time.time())
        status.online, camera.fault = False, cause

    def _judge(self, batch: list[tuple[_Camera, Shot]]) -> Iterator[Event]:
        """All is worked out before anything is yielded, so a slow consumer ages no frame."""
        events: list[Event] = []
        to_locate = []
        for camera, shot in batch:
            if not camera.reader.is_file and time.monotonic() - shot.captured > _OLDEST_FRAME:
                camera.status.dropped += 1
                continue
            try:
                frame = shot.picture.frame()
            except (InputError, ValueError):
                camera.status.damaged += 1
                continue
            # Where frames go in batches, the locator costs next to nothing.
            boxes = (
                camera.tracker.boxes_to_judge(shot.position)
                if self._detector.runner.batch == 1
                else None
            )
            if boxes is None:
                to_locate.append((camera, shot, frame))
            else:
                evidence = self._detector.evidence(frame, boxes) if boxes else []
                events += self._record(
                    camera, shot, frame, camera.tracker.follow(evidence, shot.position, frame)
                )
        found = self._detector.evidence_batch([frame for *_, frame in to_locate])
        for (camera, shot, frame), evidence in zip(to_locate, found, strict=True):
            events += self._record(
                camera, shot, frame, camera.tracker.locate(evidence, shot.position, frame)
            )
        yield from events

    def _record(
        self, camera: _Camera, shot: Shot, frame: Frame, faces: list[Face]
    ) -> Iterator[Event]:
        status = camera.status
        if not status.online:
            status.online = True
            yield CameraEvent("online", status.name, None, time.time())
        camera.position = shot.position
        status.judged += 1
        status.frame_age = time.monotonic() - shot.captured
        if camera.run.add(faces):
            yield CameraEvent("alert", status.name, "unfamiliar", time.time())
        status.unfamiliar_share = camera.run.share
        yield from self._changes(camera)
        if self._on_frame:
            self._on_frame(Snapshot(status.name, frame, shot.position, status.tracks))
