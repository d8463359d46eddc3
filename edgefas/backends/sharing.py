"""Lets several detectors use one loaded copy of a network that their bundles have in common."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakValueDictionary

_Loaded = TypeVar("_Loaded")


class SharedNetworks:
    """Remembers sessions and engines for as long as any back end uses them. Threads may share it.

    Detectors share only when asked to, since those that share a session share its threads too.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loading: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self._loaded: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def get(self, load: Callable[..., _Loaded], *arguments: Hashable) -> _Loaded:
        """Return `load(*arguments)`, or the result of an equal call if that is still in use.

        Args:
            load: The class of a session or an engine.
            *arguments: What to make it from.
        """
        key = load, *arguments
        # Each has a lock of its own, since a build can take minutes and must delay no other.
        with self._lock:
            loading = self._loading.setdefault(key, threading.Lock())
        with loading:
            if (loaded := self._loaded.get(key)) is None:
                loaded = self._loaded[key] = load(*arguments)
            return loaded

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make every Detector that this thread creates within the block share these networks."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)


_in_use: ContextVar[SharedNetworks | None] = ContextVar("shared_networks", default=None)


def networks_in_use() -> SharedNetworks:
    """Return the networks of the enclosing `in_use` block, or new ones that nothing else shares."""
    return _in_use.get() or SharedNetworks()
