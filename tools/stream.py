"""Defines `edgefas stream`, which follows the faces in videos and cameras."""

import json as json_format
import os
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import TYPE_CHECKING

from rich.live import Live
from rich.table import Table
from rich.text import Text

from edgefas._helpers.progress import console
from edgefas.errors import InputError, needs_extra
from edgefas.settings import DetectorPool
from edgefas.video.events import CameraStatus, Event, TrackEvent, as_record
from edgefas.video.sinks.lines import LineWriter
from edgefas.video.sinks.outbox import raise_faults

from . import options
from .output import printable, reserve_output
from .signals import stop_on_signals
from .site_options import SiteOptions, takes_site_options

if TYPE_CHECKING:  # These imports need the `stream` extra.
    from edgefas.video.config import Site
    from edgefas.video.service import Events


def _describe(event: Event) -> str:
    reason = f" ({event.reason})" if event.reason else ""
    if isinstance(event, TrackEvent):
        if event.outcome:
            return f"#{event.track} ended (outcome: {event.outcome})"
        return f"#{event.track} {event.verdict}{reason}"
    return f"{event.event}{reason}"


class _Lines:
    """Writes a line for each event. Plain text omits events that only repeat a track's verdict."""

    def __init__(
        self, as_json: bool, write: Callable[[str], None], stop: Callable[[], None]
    ) -> None:
        self._as_json, self._write, self._stop = as_json, write, stop
        self._last: dict[str, dict[int, str]] = {}

    def _line(self, event: Event) -> str | None:
        if self._as_json:
            return json_format.dumps(as_record(event))
        text = _describe(event)
        if isinstance(event, TrackEvent):
            told = self._last.setdefault(event.camera, {})
            is_renewal = told.pop(event.track, None) == text
            if event.event != "end":
                told[event.track] = text
            if is_renewal:
                return None
        return printable(
            f"{time.strftime('%H:%M:%S', time.localtime(event.time))} {event.camera} {text}"
        )

    def send(self, event: Event) -> None:
        if line := self._line(event):
            try:
                self._write(line)
            except BrokenPipeError:  # As with any filter, the command ends when its reader leaves.
                self._stop()

    def close(self) -> None: ...


def _state(camera: CameraStatus) -> str:
    from edgefas.video.stream import FILE_ENDED

    return "online" if camera.online else "finished" if camera.fault == FILE_ENDED else "offline"


def _table(cameras: Iterable[CameraStatus]) -> Table:
    table = Table(
        "Camera", "State", "Judged", "Dropped", "Age, ms", "Unfamiliar", "Tracks", box=None
    )
    for camera in cameras:
        table.add_row(
            Text(printable(camera.name)),
            _state(camera),
            f"{camera.judged:,}",
            f"{camera.dropped:,}",
            f"{1000 * camera.frame_age:.0f}",
            f"{camera.unfamiliar_share:.0%}",
            ", ".join(map(_describe, camera.tracks)),
        )
    return table


def _run(site: "Site", events: "Events", json: bool, output: int) -> None:
    from edgefas.video.service import Service

    shows_table = not json and console.is_terminal and os.isatty(output)
    write = (lambda line: console.print(Text(line))) if shows_table else LineWriter(output)
    service: Service = Service(
        site, events, {"stdout": _Lines(json, write, lambda: service.stop())}
    )
    stop_on_signals(service.stop)
    cameras = events.status.values()
    with (
        Live(get_renderable=lambda: _table(cameras), console=console)
        if shows_table
        else nullcontext()
    ):
        service.run()
    raise_faults(service.outboxes)
    if failures := [f"Cannot read {name}: {cause}." for name, cause in events.failed_files.items()]:
        raise InputError(f"{' '.join(failures)} Check the file.")


@takes_site_options
def stream(site_options: SiteOptions, ray: options.Ray = None, json: options.Json = False) -> None:
    """Follow the faces in videos and cameras, and report each track's verdict.

    Example: edgefas stream 'rtsp://admin:${PASSWORD}@camera.local/live' --json
    """
    with needs_extra("stream"):
        from edgefas.video.service import detector_threads, open_stream

        site = site_options.load()
    if not site.cameras:
        raise InputError("Name a video file or a camera, or give a config with cameras in it.")
    if not ray:
        detectors = DetectorPool(detector_threads(site)).for_cameras(site.camera_settings())
        return _run(site, open_stream(site.cameras, detectors), json, 1)
    with needs_extra("ray"):
        from edgefas.cluster.connection import connected
        from edgefas.cluster.streaming import ClusterStream
    output = reserve_output()
    with connected(ray, site) as capacity:
        _run(site, ClusterStream(site, capacity), json, output)
