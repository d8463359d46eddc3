"""Finding and starting TensorRT."""

import importlib
from functools import cache
from typing import Any

from edgefas.errors import BackendError


def library() -> Any:
    """Import TensorRT, or else TensorRT-RTX, which has almost the same interface.

    Raises:
        BackendError: Neither is installed in a version that edgefas can use.
    """
    faults = []
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            module = importlib.import_module(name)
        except (ImportError, OSError) as error:
            faults.append(str(error))
            continue
        if name == "tensorrt_rtx" or tuple(map(int, module.__version__.split(".")[:2])) >= (10, 3):
            return module
        faults.append(f"TensorRT {module.__version__} is older than 10.3")
    raise BackendError(
        f"TensorRT cannot be used ({'; '.join(faults)}). In the edgefas checkout, run: pip install "
        "'.[rtx]'. On a Jetson, make the virtual environment with --system-site-packages."
    )


def is_rtx() -> bool:
    """Whether the library is TensorRT-RTX."""
    return library().__name__ == "tensorrt_rtx"


@cache
def logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, so there is one, and it lives for good."""
    return trt.Logger(trt.Logger.ERROR)


def start(trt: Any, part: str) -> Any:
    """Make a `Builder` or a `Runtime`.

    Raises:
        BackendError: TensorRT does not work with this machine's driver.
    """
    try:
        return getattr(trt, part)(logger(trt))
    except (TypeError, RuntimeError) as error:  # pybind11's way to say that it got a null pointer
        raise BackendError(
            "TensorRT cannot start CUDA. Install the TensorRT for your driver's CUDA version."
        ) from error


@cache
def runtime(trt: Any) -> Any:
    """The one `Runtime`, which must outlive every engine."""
    return start(trt, "Runtime")


def require(succeeded: object, action: str) -> None:
    """Raise BackendError for the False or None by which TensorRT reports most failures."""
    if not succeeded:
        raise BackendError(f"TensorRT could not {action}; its reason is printed above.")
