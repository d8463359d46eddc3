"""A site's stream with all its outputs."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Protocol

from edgefas._helpers.processor import available_cores
from edgefas.video.config import Site
from edgefas.video.events import CameraStatus, Event
from edgefas.video.sinks.metrics import Metrics
from edgefas.video.sinks.mqtt import Mqtt
from edgefas.video.sinks.network import refuse_expired
from edgefas.video.sinks.outbox import Outbox, Sink
from edgefas.video.sinks.recorder import Recorder
from edgefas.video.sinks.webhook import Webhook
from edgefas.video.stream import Snapshot

log = logging.getLogger(__name__)
_CLOSING_SECONDS = 1.5


class Events(Protocol):
    """A Stream, on this machine or spread over a cluster."""

    status: dict[str, CameraStatus]
    failed_files: dict[str, str]
    only_files: bool
    on_frame: Callable[[Snapshot], None] | None

    def stop(self) -> None: ...
    def __iter__(self) -> Iterator[Event]: ...


class Watcher(Protocol):
    """Called in the stream's own thread, so it must be quick."""

    def on_frame(self, snapshot: Snapshot) -> None: ...
    def on_event(self, event: Event) -> None: ...


class _Unexpired:
    """Keeps a `live` that expired in the queue from reaching an output."""

    def __init__(self, sink: Sink[Event]) -> None:
        self._sink = sink

    def send(self, item: Event) -> None:
        refuse_expired(item)
        self._sink.send(item)

    def close(self) -> None:
        self._sink.close()


class Service:
    def __init__(
        self,
        site: Site,
        stream: Events,
        local: Mapping[str, Sink[Event]],
        watchers: Iterable[Watcher] = (),
    ) -> None:
        """`local` outputs, such as standard output, miss nothing when all sources are files."""
        self._site, self.stream, self._local, self._watchers = site, stream, local, [*watchers]
        stream.on_frame = self._on_frame
        self.outboxes: list[Outbox[Any]] = []
        self._recorder: Outbox[Snapshot] | None = None
        self._is_stopping = False

    def stop(self) -> None:
        """Safe in a signal handler."""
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


def detector_threads(site: Site) -> int | None:
    """Decoders keep the cores busy, and threads that wait for each other would waste them."""
    return 1 if len(site.cameras) >= available_cores() else None
