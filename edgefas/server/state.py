"""Runs what the routes depend on: the model, the cameras and the review store."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edgefas._helpers.processor import worker_count
from edgefas.errors import Error
from edgefas.review.collector import Collector
from edgefas.review.store import ReviewStore
from edgefas.server.batcher import Batcher
from edgefas.server.feed import Feed
from edgefas.server.incident_file import IncidentFile
from edgefas.server.incidents import Incidents
from edgefas.server.model import WatchedModels
from edgefas.server.update_files import UpdateFiles
from edgefas.server.updater import Updater
from edgefas.server.verifier import Verifier
from edgefas.video.config import Site
from edgefas.video.service import Service, open_stream

log = logging.getLogger(__name__)
_MODEL_SECONDS = 0.5
_EXPIRY_SECONDS = 60
_INCIDENT_SECONDS = 0.5


class ServerState:
    """Owns the server's detectors, stream and background threads.

    Args:
        site: The cameras, the outputs and the detector's settings.
        store: Where refused tracks go. With None, no face is stored.
        incidents: The file that keeps attacks and outages. With None, they last for this run only.

    Attributes:
        site: The settings.
        models: The detectors, which follow their bundles' files.
        updater: Updates cameras' models from their labels. It is None if there is no store.
        feed: The cameras' newest frames and events.
        incidents: The attacks, outages and alerts.
        stream: The stream of all cameras.
        outboxes: The queue of each output.
        batcher: Judges uploaded pictures.
        verifier: Judges uploaded recordings, on half of the cores.
        failure: The exception that ended a background thread, if any did.

    Raises:
        Error: The model cannot be loaded, or a source cannot be used.
    """

    def __init__(
        self, site: Site, store: ReviewStore | None = None, incidents: Path | None = None
    ) -> None:
        files = UpdateFiles(store.folder) if store else None
        # Uploads are spread over the cores, a picture to each.
        self.models = WatchedModels(site, threads=1, updates=files)
        self.updater = Updater(self.models, store, files) if store and files else None
        self.site, self.store, self.feed = site, store, Feed()
        self.stream = open_stream(site.cameras, self.models.by_camera, self.models.detector, True)
        self.incidents = Incidents(site.cameras, IncidentFile(incidents) if incidents else None)
        collectors = [Collector(store)] if store else []
        self._service = Service(site, self.stream, {}, [self.feed, self.incidents, *collectors])
        self._service.outboxes += (collector.outbox for collector in collectors)
        self.outboxes = self._service.outboxes
        self.batcher = Batcher(self.models, worker_count())
        self.verifier = Verifier(max(worker_count() // 2, 1))
        self.failure: BaseException | None = None
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def _maintain(self) -> None:
        """Reload a changed model and delete old review entries, until the server stops."""
        expired_at = -float("inf")
        while True:
            if self.store and time.monotonic() - expired_at > _EXPIRY_SECONDS:
                expired_at = time.monotonic()
                try:
                    self.store.expire()
                except Error as error:
                    log.warning("Old review entries were not deleted. %s", error)
            if self._stopping.wait(_MODEL_SECONDS):
                return
            self.models.refresh()
            self.stream.detector = self.models.detector
            self.stream.detectors = self.models.by_camera

    def _keep_incidents(self) -> None:
        """Keep the incidents' file up to date, in a thread that a slow disk may hold up."""
        self.incidents.sync()
        while not self._stopping.wait(_INCIDENT_SECONDS):
            self.incidents.sync()

    @contextmanager
    def running(self, on_failure: Callable[[], None]) -> Iterator[None]:
        """Run the cameras and the maintenance in threads, for the length of the block.

        Args:
            on_failure: Called if a thread fails. It should end the server, since one whose cameras
                have died must not go on looking healthy.
        """

        def run(work: Callable[[], None]) -> None:
            try:
                work()
            except BaseException as error:
                self.failure = error
                on_failure()

        for work in (self._keep_incidents, self._service.run, self._maintain):
            self._threads.append(threading.Thread(target=run, args=[work], daemon=True))
            self._threads[-1].start()
        try:
            yield
        finally:
            self.stop_cameras()
            self.batcher.close()

    def stop_cameras(self) -> None:
        """End every track, wait for the background threads, and close the feed."""
        self._stopping.set()
        self._service.stop()
        for thread in self._threads:
            thread.join()
        self.feed.close()
        self.incidents.sync(is_last=True)
