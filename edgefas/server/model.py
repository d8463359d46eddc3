"""Holds the server's detectors, and reloads those of a bundle when its file changes."""

import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from edgefas.errors import Error
from edgefas.settings import DetectorPool, DetectorSettings
from edgefas.video.config import Site

log = logging.getLogger(__name__)


def _stamp(model: Path | None) -> tuple[int, ...]:
    with suppress(OSError, ValueError):
        file = os.stat(model or "")  # noqa: PTH116
        return file.st_ino, file.st_size, file.st_mtime_ns
    return ()


@dataclass
class ModelFile:
    """What is known of one bundle's file.

    Attributes:
        stamp: Its inode, size and time when it was last looked at.
        loaded_at: When the model in use was loaded, in Unix time.
        fault: Why the file's latest change was not loaded, or None if it was.
    """

    stamp: tuple[int, ...]
    loaded_at: float = field(default_factory=time.time)
    fault: str | None = None


class WatchedModels:
    """A site's detectors, each of which can be replaced by writing over its bundle.

    Args:
        site: The settings, which name the bundles.
        threads: Each detector's threads, or None for the default.

    Attributes:
        detector: The present detector with the site's own settings, which judges uploads.
        by_camera: Each camera's present detector, by name.

    Raises:
        Error: A detector cannot be loaded at the start.
    """

    def __init__(self, site: Site, threads: int | None) -> None:
        self._site, self._pool, self._cameras = site, DetectorPool(threads), site.camera_settings()
        users: dict[str | None, DetectorSettings] = {None: site}
        users.update(self._cameras.items())
        self._paths = {name: settings.portable().model for name, settings in users.items()}
        # The stamps are taken first, so that a change during the loading is not missed.
        self._files = {path: ModelFile(_stamp(path)) for path in self._paths.values()}
        self._take_from_pool()

    def _take_from_pool(self) -> None:
        self.detector = self._pool.get(self._site)
        self.by_camera = self._pool.for_cameras(self._cameras)

    def file(self, camera: str | None = None) -> ModelFile:
        """Return the state of a model's file.

        Args:
            camera: The camera whose model is meant. The default is the site's own model.
        """
        return self._files[self._paths[camera]]

    def refresh(self) -> None:
        """Load each bundle whose file has changed.

        The old detectors go on judging meanwhile, and stay if the new ones do not work.
        """
        for path, file in self._files.items():
            if path is None or (stamp := _stamp(path)) == file.stamp:
                continue
            file.stamp = stamp
            try:
                self._pool.reload(path)
            except Error as error:
                file.fault = str(error)
                log.warning("Keeping the model that was loaded. %s", error)
            else:
                self._take_from_pool()
                file.loaded_at, file.fault = time.time(), None
                log.info("Took up the new %s.", path)
