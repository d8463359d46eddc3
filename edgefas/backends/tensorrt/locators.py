"""Keeps a locator engine for each size of canvas, and loads new ones without delaying frames."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor

from edgefas.backends.base import Setup
from edgefas.backends.tensorrt.loading import EngineLoader, Loaded
from edgefas.backends.tensorrt.runners import LocateRunner
from edgefas.backends.tensorrt.shapes import Size
from edgefas.errors import safe_cause

log = logging.getLogger(__name__)
MAX_ENGINES = 8
"""The most engines in memory at once. The least recently used one makes room for a new one."""


def _report(load: "Future[Loaded[LocateRunner]]") -> None:
    if not load.cancelled() and isinstance(error := load.exception(), Exception):
        log.warning("Faces in frames of one size are located on the CPU. %s", safe_cause(error))


class Locators:
    """Loads locator engines on a thread of its own, one at a time. Threads may share it.

    Args:
        loader: Builds and checks each engine.
        setup: The locator, and the precision that was asked for.
    """

    def __init__(self, loader: EngineLoader, setup: Setup) -> None:
        self._loader, self._setup = loader, setup
        self._lock = threading.Lock()
        self._loads: dict[Size, Future[Loaded[LocateRunner]]] = {}
        # Python waits for this thread at exit, so a build that was begun reaches the cache.
        self._thread = ThreadPoolExecutor(1, "edgefas-engines")

    def _request(self, size: Size, is_awaited: bool) -> "Future[Loaded[LocateRunner]]":
        with self._lock:
            load = self._loads.pop(size, None)
            if load is None:
                load = self._thread.submit(self._loader.locator, self._setup, size)
                if not is_awaited:
                    load.add_done_callback(_report)
            self._loads[size] = load
            if len(self._loads) > MAX_ENGINES:
                self._loads.pop(next(iter(self._loads))).cancel()
            return load

    def get(self, size: Size) -> Loaded[LocateRunner] | None:
        """Return the engine if it is ready. Otherwise start loading it, and return None at once.

        Args:
            size: The engine's width and height, from `engine_size`.
        """
        load = self._request(size, False)
        is_ready = load.done() and not load.cancelled() and not load.exception()
        return load.result() if is_ready else None

    def wait(self, size: Size) -> Loaded[LocateRunner]:
        """Return the engine once it is ready.

        Args:
            size: The engine's width and height, from `engine_size`.

        Raises:
            BackendError: It does not build, or fails the self-check.
        """
        return self._request(size, True).result()
