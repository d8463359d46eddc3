"""Caches engines, compiled kernels, chosen precisions and reference outputs for later starts."""

import hashlib
import logging
import platform
import time
from contextlib import suppress
from pathlib import Path

from edgefas._helpers.files import atomic_write, cache_folder
from edgefas.backends.tensorrt.library import library
from edgefas.errors import Error
from edgefas.gpu.runtime import cuda

log = logging.getLogger(__name__)
_REVISION = 2  # Raise it when the same key would now give other contents.


class CacheEntry:
    """One cached file, which is valid only for this library, driver and GPU.

    Args:
        kind: The file's suffix.
        *key: Everything else that the contents depend on. Byte strings may be large.
    """

    def __init__(self, kind: str, *key: object) -> None:
        trt = library()
        machine = cuda().describe_device(), platform.system(), platform.machine()
        parts = [hashlib.sha256(part).digest() if isinstance(part, bytes) else part for part in key]
        whole = repr((_REVISION, trt.__name__, trt.__version__, machine, parts))
        self._path = _folder() / f"{hashlib.sha256(whole.encode()).hexdigest()}.{kind}"

    def read(self, max_age: float | None = None) -> bytes | None:
        """Return the contents, or None if they are missing, damaged or too old.

        Args:
            max_age: The age in seconds beyond which they are ignored. By default there is no limit.
        """
        try:
            if max_age and abs(time.time() - self._path.stat().st_mtime) > max_age:
                return None
            data = self._path.read_bytes()
        except OSError:
            return None
        digest, contents = data[:32], data[32:]  # TensorRT does not check what it loads.
        return contents if digest == hashlib.sha256(contents).digest() else None

    def write(self, contents: bytes) -> None:
        """Store the contents. If the folder cannot be written, only log a warning.

        Args:
            contents: The bytes that `read` will return.
        """
        try:
            with atomic_write(self._path) as file:
                file.write(hashlib.sha256(contents).digest())
                file.write(contents)
        except Error as error:
            log.warning("This start's work is not cached; EDGEFAS_CACHE sets the folder. %s", error)


def _folder() -> Path:
    return cache_folder() / "engines"


def forget_outcomes() -> None:
    """Let the next start retry the builds that failed, and choose its precision afresh."""
    for path in (*_folder().glob("*.failure"), *_folder().glob("*.choice")):
        with suppress(OSError):
            path.unlink()
