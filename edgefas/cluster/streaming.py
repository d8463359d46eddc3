"""Spreads cameras over a cluster. Frames stay on the workers, and only events come back."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import ray
from pydantic import SecretStr

from edgefas.cluster.connection import Assignment, Capacity
from edgefas.cluster.relay import LOST, Relay
from edgefas.cluster.worker import Report, Worker
from edgefas.errors import InputError
from edgefas.video.config import Site, SiteCamera
from edgefas.video.events import CameraStatus, Event
from edgefas.video.sources.naming import is_file
from edgefas.video.stream import Snapshot

_SHARE = 0.5
"""The share of a CPU or a GPU that each worker reserves, so that half the cluster can run all."""
_TICK_SECONDS = 0.05
_RETRY_SECONDS, _RESTART_SECONDS = 0.5, 15
_SILENT_SECONDS, _START_SECONDS = 3, 60


def _is_path(camera: SiteCamera) -> bool:
    """Return whether a camera is a file. A ${NAME} could be anything until a worker fills it in."""
    address = camera.address.get_secret_value()
    return is_file(address) and "${" not in address


def _portable(camera: SiteCamera) -> SiteCamera:
    """Make a file's path absolute, since a worker runs in another folder."""
    if not _is_path(camera):
        return camera
    path = Path(camera.address.get_secret_value()).absolute()
    return camera.model_copy(update={"address": SecretStr(str(path))})


@dataclass(eq=False)
class _WorkerLink:
    """One worker, and the request for its next report.

    Attributes:
        due: When to send the next request or, while one is open, when the worker counts as lost.
        is_broken: Whether its stream failed, so that it has to be restarted.
    """

    actor: Any
    relay: Relay
    request: Any = None
    asked_at: float = 0
    due: float = 0
    is_broken: bool = False


class ClusterStream:
    """Yields events as a `Stream` does, and has the same attributes, but runs on Ray workers.

    A ${NAME} in an address is filled in on the worker, so that no password crosses the network.

    Args:
        site: The cameras and their detectors' settings.
        capacity: The cluster, which must stay connected during the iteration.

    Raises:
        InputError: The site asks for recordings. The iteration raises it too, if a worker cannot
            start.
        ModelError: A camera's bundle or the locator cannot be read.
    """

    def __init__(self, site: Site, capacity: Capacity) -> None:
        if site.record:
            raise InputError("With --ray no frame leaves its worker. Leave out `record`.")
        self._site, self._capacity = site, capacity
        assign = cache(Assignment.of)  # Each reads its model, and many cameras have equal settings.
        self._assignments = {name: assign(each) for name, each in site.camera_settings().items()}
        self.status = {name: CameraStatus(name) for name in site.cameras}
        self.failed_files: dict[str, str] = {}
        self.only_files = all(map(_is_path, site.cameras.values()))
        self.on_frame: Callable[[Snapshot], None] | None = None
        """It is never called, since no frame leaves its worker."""
        self._is_stopping = False

    def stop(self) -> None:
        """End every track, and then the iteration. It is safe to call from a signal handler."""
        self._is_stopping = True

    def _start(self) -> Iterator[_WorkerLink]:
        cameras = [(name, _portable(camera)) for name, camera in self._site.cameras.items()]
        count = min(self._capacity.units, len(cameras))
        actor: Any = ray.remote(max_restarts=-1, **self._capacity.options(_SHARE))(Worker)
        for share in (dict(cameras[first::count]) for first in range(count)):
            relay = Relay({name: self.status[name] for name in share})
            assignments = {name: self._assignments[name] for name in share}
            yield _WorkerLink(actor.remote(assignments, share), relay)

    def _receive(self, link: _WorkerLink, links: list[_WorkerLink]) -> Iterator[Event]:
        request, link.request = link.request, None
        try:
            report: Report = ray.get(request)
        except ray.exceptions.RayError as error:
            # Ray restarts a worker for ever, unless it could not even be made.
            if isinstance(error, ray.exceptions.ActorDiedError) and not link.relay.has_run:
                raise InputError(
                    "A worker cannot start. Install the same edgefas on every node."
                ) from error
            yield from link.relay.lose(LOST)
            link.due = time.monotonic() + _RETRY_SECONDS
            return
        # A fault in the set-up ends the command. A later fault must not harm the other workers.
        if report.error and not link.relay.has_run:
            raise InputError(report.error)
        yield from link.relay.take(report, link.asked_at)
        self.failed_files |= report.failed_files
        link.due = 0
        if report.error:
            yield from link.relay.lose(report.error)
            link.due, link.is_broken = time.monotonic() + _RESTART_SECONDS, True
        elif report.is_finished:
            links.remove(link)

    def _poll(self, links: list[_WorkerLink]) -> Iterator[Event]:
        """Ask each worker that is due for a report, and yield the events of those that answer."""
        now = time.monotonic()
        for link in (link for link in links if link.request is None and now >= link.due):
            if link.is_broken:
                ray.kill(link.actor, no_restart=False)
            link.asked_at, link.request = time.monotonic(), link.actor.report.remote()
            link.due = now + (_SILENT_SECONDS if link.relay.has_run else _START_SECONDS)
            link.is_broken = False
        asked = {link.request: link for link in links if link.request is not None}
        if not asked:
            time.sleep(_TICK_SECONDS)
            return
        ray.wait(list(asked), timeout=_TICK_SECONDS)
        answered, silent = ray.wait(list(asked), num_returns=len(asked), timeout=0)
        for link in (asked[request] for request in silent if now > asked[request].due):
            yield from link.relay.lose(LOST if link.relay.has_run else "no node has room for it")
        for request in answered:
            yield from self._receive(asked[request], links)

    def __iter__(self) -> Iterator[Event]:
        links = list(self._start())
        while links and not self._is_stopping:
            yield from self._poll(links)
        for link in links:
            yield from link.relay.lose(None)
