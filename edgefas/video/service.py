"""Runs a site's stream, and passes its events and frames to every output."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Protocol

from edgefas._helpers.processor import available_cores
from edgefas.detector import Detector
from edgefas.video.config import Site, SiteCamera
from edgefas.video.events import CameraStatus, Event
from edgefas.video.sinks.metrics import Metrics
from edgefas.video.sinks.mqtt import Mqtt
from edgefas.video.sinks.network import refuse_expired
from edgefas.video.sinks.outbox import Outbox, Sink
from edgefas.video.sinks.recorder import Recorder
from edgefas.video.sinks.webhook import Webhook
from edgefas.video.stream import Snapshot, Stream

log = logging.getLogger(__name__)
_CLOSING_SECONDS = 1.5


class Events(Protocol):
    """What a service needs of a stream, which may run on this machine or on a cluster.

    The attributes are those of `Stream`.
    """

    status: dict[str, CameraStatus]
    failed_files: dict[str, str]
    only_files: bool
    on_frame: Callable[[Snapshot], None] | None

    def stop(self) -> None:
        """End every track, and then the iteration."""

    def __iter__(self) -> Iterator[Event]: ...


class Watcher(Protocol):
    """Is told of each frame and event in the stream's own thread, so it must be quick."""

    def on_frame(self, snapshot: Snapshot) -> None:
        """Take a frame that was just judged."""

    def on_event(self, event: Event) -> None:
        """Take an event that the stream just yielded."""


class _Unexpired:
    """Wraps a sink, and keeps from it any `live` event that expired in the queue."""

    def __init__(self, sink: Sink[Event]) -> None:
        self._sink = sink

    def send(self, item: Event) -> None:
        refuse_expired(item)
        self._sink.send(item)

    def close(self) -> None:
        self._sink.close()


class Service:
    """Connects a stream to the outputs that a site's settings ask for.

    Args:
        site: The settings, which name the outputs.
        stream: The source of the events. The service replaces its `on_frame`.
        local: More outputs by name, such as standard output. When all sources are files the stream
            waits for them, so they miss nothing.
        watchers: Each is told of every frame and event, with no queue between.

    Attributes:
        outboxes: The queue of each output. The service closes them all when it ends.
    """

    def __init__(
        self,
        site: Site,
        stream: Events,
        local: Mapping[str, Sink[Event]],
        watchers: Iterable[Watcher] = (),
    ) -> None:
        self._site, self.stream, self._local, self._watchers = site, stream, local, [*watchers]
        stream.on_frame = self._on_frame
        self.outboxes: list[Outbox[Any]] = []
        self._recorder: Outbox[Snapshot] | None = None
        self._is_stopping = False

    def stop(self) -> None:
        """Make `run` end soon. It is safe to call from a signal handler."""
        self._is_stopping = True
        self.stream.stop()

    def _may_wait(self) -> bool:
        return self.stream.only_files and not self._is_stopping

    def _on_frame(self, snapshot: Snapshot) -> None:
        for watcher in self._watchers:
            watcher.on_frame(snapshot)
        if self._recorder:
            self._recorder.put(snapshot, self._may_wait)

    def _add(self, name: str, sink: Sink[Any], capacity: int = 1000) -> Outbox[Any]:
        self.outboxes.append(Outbox(name, sink, capacity))
        return self.outboxes[-1]

    def _close_outputs(self) -> None:
        for outbox in self.outboxes:
            outbox.finish()
        for outbox in self.outboxes:
            if outbox.name in (*self._local, "record"):
                outbox.drain(self._may_wait)
        deadline = time.monotonic() + _CLOSING_SECONDS
        for outbox in self.outboxes:
            outbox.join(deadline)
            if outbox.missed:
                log.warning("The %s output missed %d items.", outbox.name, outbox.missed)

    def run(self) -> None:
        """Open the outputs, feed them until the stream ends, and close them.

        Raises:
            InputError: An output's address or folder cannot be used.
            MachineError: The machine refuses the port for the metrics.
        """
        site = self._site
        with ExitStack() as stack:
            stack.callback(self._close_outputs)
            local = [
                self._add(name, sink if self.stream.only_files else _Unexpired(sink))
                for name, sink in self._local.items()
            ]
            remote = []
            if site.mqtt:
                remote.append(self._add("mqtt", Mqtt(site.mqtt.get_secret_value(), site.cameras)))
            if site.webhook:
                remote.append(self._add("webhook", Webhook(site.webhook.get_secret_value())))
            if site.record:
                self._recorder = self._add(
                    "record", Recorder(site.record), 2 * len(site.cameras) + 6
                )
            if site.metrics:
                metrics = Metrics(site.metrics, self.stream.status, self.outboxes)
                stack.callback(metrics.close)
                self._watchers.append(metrics)
            for event in self.stream:
                for outbox in local:
                    outbox.put(event, self._may_wait)
                for outbox in remote:
                    outbox.put(event)
                for watcher in self._watchers:
                    watcher.on_event(event)


def open_stream(
    cameras: Mapping[str, SiteCamera],
    detectors: Mapping[str, Detector],
    default: Detector | None = None,
    paced: bool = False,
) -> Stream:
    """Make the stream for a site's cameras, each with its own detector and zone.

    Args:
        cameras: The cameras, by name.
        detectors: Each camera's detector, by name.
        default: The stream's own detector. It is needed only if there may be no cameras.
        paced: As for a Stream.

    Raises:
        InputError: As for a Stream, a source cannot be used.
    """
    zones = {name: camera.zone for name, camera in cameras.items() if camera.zone}
    detector = default or next(iter(detectors.values()))
    return Stream(cameras, detector, paced=paced, detectors=detectors, zones=zones)


def detector_threads(site: Site) -> int | None:
    """Choose how many threads the detector gets.

    Args:
        site: The settings, which list the cameras.

    Returns:
        1 if there are enough cameras for their decoders to keep every core busy, since more threads
        would only wait for each other. Otherwise None, for the detector's default.
    """
    return 1 if len(site.cameras) >= available_cores() else None
