"""Cameras in, events out."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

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
from edgefas.video.tracker import Sighting, Tracker

_TICK_SECONDS = 0.05
_OLDEST_FRAME = 0.4


@dataclass(frozen=True)
class Snapshot:
    """A judged frame, for outputs that show pictures."""

    camera: str
    frame: Frame
    position: float
    tracks: list[TrackEvent]
    sightings: list[Sighting]


@dataclass(eq=False)
class _Camera:
    status: CameraStatus
    reader: Reader
    tracker: Tracker
    run: UnfamiliarRun = field(default_factory=UnfamiliarRun)
    position: float = 0
    is_finished: bool = False


class Stream:
    """An iterator of events from video files and cameras. It ends when all are files, and done.

    The judging happens while you iterate. If you are slow, cameras drop frames and files wait.
    With `paced`, files play no faster than they were filmed. `detector` may be replaced at any
    time by another on the same back end.
    """

    def __init__(
        self,
        sources: StrPath | Sequence[StrPath] | Mapping[str, StrPath],
        detector: Detector | None = None,
        on_frame: Callable[[Snapshot], None] | None = None,
        *,
        paced: bool = False,
    ) -> None:
        if not isinstance(sources, Mapping):
            listed = [sources] if isinstance(sources, str | os.PathLike | int) else sources
            sources = dict(zip(name_cameras([str(s) for s in listed]), listed, strict=True))
        # A Path is a file, even if its name reads like a pipeline or holds a ${NAME}.
        self._addresses = {
            name: Path(source) if isinstance(source, os.PathLike) else expand(str(source))
            for name, source in sources.items()
        }
        for name, address in self._addresses.items():
            decoding.check_address(address, name)
        self.detector, self.on_frame, self._paced = detector or Detector(), on_frame, paced
        self.only_files = all(map(decoding.is_file, self._addresses.values()))
        self.status = {name: CameraStatus(name) for name in self._addresses}
        self.failed_files: dict[str, str] = {}
        """The cause, by name."""
        self._arrived, self._is_stopping = threading.Event(), False

    def stop(self) -> None:
        """Ends every track, and then the iteration. Safe in a signal handler or another thread."""
        self._is_stopping = True

    def __iter__(self) -> Iterator[Event]:
        on_gpu = self.detector.runner.stream is not None
        decoder_for = nvdec.decoder_for if on_gpu else lambda stream: decoding.decode_on_cpu
        cameras = [
            _Camera(
                status,
                Reader(self._addresses[name], status, decoder_for, self._arrived, self._paced),
                Tracker(name, self.detector.policy),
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
                if len(batch) == self.detector.runner.batch:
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
            cause = cause or (f"{status.damaged} packets are damaged" if status.damaged else None)
            self.failed_files |= {status.name: cause} if cause else {}
        if status.online or cause != status.fault:
            yield CameraEvent("offline", status.name, cause, time.time())
        status.online, status.fault = False, cause

    def _judge(self, batch: list[tuple[_Camera, Shot]]) -> Iterator[Event]:
        """All is worked out before anything is yielded, so a slow consumer ages no frame."""
        events: list[Event] = []
        to_locate, detector = [], self.detector
        for camera, shot in batch:
            camera.tracker.policy = detector.policy
            if not camera.reader.is_file and time.monotonic() - shot.captured > _OLDEST_FRAME:
                camera.status.dropped += 1
                continue
            try:
                frame = shot.picture.frame()
            except (InputError, ValueError):
                camera.status.damaged += 1
                continue
            # Where frames go in batches, the locator costs next to nothing.
            is_batched = detector.runner.batch > 1
            boxes = None if is_batched else camera.tracker.boxes_to_judge(shot.position)
            if boxes is None:
                to_locate.append((camera, shot, frame))
            else:
                evidence = detector.evidence(frame, boxes) if boxes else []
                events += self._record(
                    camera, shot, frame, camera.tracker.follow(evidence, shot.position, frame)
                )
        found = detector.evidence_batch([frame for *_, frame in to_locate])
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
        sightings = camera.tracker.sightings
        yield from self._changes(camera)
        if self.on_frame:
            self.on_frame(Snapshot(status.name, frame, shot.position, status.tracks, sightings))
