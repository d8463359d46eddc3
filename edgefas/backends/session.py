"""Runs a network on ONNX Runtime."""

import ctypes
import os
import platform
import re
import weakref
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from packaging.version import Version

from edgefas._helpers.processor import available_cores
from edgefas.errors import Error, MachineError, ModelError
from edgefas.graphs.networks import Network, Variant

# Our networks are too small to gain from more threads.
_MAX_THREADS = 4
_IS_ARM = platform.machine() in ("aarch64", "arm64")
# 1.23 has the operator too, but lacks other kernels of its opset. This one is known to work.
_HAS_ATTENTION = Version(onnxruntime.__version__).release >= (1, 32)


def _fault(step: str, error: Exception) -> Error:
    """Turn an error of ONNX Runtime's into ours. Only its text tells what kind it is."""
    if isinstance(error, MemoryError) or re.search("bad_alloc|Failed to allocate", str(error)):
        return MachineError(f"The network cannot be {step}: the memory is used up. Free some.")
    return ModelError(f"The network cannot be {step}; export it again. {error}")


def _return_free_memory() -> None:
    """Give the freed copies of a network's weights back to the system. glibc would keep them."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class Session:
    """A network that is ready to run on the CPU. Threads may share it, and it survives a fork.

    Args:
        network: The stored network.
        variant: Which of its variants to run. On Arm, `int8` runs as `int8-arm`.
        threads: How many threads to use. The default is one for each core, up to four.

    Raises:
        ModelError: ONNX Runtime cannot load the network.
        MachineError: The memory is used up.
    """

    def __init__(self, network: Network, variant: Variant, threads: int | None = None) -> None:
        self.threads = threads or min(available_cores(), _MAX_THREADS)
        self._network, self._outputs = network, list(network.outputs)
        self._variant: Variant = "int8-arm" if variant == "int8" and _IS_ARM else variant
        self._session = self._load()
        _sessions.add(self)

    def _load(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 4  # It need not log errors, since it also raises them.
        # The locator's idle threads must not spin while the backbone's threads work.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        graph = self._network.graph(self._variant, _HAS_ATTENTION)
        _return_free_memory()
        try:
            session = onnxruntime.InferenceSession(
                graph, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:
            raise _fault("loaded", error) from error
        # It keeps this copy of the weights only to fall back on another provider.
        session._model_bytes = None
        del graph
        _return_free_memory()
        return session

    def __call__(self, pixels: NDArray[np.uint8]) -> list[NDArray[Any]]:
        """Run the network, and return its outputs in the order of `Network.outputs`.

        Args:
            pixels: A batch of BGR pictures, (N, H, W, 3).

        Raises:
            ModelError: ONNX Runtime cannot run the network on them.
            MachineError: The memory is used up.
        """
        if self._session is None:
            self._session = self._load()
        try:
            return list(self._session.run(self._outputs, {"pixels": pixels}))
        except Exception as error:
            raise _fault("run", error) from error


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _abandon_inherited_sessions() -> None:
    """Make a forked child load sessions of its own, since it has none of its parent's threads.

    An inherited session's destructor would wait for those threads for ever. One reference to it
    that is never given back keeps the destructor from running, even at exit.
    """
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session._session))
        session._session = None


os.register_at_fork(after_in_child=_abandon_inherited_sessions)
