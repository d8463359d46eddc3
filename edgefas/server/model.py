"""The server's detector, which follows its bundle's file."""

import logging
import os
import time
from contextlib import suppress

from edgefas.errors import Error
from edgefas.settings import DetectorSettings

log = logging.getLogger(__name__)


class WatchedModel:
    def __init__(self, settings: DetectorSettings, threads: int | None) -> None:
        self._settings, self._threads = settings, threads
        self._seen = self._stamp()
        self.detector, self.loaded_at = settings.open(threads), time.time()
        self.fault: str | None = None
        """Why the file as it is now is not the model that runs."""

    def _stamp(self) -> tuple[int, ...]:
        with suppress(OSError):
            file = os.stat(self._settings.model or "")  # noqa: PTH116
            return file.st_ino, file.st_size, file.st_mtime_ns
        return ()

    def refresh(self) -> None:
        """Take up a changed file. The old model judges meanwhile, and stays if the new is bad."""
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
