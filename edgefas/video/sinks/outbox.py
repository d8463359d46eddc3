"""A thread and a bounded queue in front of each output, so that none can stall the cameras."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from edgefas.errors import safe_cause

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.1
T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)


class Sink(Protocol[T_contra]):
    def send(self, item: T_contra) -> None:
        """Raises if the item did not get through."""

    def close(self) -> None: ...


class Outbox(Generic[T]):
    def __init__(self, name: str, sink: Sink[T], capacity: int = 1000) -> None:
        self.name, self.missed = name, 0
        self._sink, self._capacity = sink, capacity
        self._items: deque[T] = deque()
        self._changed, self._is_closing = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, name=f"edgefas-{name}", daemon=True)
        self._thread.start()

    def put(self, item: T, may_wait: Callable[[], bool] = bool) -> None:
        """When it is full the oldest item goes, since the newest says how things stand."""
        with self._changed:
            while len(self._items) >= self._capacity and may_wait():
                self._changed.wait(_POLL_SECONDS)
            if len(self._items) >= self._capacity:
                self._items.popleft()
                self.missed += 1
            self._items.append(item)
            self._changed.notify_all()

    def _run(self) -> None:
        is_failing = False
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._is_closing)
                if not self._items:
                    break
                item = self._items.popleft()
                self._changed.notify_all()
            try:
                self._sink.send(item)
                is_failing = False
            except Exception as error:
                with self._changed:
                    self.missed += 1
                if not is_failing:
                    log.warning("The %s output is failing: %s", self.name, safe_cause(error))
                is_failing = True
        self._sink.close()

    def finish(self) -> None:
        """Send what is queued, then close the sink."""
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()

    def drain(self, may_wait: Callable[[], bool]) -> None:
        while self._thread.is_alive() and may_wait():
            self._thread.join(_POLL_SECONDS)

    def join(self, deadline: float) -> None:
        """What is still queued at the deadline is missed, and the sink gets a second to close."""
        self._thread.join(max(deadline - time.monotonic(), 0))
        with self._changed:
            self.missed += len(self._items)
            self._items.clear()
        self._thread.join(1)
