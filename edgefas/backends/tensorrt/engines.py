"""Building and caching TensorRT engines."""

import hashlib
import importlib
import logging
import platform
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from edgefas.errors import BackendError, Error
from edgefas.files import atomic_write, cache_folder
from edgefas.gpu.runtime import cuda
from edgefas.networks import Form, Network

log = logging.getLogger(__name__)
Shapes = Sequence[tuple[int, int, int, int]]
_BUILD_REVISION = 1  # raise it when the same stored network would build another engine


@cache
def library() -> Any:
    """TensorRT, or else TensorRT-RTX, which has the same interface."""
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


@cache
def _logger() -> Any:
    """TensorRT keeps the first logger that it is given, so there is one, and it lives for good."""
    trt = library()
    return trt.Logger(trt.Logger.ERROR)


def _start(part: str) -> Any:
    try:
        return getattr(library(), part)(_logger())
    except (TypeError, RuntimeError) as error:  # pybind11's way to say that it got a null pointer
        raise BackendError(
            "TensorRT cannot start CUDA. Install the TensorRT for your driver's CUDA version."
        ) from error


@cache
def runtime() -> Any:
    return _start("Runtime")


def build_plan(graph: bytes, shapes: Shapes, for_this_gpu: bool = True) -> bytes:
    """A strongly typed engine, so the graph decides the precision. Profile i is for shapes[i].

    Every profile is a single shape: each gets its best kernels, and can be captured in a graph.
    """
    trt = library()
    builder = _start("Builder")
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _logger())
    if not parser.parse(graph):
        faults = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"TensorRT cannot read the network ({faults}). Use backend='cpu'.")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)
    if hasattr(trt, "ComputeCapability"):  # TensorRT-RTX
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # or it cannot be captured
        if for_this_gpu:
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    for shape in shapes:
        profile = builder.create_optimization_profile()
        for index in range(network.num_inputs):
            profile.set_shape(network.get_input(index).name, shape, shape, shape)
        config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise BackendError(
            "TensorRT could not build an engine; its reason is printed above. Use backend='cpu'."
        )
    return bytes(plan)


def _cache_path(network: Network, form: Form, shapes: Shapes) -> Path:
    trt = library()
    key = (
        _BUILD_REVISION,
        (hashlib.sha256(network.stored).hexdigest(), network.mirror, form, tuple(shapes)),
        (trt.__name__, trt.__version__),
        (cuda().describe_device(), platform.system(), platform.machine()),
    )
    return cache_folder() / "engines" / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.plan"


def _read_cached(path: Path) -> Any:
    """None unless the file is whole: TensorRT trusts what it is given."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    digest, plan = data[:32], data[32:]
    return (
        runtime().deserialize_cuda_engine(plan) if digest == hashlib.sha256(plan).digest() else None
    )


def load_engine(network: Network, form: Form, shapes: Shapes) -> Any:
    path = _cache_path(network, form, shapes)
    engine = _read_cached(path)
    if engine is not None:
        return engine
    _, height, width, _ = shapes[0]
    # A warning, because that is the level that shows in a program that has set up no logging.
    log.warning(
        "Building a TensorRT engine for %d x %d. This happens once, and can take minutes.",
        width,
        height,
    )
    started = time.monotonic()
    plan = build_plan(network.graph(form), shapes)
    engine = runtime().deserialize_cuda_engine(plan)
    if engine is None:
        raise BackendError(
            f"{library().__name__} {library().__version__} does not support this GPU. Install "
            "another TensorRT, or use backend='cpu'."
        )
    log.info("Built it in %.0f s.", time.monotonic() - started)
    try:
        with atomic_write(path) as file:
            file.write(hashlib.sha256(plan).digest() + plan)
    except Error as error:
        log.warning("The engine is not cached; EDGEFAS_CACHE sets the folder. %s", error)
    return engine
