"""Emulates a GPU: our CUDA sources run on an emulated runtime, and engines on ONNX Runtime.

This checks our indexing, barriers and stream order. It says nothing of NVIDIA's libraries.
"""

import contextlib
import ctypes
import hashlib
import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pybind11

from tests.emulator.tensorrt import Library

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"


def build_extension(folder):
    flags = shlex.split(os.environ.get("EMULATOR_FLAGS", "-O2"))
    parts = sorted([*CSRC.glob("*/*"), *HERE.glob("*.h")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in parts) + repr(flags).encode())
    target = folder / f"{digest.hexdigest()[:16]}{sysconfig.get_config_var('EXT_SUFFIX')}"
    if not target.exists():
        includes = [HERE, CSRC, pybind11.get_include(), sysconfig.get_path("include")]
        sources = [*CSRC.glob("*/*.cu"), CSRC / "bindings" / "cuda.cpp"]
        # Another namespace, so that its types can be loaded beside the real extension's.
        command = ["c++", "-std=c++17", "-shared", "-fPIC", "-Dedgefas=emulated", *flags]
        draft = target.with_suffix(f".{os.getpid()}")  # Another worker may be building it too.
        subprocess.run(
            [*command, *(f"-I{i}" for i in includes), "-xc++", *sources, "-o", draft], check=True
        )
        draft.replace(target)
    spec = importlib.util.spec_from_file_location("_cuda", target)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def install(monkeypatch, extension, name="tensorrt_rtx"):
    """Put the emulated GPU and the stand-in of this name in place, and return the stand-in."""
    from edgefas._helpers.files import cache_folder
    from edgefas.gpu import runtime

    trt = Library(name, extension, cache_folder() / "emulated")
    monkeypatch.setattr(runtime, "extension", lambda: extension)
    monkeypatch.setattr(runtime, "_started_in", None)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setitem(sys.modules, name, trt)
    return trt


@contextlib.contextmanager
def counting(extension):
    """Yield a dictionary that afterwards holds how often the block made each costly CUDA call."""
    count = ctypes.CDLL(extension.__file__).emulator_calls
    names = "launch", "capture", "memset", "malloc", "malloc_async"
    before, calls = {name: count(name.encode()) for name in names}, {}
    yield calls
    calls.update({name: n for name in names if (n := count(name.encode()) - before[name])})
