"""A stand-in for TensorRT and TensorRT-RTX that runs engines on ONNX Runtime.

It holds us to the rules in their headers: alignment, scratch memory, and a run before a capture.
"""

import ctypes
import hashlib
import json
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime

_plans = {}


class Blob(bytes):
    @property
    def nbytes(self):
        return len(self)


def _array_at(address, shape, dtype):
    assert address % 256 == 0, "TensorRT wants 256-byte alignment"
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address))


class _Graph:
    """The self-check gives the same rows again and again, so their results are remembered."""

    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = onnxruntime.InferenceSession(model, options)
        graph = onnx.load_model_from_string(model).graph
        is_half = any(t.data_type == onnx.TensorProto.FLOAT16 for t in graph.initializer)
        is_int8 = any(node.op_type == "QuantizeLinear" for node in graph.node)
        self.precision = "int8" if is_int8 else "fp16" if is_half else "fp32"
        self.dtype = np.uint8 if "uint8" in self.session.get_inputs()[0].type else np.float32
        self.outputs = {output.name: output.type for output in self.session.get_outputs()}
        self.open_size = any(isinstance(n, str) for n in self.session.get_inputs()[0].shape[1:])
        self._row = lru_cache(48)(self._run_row)

    def _run_row(self, data, shape):
        return self.session.run(None, {"pixels": np.frombuffer(data, self.dtype).reshape(shape)})

    def __call__(self, pixels):
        rows = [self._row(row.tobytes(), (1, *row.shape)) for row in pixels]
        return dict(zip(self.outputs, map(np.concatenate, zip(*rows, strict=True)), strict=True))


class IExecutionContext:
    def __init__(self, engine, has_scratch):
        self._engine, self._addresses = engine, {}
        self._has_scratch, self._scratch, self._has_run = has_scratch, None, False
        self._choose(0)

    def _choose(self, profile):
        self._shape = self._engine._shapes[profile]

    def set_optimization_profile_async(self, profile, stream):
        if self._engine._trt.refuses_profiles:
            raise RuntimeError("Error in set optimization profile async.")
        self._choose(profile)

    def set_input_shape(self, name, shape):
        return list(shape) == self._shape

    def get_tensor_shape(self, name):
        if name == "pixels":
            return self._shape
        graph = self._engine._graph
        row = graph(np.zeros([1, *self._shape[1:]], graph.dtype))[name]
        return self._shape[0], *row.shape[1:]

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def set_device_memory(self, address, size):
        assert size >= self._engine.device_memory_size_v2
        self._has_scratch, self._scratch, self._has_run = True, address, False

    def execute_async_v3(self, stream):
        trt, graph = self._engine._trt, self._engine._graph
        stream, scratch = ctypes.c_void_p(stream), self._scratch
        if trt.native.emulator_is_capturing(stream):
            assert self._has_run, "an engine must run before it is captured"
            if trt.refuses_captures:
                return False
        self._has_run = True
        pixels = _array_at(self._addresses["pixels"], self._shape, graph.dtype)
        outputs = {
            name: _array_at(self._addresses[name], self.get_tensor_shape(name), np.float32)
            for name in graph.outputs
        }

        @ctypes.CFUNCTYPE(None)
        def work():
            assert not scratch or trt.native.emulator_is_allocated(ctypes.c_void_p(scratch))
            for name, result in graph(pixels).items():
                outputs[name][...] = result
            trt.after_run(graph.precision, outputs)

        trt.callbacks.append(work)
        trt.native.emulator_enqueue(stream, work)
        return self._has_scratch


class IRuntimeCache:
    def __init__(self, trt):
        self._trt, self._kernels = trt, b""

    def deserialize(self, blob):
        self._kernels = blob
        return True

    def serialize(self):
        return Blob(self._kernels)

    def _compile(self):
        self._trt.compilations += not self._kernels
        self._kernels = b"kernels"


class IRuntimeConfig:
    __slots__ = "_cache", "_strategy", "_trt", "dynamic_shapes_kernel_specialization_strategy"

    def __init__(self, trt):
        self._trt, self._strategy, self._cache = trt, "STATIC", IRuntimeCache(trt)

    def set_execution_context_allocation_strategy(self, strategy):
        self._strategy = strategy

    def create_runtime_cache(self):
        return IRuntimeCache(self._trt)

    def set_runtime_cache(self, cache):
        self._cache = cache
        return True


class ICudaEngine:
    def __init__(self, trt, plan):
        self._trt = trt
        self._shapes, name = json.loads(plan)
        if name not in _plans:
            _plans[name] = _Graph((trt.folder / name).read_bytes())
        self._graph = _plans[name] = _plans.pop(name)
        if len(_plans) > 12:
            del _plans[next(iter(_plans))]
        assert not self._graph.open_size, "an open height or width has crashed TensorRT-RTX"

    @property
    def device_memory_size_v2(self):
        return int(np.prod(self._shapes[0])) // 8

    @property
    def num_io_tensors(self):
        return 1 + len(self._graph.outputs)

    def get_tensor_name(self, index):
        return ["pixels", *self._graph.outputs][index]

    def get_tensor_dtype(self, name):
        return self._graph.outputs[name]

    def create_runtime_config(self):
        assert self._trt.__name__ == "tensorrt_rtx"
        return IRuntimeConfig(self._trt)

    def create_execution_context(self, strategy="STATIC"):
        if isinstance(strategy, IRuntimeConfig):
            strategy._cache._compile()
            strategy = strategy._strategy
        return IExecutionContext(self, has_scratch=strategy == "STATIC")


class IOptimizationProfile:
    def set_shape(self, name, smallest, usual, largest):
        assert (name, smallest, largest) == ("pixels", usual, usual)
        self._shape = usual


class IBuilderConfig:
    __slots__ = "_shapes", "_timings", "num_compute_capabilities"

    def __init__(self):
        self._shapes, self._timings = [], None

    def add_optimization_profile(self, profile):
        self._shapes.append(profile._shape)

    def create_timing_cache(self, stored):
        return SimpleNamespace(stored=stored, serialize=lambda: Blob(stored + b"."))

    def set_timing_cache(self, timings, ignore_mismatch):
        self._timings = timings
        return True

    def get_timing_cache(self):
        return self._timings

    def _accept(self, *arguments):
        return True

    clear_flag = set_flag = set_memory_pool_limit = set_compute_capability = _accept


class Library:
    """What `import tensorrt` gives, with settings by which a test can make it misbehave."""

    __version__ = "10.3.0"
    __spec__ = None
    float32 = "tensor(float)"
    NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)
    BuilderFlag = SimpleNamespace(TF32=0, REQUIRE_USER_ALLOCATION=1)
    MemoryPoolType = SimpleNamespace(WORKSPACE=0)
    ComputeCapability = SimpleNamespace(CURRENT=0)
    ExecutionContextAllocationStrategy = SimpleNamespace(USER_MANAGED="USER_MANAGED")
    DynamicShapesKernelSpecializationStrategy = SimpleNamespace(EAGER=0)

    class Logger:
        ERROR = 1

        def __init__(self, severity):
            pass

    def __init__(self, name, extension, folder):
        self.__name__, self.folder = name, folder
        self.native, self.callbacks = ctypes.CDLL(extension.__file__), []
        self.builds, self.compilations = [], 0
        self.refuses_profiles = self.refuses_captures = False
        self.can_build = lambda precision, shapes: True
        self.after_run = lambda precision, outputs: None

    def Runtime(self, logger):
        return SimpleNamespace(deserialize_cuda_engine=lambda plan: ICudaEngine(self, plan))

    def OnnxParser(self, network, logger):
        return SimpleNamespace(parse=lambda graph: setattr(network, "graph", graph) or True)

    def Builder(self, logger):
        return SimpleNamespace(
            create_network=lambda flags: SimpleNamespace(
                get_input=lambda index: SimpleNamespace(name="pixels")
            ),
            create_builder_config=IBuilderConfig,
            create_optimization_profile=IOptimizationProfile,
            build_serialized_network=self._build,
        )

    def _build(self, network, config):
        """The plan only names the graph's file, so that the tests' caches stay small."""
        name = f"{hashlib.sha256(network.graph).hexdigest()}.onnx"
        if name not in _plans:
            _plans[name] = _Graph(network.graph)
        precision, timings = _plans[name].precision, config._timings and config._timings.stored
        self.builds.append(SimpleNamespace(precision=precision, timings=timings))
        if not self.can_build(precision, config._shapes):
            return None
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder / name).exists():
            (self.folder / name).write_bytes(network.graph)
        return json.dumps([config._shapes, name]).encode()
