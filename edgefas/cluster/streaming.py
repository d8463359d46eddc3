"""Cameras spread over a cluster. Frames stay on the workers, and only events come back."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from edgefas.cluster.connection import Assignment, Capacity, connected
from edgefas.cluster.relay import LOST, Relay
from edgefas.cluster.worker import Report, Worker
from edgefas.errors import InputError
from edgefas.video.config import Site
from edgefas.video.decoding import is_file
from edgefas.video.events import CameraStatus, Event
from edgefas.video.stream import Snapshot

_SHARE = 0.5
"""Of a CPU or a GPU, for each worker. So half the cluster can carry them all."""
_TICK_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_SILENT_SECONDS = 3


def _is_path(address: str) -> bool:
    """A ${NAME} is filled in on the worker, so that no password crosses the network."""
    return is_file(address) and "${" not in address


@dataclass(eq=False)
class _Link:
    actor: Any
    relay: Relay
    question: Any = None
    asked_at: float = 0


class ClusterStream:
    """Iterates as a Stream does."""

    def __init__(self, site: Site, address: str) -> None:
        if site.record:
            raise InputError("With --ray no frame leaves its worker. Leave out `record`.")
        self._site, self._address, self._assignment = site, address, Assignment.of(site)
        self.status = {name: CameraStatus(name) for name in site.cameras}
        self.failed_files: dict[str, str] = {}
        self.only_files = all(map(_is_path, site.addresses.values()))
        self.on_frame: Callable[[Snapshot], None] | None = None
        """Never called."""
        self._is_stopping = False

    def stop(self) -> None:
        self._is_stopping = True

    def _start(self, capacity: Capacity) -> Iterator[_Link]:
        cameras = [
            (name, str(Path(address).absolute()) if _is_path(address) else address)
            for name, address in self._site.addresses.items()
        ]
        count = min(capacity.units, len(cameras))
        actor: Any = ray.remote(max_restarts=-1, **capacity.options(_SHARE))(Worker)
        for share in (dict(cameras[first::count]) for first in range(count)):
            relay = Relay({name: self.status[name] for name in share})
            yield _Link(actor.remote(self._assignment, share), relay)

    def _hear(self, link: _Link, links: list[_Link]) -> Iterator[Event]:
        question, link.question = link.question, None
        try:
            report: Report = ray.get(question)
        except ray.exceptions.RayError as error:
            if isinstance(error, ray.exceptions.RayTaskError):
                raise InputError(
                    "A worker cannot start. Install the same edgefas on every node."
                ) from error
            yield from link.relay.lose(LOST)
            link.asked_at = time.time() + _RETRY_SECONDS
            return
        # A fault in the set-up ends the command. Later, one worker's must not harm the rest.
        if report.error and not link.relay.has_run:
            raise InputError(report.error)
        yield from link.relay.take(report, link.asked_at)
        self.failed_files |= report.failed_files
        if report.error:
            yield from link.relay.lose(report.error)
            ray.kill(link.actor, no_restart=False)
        elif report.is_finished:
            links.remove(link)

    def __iter__(self) -> Iterator[Event]:
        with connected(self._address, self._site) as capacity:
            links = list(self._start(capacity))
            while links and not self._is_stopping:
                for link in links:
                    waited = time.time() - link.asked_at
                    if link.question is None and waited >= 0:
                        link.asked_at, link.question = time.time(), link.actor.report.remote()
                    elif waited > _SILENT_SECONDS and link.relay.has_run:
                        yield from link.relay.lose(LOST)
                asked = {link.question: link for link in links if link.question is not None}
                if not asked:
                    time.sleep(_TICK_SECONDS)
                    continue
                ray.wait(list(asked), timeout=_TICK_SECONDS)
                for question in ray.wait(list(asked), num_returns=len(asked), timeout=0)[0]:
                    yield from self._hear(asked[question], links)
            for link in links:
                yield from link.relay.lose(None)
