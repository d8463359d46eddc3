"""Holds the server's detector, and reloads it when the bundle's file changes."""

import logging
import os
import time
from contextlib import suppress

from edgefas.errors import Error
from edgefas.settings import DetectorSettings

log = logging.getLogger(__name__)


class WatchedModel:
    """A detector that can be replaced by writing over its bundle.

    Args:
        settings: The detector's settings, which name the bundle.
        threads: The detector's threads, or None for its default.

    Attributes:
        detector: The detector to use now.
        loaded_at: When it was loaded, in Unix time.
        fault: Why the file's latest change was not loaded, or None if it was.

    Raises:
        Error: The first detector cannot be loaded.
    """

    def __init__(self, settings: DetectorSettings, threads: int | None) -> None:
        self._settings, self._threads = settings, threads
        self._seen = self._stamp()
        self.detector, self.loaded_at = settings.open(threads), time.time()
        self.fault: str | None = None

    def _stamp(self) -> tuple[int, ...]:
        with suppress(OSError):
            file = os.stat(self._settings.model or "")  # noqa: PTH116
            return file.st_ino, file.st_size, file.st_mtime_ns
        return ()

    def refresh(self) -> None:
        """Load the bundle if its file has changed.

        The old detector goes on judging meanwhile, and stays if the new one does not work.
        """
        stamp = self._stamp()
        if stamp == self._seen:
            return
        self._seen = stamp
        # The cameras' decoders were chosen for this back end.
        settings = self._settings.model_copy(update={"backend": self.detector.backend})
        try:
            detector = settings.open(self._threads)
            detector.check()
        except Error as error:
            self.fault = str(error)
            log.warning("Keeping the model that was loaded. %s", error)
        else:
            self.detector, self.loaded_at, self.fault = detector, time.time(), None
            log.info("Took up the new %s.", settings.model)
