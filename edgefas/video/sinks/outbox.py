"""Puts a thread and a bounded queue in front of each output, so that none stalls the cameras."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Generic, Protocol, TypeVar

from edgefas.errors import MachineError, safe_cause

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.1
_RECOVERY_SECONDS = 5
"""An output counts as working again after this long with no failure.

One success is not enough, since a recording touches the disk only once in each fragment.
"""
T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)


class Sink(Protocol[T_contra]):
    """An output, which may be slow and may fail."""

    def send(self, item: T_contra) -> None:
        """Deliver an item, or raise an exception if it did not get through."""

    def close(self) -> None:
        """Release what the output holds. No item follows."""


class Outbox(Generic[T]):
    """Queues items for one sink, and sends them from a thread of its own.

    Args:
        name: The output's name, for logs and metrics.
        sink: The output.
        capacity: How many items may wait.

    Attributes:
        missed: How many items were dropped or could not be sent.
        fault: Why the disk last lost an item, if it ever did.
    """

    def __init__(self, name: str, sink: Sink[T], capacity: int = 1000) -> None:
        self.name, self.missed = name, 0
        self.fault: MachineError | None = None
        self._failed_at: float | None = None
        self._sink, self._capacity = sink, capacity
        self._items: deque[T] = deque()
        self._changed, self._is_closing = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, name=f"edgefas-{name}", daemon=True)
        self._thread.start()

    def put(self, item: T, may_wait: Callable[[], bool] = bool) -> None:
        """Queue an item. A full queue drops its oldest, since the newest tells the present state.

        Args:
            item: What to send.
            may_wait: While it returns True, a full queue is waited for and nothing is dropped. The
                default returns False.
        """
        with self._changed:
            while len(self._items) >= self._capacity and may_wait():
                self._changed.wait(_POLL_SECONDS)
            if len(self._items) >= self._capacity:
                self._items.popleft()
                self.missed += 1
            self._items.append(item)
            self._changed.notify_all()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._is_closing)
                if not self._items:
                    break
                item = self._items.popleft()
                self._changed.notify_all()
            try:
                self._sink.send(item)
            except Exception as error:
                self._note_failure(error)
            else:
                if self._failed_at and time.monotonic() - self._failed_at > _RECOVERY_SECONDS:
                    self._failed_at = None
                    log.info("The %s output works again.", self.name)
        try:
            self._sink.close()
        except Exception as error:
            self._note_failure(error)

    def _note_failure(self, error: Exception) -> None:
        with self._changed:
            self.missed += 1
        if isinstance(error, MachineError):
            self.fault = MachineError(str(error))  # Its traceback would keep a frame alive.
        if not self._failed_at:
            log.warning("The %s output is failing: %s", self.name, safe_cause(error))
        self._failed_at = time.monotonic()

    def finish(self) -> None:
        """Tell the thread to send what is queued and then close the sink. This does not wait."""
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()

    def drain(self, may_wait: Callable[[], bool]) -> None:
        """Wait, after `finish`, until everything has been sent.

        Args:
            may_wait: The wait ends early once it returns False.
        """
        while self._thread.is_alive() and may_wait():
            self._thread.join(_POLL_SECONDS)

    def join(self, deadline: float) -> None:
        """Wait, after `finish`, for the thread to end.

        Args:
            deadline: A time on the monotonic clock. Items that are still queued then count as
                missed, and the sink gets one more second to close.
        """
        self._thread.join(max(deadline - time.monotonic(), 0))
        with self._changed:
            self.missed += len(self._items)
            self._items.clear()
        self._thread.join(1)


def raise_faults(outboxes: Iterable[Outbox[Any]]) -> None:
    """Make a run that lost output to a disk end as a failure, even if the disk recovered.

    Args:
        outboxes: The run's outputs, after they were closed.

    Raises:
        MachineError: It names each output that lost items, and the cause.
    """
    faults = [f"The {o.name} output is incomplete. {o.fault}" for o in outboxes if o.fault]
    if faults:
        raise MachineError(" ".join(faults))
