"""Chooses and starts the back end that runs the networks and the kernels."""

import logging

from edgefas.backends.base import Backend, Setup
from edgefas.errors import BackendError, InputError
from edgefas.gpu.runtime import cuda

log = logging.getLogger(__name__)


def _cpu(setup: Setup) -> Backend:
    from edgefas.backends.cpu import CpuBackend

    return CpuBackend(setup)


def _tensorrt(setup: Setup) -> Backend:
    from edgefas.backends.tensorrt import TensorRtBackend

    return TensorRtBackend(setup)


def _auto(setup: Setup) -> Backend:
    has_gpu = has_tensorrt = False
    try:
        has_gpu = bool(cuda())
        from edgefas.backends.tensorrt.library import library

        has_tensorrt = bool(library())
        backend = _tensorrt(setup)
    except BackendError as error:
        # A user who named a precision gets the error, and not a silent change to the CPU.
        if has_tensorrt and setup.precision:
            raise
        # Having no GPU is ordinary. Having one that goes unused deserves a warning.
        level = logging.WARNING if has_gpu else logging.INFO
        log.log(level, "Using the CPU back end. %s", error)
        return _cpu(setup)
    log.info("Using the TensorRT back end on %s.", backend.device)
    return backend


def open_backend(name: str, setup: Setup) -> Backend:
    """Start a back end.

    Args:
        name: "cpu", "tensorrt" or "auto", which takes TensorRT where it works and else the CPU.
        setup: The model and the settings to run it with.

    Raises:
        InputError: No back end has the name.
        BackendError: The one that was named cannot run, or fails its self-check.
        ModelError: A network cannot be loaded.
    """
    openers = {"auto": _auto, "tensorrt": _tensorrt, "cpu": _cpu}
    if not isinstance(name, str) or name not in openers:
        raise InputError(f"backend is one of {', '.join(openers)}, not {name!r}.")
    return openers[name](setup)
