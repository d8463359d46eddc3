"""Loads the CUDA extension on first use, and checks that this process can use a GPU."""

import importlib
import os
import threading
from typing import Any

from edgefas.errors import BackendError, InputError

_started_in: int | None = None
capturing = threading.Lock()
"""This lock is held during a CUDA graph's capture, when no thread may synchronise the device."""


def extension() -> Any:
    """Import the module that csrc/bindings/cuda.cpp builds. This needs no GPU or driver.

    Raises:
        BackendError: edgefas was built without CUDA.
    """
    try:
        return importlib.import_module("edgefas._cuda")
    except ImportError as error:
        raise BackendError(
            "edgefas was built without CUDA. Install the CUDA toolkit, put nvcc on PATH and "
            "install edgefas again."
        ) from error


def cuda() -> Any:
    """Return the CUDA extension, after checking that this process can use a GPU.

    Raises:
        BackendError: edgefas was built without CUDA, no GPU is usable, or this process was forked
            from one that had started CUDA.
    """
    global _started_in
    module = extension()
    if _started_in is None:
        try:
            module.describe_device()
        except BackendError as error:
            raise BackendError(
                f"No usable NVIDIA GPU was found ({error}). Check that nvidia-smi lists one and "
                "that its driver is as new as the CUDA toolkit."
            ) from error
        _started_in = os.getpid()
    elif _started_in != os.getpid():
        raise BackendError(
            "CUDA does not survive a fork. Start processes with multiprocessing's 'spawn' method."
        )
    return module


def stream_handle(stream: object) -> int | None:
    """Find the address of a caller's CUDA stream.

    Args:
        stream: A stream of cuda-core, torch, CuPy or pycuda, an address, or None.

    Returns:
        The address, which is 1 for the default stream, or None if `stream` is None.

    Raises:
        InputError: The object is not a CUDA stream.
    """
    if stream is None:
        return None
    handle = stream
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        for name in ("cuda_stream", "ptr", "handle"):
            handle = getattr(stream, name, handle)
    if not isinstance(handle, int) or handle < 0:
        raise InputError(f"stream is a CUDA stream or its address, not {stream!r}.")
    return handle or 1  # The array protocols forbid 0, and call the default stream 1.
