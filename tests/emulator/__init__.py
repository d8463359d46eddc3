"""A GPU for machines without one: the real CUDA sources on an emulated runtime, and engines on
ONNX Runtime. It checks our indexing, barriers and stream order. It says nothing of NVIDIA's."""

import ctypes
import hashlib
import importlib.util
import json
import os
import shlex
import subprocess
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pybind11

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"


def build_extension(folder):
    flags = shlex.split(os.environ.get("EMULATOR_FLAGS", "-O1"))
    parts = sorted([*CSRC.glob("*/*"), *HERE.glob("*.h")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in parts) + repr(flags).encode())
    target = folder / f"{digest.hexdigest()[:16]}{sysconfig.get_config_var('EXT_SUFFIX')}"
    if not target.exists():
        includes = [HERE, CSRC, pybind11.get_include(), sysconfig.get_path("include")]
        sources = [*CSRC.glob("*/*.cu"), CSRC / "bindings" / "cuda.cpp"]
        # Another namespace, so that its types can be loaded beside the real extension's.
        command = ["c++", "-std=c++17", "-shared", "-fPIC", "-Dedgefas=emulated", *flags]
        subprocess.run(
            [*command, *(f"-I{i}" for i in includes), "-xc++", *sources, "-o", target], check=True
        )
    spec = importlib.util.spec_from_file_location("_cuda", target)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _array_at(address, shape, dtype):
    assert address % 256 == 0, "TensorRT wants 256-byte alignment"
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address))


class _Context:
    def __init__(self, engine):
        self.engine, self.addresses = engine, {}

    def set_optimization_profile_async(self, profile, stream):
        self.shape = self.engine.shapes[profile]
        outputs = self.engine.session.run(None, {"pixels": np.zeros(self.shape, np.uint8)})
        names = [output.name for output in self.engine.session.get_outputs()]
        self.output_shapes = {name: out.shape for name, out in zip(names, outputs, strict=True)}
        return True

    def set_input_shape(self, name, shape):
        return list(shape) == self.shape

    def get_tensor_shape(self, name):
        return self.output_shapes[name]

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        pixels = _array_at(self.addresses["pixels"], self.shape, np.uint8)
        outputs = [
            _array_at(self.addresses[n], s, np.float32) for n, s in self.output_shapes.items()
        ]
        session = self.engine.session

        @ctypes.CFUNCTYPE(None)
        def work():
            for output, result in zip(outputs, session.run(None, {"pixels": pixels}), strict=True):
                output[...] = result

        self.engine.runtime.callbacks.append(work)
        self.engine.runtime.extension.emulator_enqueue(ctypes.c_void_p(stream), work)
        return True


class _Engine:
    def __init__(self, runtime, plan):
        shapes, _, graph = plan.partition(b"\n")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.runtime, self.shapes = runtime, json.loads(shapes)
        self.session = onnxruntime.InferenceSession(graph, options)

    def get_tensor_profile_shape(self, name, profile):
        return [self.shapes[profile]] * 3

    def get_tensor_dtype(self, name):
        return next(o.type for o in self.session.get_outputs() if o.name == name)

    def create_execution_context(self):
        return _Context(self)


class _Runtime:
    def __init__(self, extension):
        self.extension, self.callbacks = ctypes.CDLL(extension.__file__), []

    def deserialize_cuda_engine(self, plan):
        return _Engine(self, plan)


def install(monkeypatch, extension):
    from edgefas.backends.tensorrt import backend, engines, stages
    from edgefas.gpu import runtime

    trt = SimpleNamespace(__name__="emulated", __version__="1", float32="tensor(float)")
    engine_runtime = _Runtime(extension)
    monkeypatch.setattr(runtime, "extension", lambda: extension)
    monkeypatch.setattr(runtime, "_started_in", None)
    for module in (backend, engines, stages):
        monkeypatch.setattr(module, "library", lambda: trt)
    monkeypatch.setattr(engines, "runtime", lambda: engine_runtime)
    monkeypatch.setattr(
        engines, "build_plan", lambda graph, shapes: json.dumps(shapes).encode() + b"\n" + graph
    )
