"""Serves a stream's counts as Prometheus metrics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edgefas.errors import InputError, from_os_error
from edgefas.video.events import CameraStatus, Event
from edgefas.video.sinks.outbox import Outbox
from edgefas.video.stream import Snapshot

_COUNTERS = {
    "frames_received": ("received", "Frames that the source gave."),
    "frames_dropped": ("dropped", "Frames passed over for newer ones."),
    "frames_judged": ("judged", "Frames that were judged."),
    "frames_damaged": ("damaged", "Packets or frames that could not be decoded."),
    "reconnects": ("reconnects", "New attempts to open the source."),
}
_GAUGES = {
    "camera_online": ("online", "1 while the source gives frames."),
    "unfamiliar_ratio": ("unfamiliar_share", "The share of recent faces that were unfamiliar."),
}
_AGES = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


class Metrics(Collector):
    """Serves the metrics over HTTP from a thread, until it is closed.

    Args:
        address: A port on loopback, or host:port.
        status: The cameras' counts, which are read at each scrape.
        outboxes: The outputs whose missed items are reported.

    Raises:
        InputError: The address is malformed or cannot be used.
        MachineError: The machine lacks the resources to listen.
    """

    def __init__(
        self, address: str, status: Mapping[str, CameraStatus], outboxes: Sequence[Outbox[Any]]
    ) -> None:
        self._status, self._outboxes = status, outboxes
        registry = CollectorRegistry()
        registry.register(self)
        self._ages = Histogram(
            "edgefas_frame_age_seconds",
            "From capture to verdict.",
            ["camera"],
            registry=registry,
            buckets=_AGES,
        )
        self._events = Counter(
            "edgefas_events", "Events, by verdict or kind.", ["camera", "kind"], registry=registry
        )
        host, _, port = address.rpartition(":")
        try:
            self._server, _ = start_http_server(
                int(port), host.strip("[]") or "127.0.0.1", registry
            )
        except OSError as error:
            raise from_os_error(
                error, f"Cannot serve metrics at {address}", "Choose another host or port."
            ) from error
        except (OverflowError, ValueError) as error:
            raise InputError(f"Cannot serve metrics at {address}: {error}.") from error

    def collect(self) -> Iterator[Metric]:
        """Yield the present counts of the cameras and the outputs, for Prometheus's client."""
        for kind, table in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, (attribute, text) in table.items():
                family = kind(f"edgefas_{name}", text, labels=["camera"])
                for status in self._status.values():
                    family.add_metric([status.name], getattr(status, attribute))
                yield family
        missed = CounterMetricFamily(
            "edgefas_output_missed", "What an output did not get.", labels=["output"]
        )
        for outbox in self._outboxes:
            missed.add_metric([outbox.name], outbox.missed)
        yield missed

    def on_frame(self, snapshot: Snapshot) -> None:
        """Add the age of a judged frame to the histogram."""
        self._ages.labels(snapshot.camera).observe(self._status[snapshot.camera].frame_age)

    def on_event(self, event: Event) -> None:
        """Count an event, by its verdict or its kind."""
        kind = event.verdict if event.event == "verdict" else event.event
        self._events.labels(event.camera, str(kind)).inc()

    def close(self) -> None:
        """Stop serving, and free the port."""
        self._server.shutdown()
        self._server.server_close()
