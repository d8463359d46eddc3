"""The CUDA extension, loaded on first use."""

import importlib
import os
import threading
from typing import Any

from edgefas.errors import BackendError, InputError

_started_in: int | None = None
capturing = threading.Lock()
"""Held while a graph is captured, when no thread may wait for the whole device."""


def extension() -> Any:
    """The module of csrc/bindings/cuda.cpp. Importing it needs no driver."""
    try:
        return importlib.import_module("edgefas._cuda")
    except ImportError as error:
        raise BackendError(
            "edgefas was built without CUDA. Install the CUDA toolkit, put nvcc on PATH and "
            "install edgefas again."
        ) from error


def cuda() -> Any:
    """The extension, once it is known that this process can use a GPU."""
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
    """The address of a stream of cuda-core, torch, CuPy or pycuda; an integer is taken as one."""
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
    return handle or 1  # the array protocols forbid 0, and call the default stream 1
