"""Judges the frames of files and cameras, and yields events about the people in them."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from edgefas.detector import Detector
from edgefas.errors import InputError
from edgefas.pipeline.frames import Frame
from edgefas.results import Face
from edgefas.video.events import CameraEvent, CameraStatus, Event, TrackEvent, has_expired
from edgefas.video.judging import JudgingThreads, score_in_batches
from edgefas.video.sources import nvdec
from edgefas.video.sources.decoding import DecoderFor, cpu_decoder_for
from edgefas.video.sources.naming import Sources, is_file, name_sources
from edgefas.video.sources.reader import Disconnection, Reader, TimedFrame
from edgefas.video.tracking.alerts import UnfamiliarAlert
from edgefas.video.tracking.orientation import RotationCheck
from edgefas.video.tracking.state import Sighting
from edgefas.video.tracking.tracker import CameraTracker
from edgefas.video.zones import as_zone

log = logging.getLogger(__name__)
FILE_ENDED = "the file ended"
_TICK_SECONDS = 0.05
_T = TypeVar("_T")


@dataclass(frozen=True)
class Snapshot:
    """A frame that the tracks have seen, with its results. A stream passes one to its `on_frame`.

    Attributes:
        camera: The source's name.
        frame: The frame, upright. Its `to_bgr()` gives an array for OpenCV.
        position: Seconds into the file, or since the stream began.
        tracks: The present state of each of the camera's tracks.
        sightings: Each face in this frame, with its track's number and this frame's own verdict.
            For a settled track that may be the verdict of a frame up to 0.09 s earlier.

    Example:
        def show(snapshot):
            print(snapshot.frame.to_bgr().shape, len(snapshot.sightings))
        events = list(edgefas.Stream("door.mp4", on_frame=show))
    """

    camera: str
    frame: Frame
    position: float
    tracks: list[TrackEvent]
    sightings: list[Sighting]


@dataclass(eq=False)
class _CameraState:
    status: CameraStatus
    reader: Reader
    tracker: CameraTracker
    rotate: int
    rotation: RotationCheck = field(default_factory=RotationCheck)
    unfamiliar: UnfamiliarAlert = field(default_factory=UnfamiliarAlert)
    position: float = 0
    is_finished: bool = False


_Judged = tuple[_CameraState, Frame, list[Face]]


class Stream:
    """Follows each face in video files and cameras, and yields events as you iterate.

    The judging happens while you iterate. If you are slow, cameras drop frames and files wait. Each
    event is a `TrackEvent` or a `CameraEvent`. The iteration ends after `stop`, or when every
    source is a file and has been read.

    Args:
        sources: One source, a list of them, or a dict of them by name. Each is a file's path, a
            camera's address or number, or a dict with its `address` and its `rotate` in degrees
            clockwise.
        detector: Judges the faces. The default uses the starter model.
        on_frame: Called with a `Snapshot` of each frame that was judged.
        paced: Whether files play no faster than they were filmed.
        detectors: By a source's name, a detector that it uses in place of `detector`. All must
            run on the same back end.
        zones: By a source's name, the part of its picture outside which faces are ignored, such
            as `{"left": 0.2, "right": 0.8}` or a list of [x, y] corners. Values are shares of the
            upright picture.

    Attributes:
        detector: It may be replaced at any time by another on the same back end.
        detectors: They may be replaced in the same way.
        on_frame: It may be replaced at any time too.
        status: Each source's health and counts, by name.
        failed_files: Why each file that could not be read whole failed, by name.
        only_files: Whether every source is a file on the disk.

    Raises:
        InputError: A source is of the wrong kind, or is a file that is missing. Or a detector or a
            zone cannot be used, or is for a name that no source has.

    Example:
        for event in edgefas.Stream("door.mp4"):
            if seconds := event.seconds_left():
                print(f"A live person is at {event.camera}. Unlock for {seconds:.2f} s.")
    """

    def __init__(
        self,
        sources: Sources,
        detector: Detector | None = None,
        on_frame: Callable[[Snapshot], None] | None = None,
        *,
        paced: bool = False,
        detectors: Mapping[str, Detector] | None = None,
        zones: Mapping[str, object] | None = None,
    ) -> None:
        self._sources = name_sources(sources)
        if not isinstance(detector, Detector | None):
            raise InputError(
                f"detector is an edgefas.Detector, not {type(detector).__name__}. "
                "Put several sources in a list."
            )
        self.detector: Detector = detector or Detector()
        self.detectors: Mapping[str, Detector] = dict(self._by_source("detectors", detectors))
        for name, own in self.detectors.items():
            if not isinstance(own, Detector) or own.backend != self.detector.backend:
                raise InputError(
                    f"{name} needs an edgefas.Detector on the back end of the stream's own, "
                    f"which is {self.detector.backend}."
                )
        self._zones = {name: as_zone(z) for name, z in self._by_source("zones", zones).items()}
        self.on_frame: Callable[[Snapshot], None] | None = on_frame
        self._paced = paced
        self.only_files: bool = all(is_file(source.address) for source in self._sources.values())
        self.status: dict[str, CameraStatus] = {name: CameraStatus(name) for name in self._sources}
        self.failed_files: dict[str, str] = {}
        self._arrived, self._is_stopping = threading.Event(), False

    def _by_source(self, argument: str, given: Mapping[str, _T] | None) -> Mapping[str, _T]:
        """Check the names in a mapping, since a misspelt one would silently have no effect."""
        if given is not None and not (
            isinstance(given, Mapping) and given.keys() <= self._sources.keys()
        ):
            names = ", ".join(self._sources)
            raise InputError(f"{argument} is a dict whose keys are the sources' names: {names}.")
        return given or {}

    def _camera(self, name: str, decoder_for: DecoderFor) -> _CameraState:
        (address, rotate), status = self._sources[name], self.status[name]
        zone = self._zones.get(name)
        reader = Reader(address, status, decoder_for, self._arrived, self._paced)
        tracker = CameraTracker(name, self.detector, zone)
        camera = _CameraState(status, reader, tracker, rotate)
        # A zone was drawn on the upright picture, and a poster outside it must raise no alert.
        if zone:
            camera.rotation.finish()
        return camera

    def stop(self) -> None:
        """End every track, and then the iteration.

        It is safe to call from a signal handler or from another thread.

        Example:
            stream = edgefas.Stream("door.mp4")
            for event in stream:
                if event.seconds_left():
                    stream.stop()
        """
        self._is_stopping = True

    def __iter__(self) -> Iterator[Event]:
        on_gpu = self.detector.runner.stream is not None
        decoder_for = nvdec.decoder_for if on_gpu else cpu_decoder_for
        threads = JudgingThreads(self.detector.runner)
        cameras = [self._camera(name, decoder_for) for name in self._sources]
        try:
            named = {camera.status.name: camera for camera in cameras}
            for event in self._run(deque(cameras), threads):
                # While the consumer was busy with one event, the next may have expired.
                if named[event.camera].reader.is_file or not has_expired(event):
                    yield event
            for camera in cameras:
                yield from self._changes(camera, end_all=True)
        finally:
            for camera in cameras:
                camera.reader.stop()
            threads.close()
            deadline = time.monotonic() + 1
            for camera in cameras:
                camera.reader.join(max(deadline - time.monotonic(), 0))

    def _run(self, queue: deque[_CameraState], threads: JudgingThreads) -> Iterator[Event]:
        ticked = 0.0
        while not self._is_stopping and not all(camera.is_finished for camera in queue):
            self._arrived.clear()
            batch, is_idle = [], True
            # Cameras are served in turn, and each frame is taken as late as possible.
            for _ in range(len(queue)):
                camera = queue[0]
                queue.rotate(-1)
                item = camera.reader.take()
                is_idle = is_idle and item is None
                if isinstance(item, Disconnection):
                    yield from self._disconnect(camera, item.cause)
                elif item:
                    batch.append((camera, item))
                if len(batch) == threads.round_size:
                    break
            # The whole round is reported before any yield, so that a slow consumer delays no frame.
            judged = threads.run(self._judge, batch)
            yield from [event for each in judged for event in self._report(*each)]
            if time.monotonic() - ticked >= _TICK_SECONDS:
                ticked = time.monotonic()
                for camera in queue:
                    yield from self._changes(camera)
            if is_idle:
                self._arrived.wait(_TICK_SECONDS)

    def _changes(self, camera: _CameraState, end_all: bool = False) -> list[TrackEvent]:
        """Return the tracks' new events. A camera's time goes on between frames; a file's stops."""
        reader = camera.reader
        now = camera.position if reader.is_file else time.monotonic() - reader.started
        events = list(camera.tracker.changes(now, time.time(), end_all))
        camera.status.tracks = camera.tracker.current(now, time.time())
        return events

    def _disconnect(self, camera: _CameraState, cause: str | None) -> Iterator[Event]:
        yield from self._changes(camera, end_all=True)
        status = camera.status
        if camera.reader.is_file:
            camera.is_finished = True
            cause = cause or (None if status.judged else "it holds no frame that can be read")
            cause = cause or (f"{status.damaged} packets are damaged" if status.damaged else None)
            self.failed_files |= {status.name: cause} if cause else {}
            cause = cause or FILE_ENDED
        if status.online or cause != status.fault:
            yield CameraEvent("offline", status.name, cause, time.time())
        status.online, status.fault = False, cause

    def _judge(self, batch: Sequence[tuple[_CameraState, TimedFrame]]) -> list[_Judged]:
        """Add frames to their cameras' tracks. Other threads do so for other cameras meanwhile."""
        ready = []
        for camera, timed in batch:
            if time.monotonic() > timed.expires:
                camera.status.dropped += 1
                continue
            try:
                ready.append((camera, timed, timed.decoded.upright(camera.rotate)))
            except (InputError, ValueError):
                camera.status.damaged += 1
            camera.tracker.detector = self.detectors.get(camera.status.name, self.detector)
        all_found = score_in_batches(
            [(c.tracker.detector, c.tracker.plan(frame, t.position)) for c, t, frame in ready]
        )
        judged = []
        for (camera, timed, frame), found in zip(ready, all_found, strict=True):
            faces = camera.tracker.add(frame, timed.position, found)
            camera.position = timed.position
            camera.status.frame_age = time.monotonic() - timed.captured
            judged.append((camera, frame, faces))
        return judged

    def _report(self, camera: _CameraState, frame: Frame, faces: list[Face]) -> Iterator[Event]:
        status = camera.status
        if not status.online:
            status.online = True
            yield CameraEvent("online", status.name, None, time.time())
        status.judged += 1
        if camera.unfamiliar.add(faces):
            yield CameraEvent("alert", status.name, "unfamiliar", time.time())
        status.unfamiliar_share = camera.unfamiliar.share
        sightings = camera.tracker.sightings
        yield from self._changes(camera)
        if self.on_frame:
            self.on_frame(Snapshot(status.name, frame, camera.position, status.tracks, sightings))
        yield from self._check_rotation(camera, frame)

    def _check_rotation(self, camera: _CameraState, frame: Frame) -> Iterator[Event]:
        is_live = any(sighting.face.is_live for sighting in camera.tracker.sightings)
        if turn := camera.rotation.look(camera.tracker.detector, frame, camera.position, is_live):
            setting = (camera.rotate + turn) % 360
            hint = f"its faces are not upright. Set `rotate: {setting}` for it in the site config"
            log.warning("%s: %s.", camera.status.name, hint)
            yield CameraEvent("alert", camera.status.name, hint, time.time())
