"""A network on ONNX Runtime."""

import platform
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from edgefas.errors import ModelError
from edgefas.networks import Form, Network
from edgefas.processor import available_cores

# Our networks are too small to gain from more.
_MOST_THREADS = 4
_IS_ARM = platform.machine() in ("aarch64", "arm64")


class Session:
    def __init__(self, network: Network, form: Form, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads = threads or min(
            available_cores(), _MOST_THREADS
        )
        options.log_severity_level = 4  # its errors are raised too
        # The locator's idle threads must not spin while the backbone's work.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._outputs = list(network.outputs)
        graph = network.graph("int8-arm" if form == "int8" and _IS_ARM else form)
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # its errors share no base class
            raise ModelError(f"The network cannot be loaded; export it again. {error}") from error

    def __call__(self, pixels: NDArray[np.uint8]) -> list[NDArray[Any]]:
        try:
            return list(self._session.run(self._outputs, {"pixels": pixels}))
        except Exception as error:
            raise ModelError(f"The network cannot be run; export it again. {error}") from error
