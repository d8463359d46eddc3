"""Finds and starts TensorRT or TensorRT-RTX."""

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
    """Tell whether the library in use is TensorRT-RTX."""
    return library().__name__ == "tensorrt_rtx"


@cache
def logger(trt: Any) -> Any:
    """Return the process's one logger, since TensorRT keeps the first that it is given.

    Args:
        trt: The module from `library`.
    """
    return trt.Logger(trt.Logger.ERROR)


def start(trt: Any, part: str) -> Any:
    """Make a TensorRT object that needs a working CUDA driver.

    Args:
        trt: The module from `library`.
        part: The object's class, "Builder" or "Runtime".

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
    """Return the process's one `Runtime`, which must outlive every engine.

    Args:
        trt: The module from `library`.

    Raises:
        BackendError: TensorRT does not work with this machine's driver.
    """
    return start(trt, "Runtime")


def require(succeeded: object, action: str) -> None:
    """Check the result of a TensorRT call. Most of them report a failure by False or None.

    Args:
        succeeded: What the call returned.
        action: The words that complete "TensorRT could not ...".

    Raises:
        BackendError: The call failed.
    """
    if not succeeded:
        raise BackendError(f"TensorRT could not {action}; its reason is printed above.")
