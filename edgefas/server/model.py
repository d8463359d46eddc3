"""Holds the server's detectors, and reloads those of a bundle when its file changes."""

import hashlib
import logging
import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from edgefas.bundle import STARTER, Bundle
from edgefas.detector import Detector
from edgefas.errors import Error
from edgefas.server.update_files import UpdateFiles
from edgefas.settings import DetectorPool, DetectorSettings
from edgefas.video.config import Site

log = logging.getLogger(__name__)


def _stamp(model: Path | None) -> tuple[int, ...]:
    with suppress(OSError, ValueError):
        file = os.stat(model or "")  # noqa: PTH116
        return file.st_ino, file.st_size, file.st_mtime_ns
    return ()


def _digest(model: Path | None) -> str:
    """Hash a bundle's file. One that cannot be read is reported when it is loaded."""
    digest, path = hashlib.sha256(), model or STARTER
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
    return digest.hexdigest()


@dataclass
class ModelFile:
    """What is known of one bundle's file.

    Attributes:
        stamp: Its inode, size and time when it was last looked at.
        digest: The SHA-256 of the model in use, which its updates are tied to.
        loaded_at: When the model in use was loaded, in Unix time.
        fault: Why the file's latest change was not loaded, or None if it was.
    """

    stamp: tuple[int, ...]
    digest: str = ""
    loaded_at: float = field(default_factory=time.time)
    fault: str | None = None


@dataclass
class _Update:
    """A camera's stored update. It has no detector if it could never be loaded."""

    path: Path
    file: ModelFile
    detector: Detector | None = None


class WatchedModels:
    """A site's detectors, each of which can be replaced by writing over its bundle.

    Args:
        site: The settings, which name the bundles.
        threads: Each detector's threads, or None for the default.
        updates: Where cameras' updates lie. One takes the place of its camera's configured model.

    Attributes:
        detector: The present detector with the site's own settings, which judges uploads.
        by_camera: Each camera's present detector, by name.
        paths: Each camera's configured bundle, and under None the site's. None is the starter.

    Raises:
        Error: A detector cannot be loaded at the start.
    """

    def __init__(self, site: Site, threads: int | None, updates: UpdateFiles | None = None) -> None:
        self._site, self._pool, self._cameras = site, DetectorPool(threads), site.camera_settings()
        users: dict[str | None, DetectorSettings] = {None: site}
        users.update(self._cameras.items())
        self.paths = {name: settings.portable().model for name, settings in users.items()}
        # The stamps are taken first, so that a change during the loading is not missed.
        paths = dict.fromkeys(self.paths.values())
        self._files = {path: ModelFile(_stamp(path), _digest(path)) for path in paths}
        self._update_files, self._lock = updates, threading.Lock()
        self._updates: dict[str, _Update] = {}
        self._take_from_pool()
        self.refresh()

    def _take_from_pool(self) -> None:
        self.detector = self._pool.get(self._site)
        updated = {name: each.detector for name, each in self._updates.items() if each.detector}
        self.by_camera = self._pool.for_cameras(self._cameras) | updated

    def file(self, camera: str | None = None) -> ModelFile:
        """Return the state of a model's file.

        Args:
            camera: The camera whose model is meant. The default is the site's own model.
        """
        configured = self._files[self.paths[camera]]
        if camera is None or not (update := self._updates.get(camera)):
            return configured
        return replace(update.file, fault=update.file.fault or configured.fault)

    def update_path(self, camera: str) -> Path:
        """Return where the update of a camera's present configured model lies, if it has one."""
        assert self._update_files
        return self._update_files.path(camera, self._files[self.paths[camera]].digest)

    def starting_point(self, camera: str) -> tuple[Path, Bundle]:
        """Return a camera's `update_path` and its running bundle, as they are at one moment."""
        with self._lock:
            return self.update_path(camera), self.by_camera[camera].bundle

    def is_updated(self, camera: str) -> bool:
        """Return whether a camera runs an update, in place of its configured model."""
        return bool((update := self._updates.get(camera)) and update.detector)

    def update_version(self, camera: str) -> str | None:
        """Return a text that changes with a camera's stored update, or None if it has none."""
        update = self._updates.get(camera)
        return "-".join(map(str, update.file.stamp)) if update else None

    def update_fault(self, camera: str) -> str | None:
        """Return why a camera's stored update was not loaded, or None."""
        update = self._updates.get(camera)
        return update.file.fault if update else None

    def refresh(self) -> None:
        """Load each bundle whose file has changed. Any thread may call it.

        The old detectors go on judging meanwhile, and stay if the new ones do not work.
        """
        with self._lock:
            changes = [self._reload(path, file) for path, file in self._files.items() if path]
            if self._update_files:
                changes += map(self._follow_update, self._cameras)
            if any(changes):
                self._take_from_pool()

    def _reload(self, path: Path, file: ModelFile, user: DetectorSettings | None = None) -> bool:
        """Load a file if it has changed, and return whether there is a new model."""
        if (stamp := _stamp(path)) == file.stamp:
            return False
        file.stamp, digest = stamp, _digest(path)
        try:
            self._pool.reload(path)
            if user:
                self._pool.get(user)
        except Error as error:
            file.fault = str(error)
            log.warning("Keeping the model that was loaded. %s", error)
            return False
        file.loaded_at, file.fault, file.digest = time.time(), None, digest
        log.info("Took up the new %s.", path)
        return True

    def _follow_update(self, camera: str) -> bool:
        path, known = self.update_path(camera), self._updates.get(camera)
        if not _stamp(path):
            return self._updates.pop(camera, None) is not None
        update = known if known and known.path == path else _Update(path, ModelFile(()))
        settings = self._cameras[camera].model_copy(update={"model": path})
        if is_new := self._reload(path, update.file, settings):
            update.detector = self._pool.get(settings)
        self._updates[camera] = update
        return is_new or update is not known
