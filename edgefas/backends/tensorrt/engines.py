"""Builds, caches and loads TensorRT engines."""

import logging
import struct
import threading
import time
from collections.abc import Sequence
from typing import Any

from edgefas.backends.tensorrt.cache import CacheEntry
from edgefas.backends.tensorrt.library import is_rtx, library, logger, require, runtime, start
from edgefas.errors import BackendError
from edgefas.gpu.runtime import cuda
from edgefas.graphs.networks import Network, Variant

log = logging.getLogger(__name__)
Shapes = Sequence[tuple[int, int, int, int]]
MAX_WORKSPACE_BYTES = 1 << 30
"""Without a limit the builder may take all of the GPU's memory, which on a Jetson is the host's."""
FAILURE_SECONDS = 24 * 3600
"""A build that failed is not tried again for so long. It may have failed for lack of memory."""
_TURING = 75
_SECONDS = struct.Struct("<d")


def _prepared(graph: bytes, shapes: Shapes, sm: int) -> bytes:
    import onnx  # slow to import, and a cached engine does without it

    from edgefas.graphs.targets import expand_float_products, fix_input_size

    model = onnx.load_model_from_string(graph)
    fix_input_size(model, shapes)
    if is_rtx() and sm == _TURING:
        expand_float_products(model)
    return bytes(model.SerializeToString())


def _build_with_timings(builder: Any, network: Any, config: Any) -> Any:
    """Build with a stored timing cache, so that a layer which engines share is timed only once."""
    stored = CacheEntry("timings")
    timings = config.create_timing_cache(stored.read() or b"")
    if not (timings and config.set_timing_cache(timings, False)):
        timings = config.create_timing_cache(b"")
        config.set_timing_cache(timings, False)
    plan = builder.build_serialized_network(network, config)
    if plan is not None:
        stored.write(bytes(config.get_timing_cache().serialize()))
    return plan


def build_plan(graph: bytes, shapes: Shapes, sm: int | None = None) -> bytes:
    """Build a strongly typed engine, in which the graph decides the precision.

    Args:
        graph: An ONNX model with one input.
        shapes: The input's shape in each profile. With a single shape, a profile gets its best
            kernels and can be captured in a CUDA graph.
        sm: None builds for this machine's GPU. TensorRT-RTX needs no GPU to build for a compute
            capability such as 86, or for 0, which means all of its GPUs from 80 on.

    Returns:
        The serialised engine.

    Raises:
        BackendError: TensorRT cannot read or build the graph.
    """
    trt = library()
    builder = start(trt, "Builder")
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    graph = _prepared(graph, shapes, cuda().describe_device()["sm"] if sm is None else sm)
    if not parser.parse(graph):
        faults = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"TensorRT cannot read the network ({faults}). Use backend='cpu'.")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, MAX_WORKSPACE_BYTES)
    for shape in shapes:
        profile = builder.create_optimization_profile()
        profile.set_shape(network.get_input(0).name, shape, shape, shape)
        config.add_optimization_profile(profile)
    if is_rtx():
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # A CUDA graph needs this.
        if sm != 0:
            config.num_compute_capabilities = 1
            target = getattr(trt.ComputeCapability, f"SM{sm}" if sm else "CURRENT")
            config.set_compute_capability(target, 0)
        plan = builder.build_serialized_network(network, config)
    else:
        plan = _build_with_timings(builder, network, config)
    require(plan is not None, "build an engine")
    return bytes(plan)


class Engine:
    """A network's engine on this GPU. It comes from the cache, or is built and put there.

    Args:
        network: What to run.
        variant: Which of its variants.
        shapes: The input's shape in each profile.

    Attributes:
        native: TensorRT's own engine object.
        build_seconds: How long the build took, even if an earlier start did it.
        plan_bytes: The size of the serialised engine.
        warming_up: A lock for back ends that share it, since its kernel cache is filled then.

    Raises:
        BackendError: It cannot be built or loaded, or its build failed within the last day.
    """

    def __init__(self, network: Network, variant: Variant, shapes: Shapes) -> None:
        # Python frees attributes in the order they were set. Each of these must go before the next.
        self._config: Any = None
        self._kernels: Any = None
        self.native: Any = None
        self.variant, self.shapes, self.warming_up = variant, shapes, threading.Lock()
        key = network.stored, network.mirror, variant, tuple(shapes)
        cached = CacheEntry("plan", *key)
        if not self._load(cached.read()):
            cached.write(self._build(network, CacheEntry("failure", *key)))
        self._stored_kernels, self._kernel_bytes = CacheEntry("kernels", *key), b""
        if is_rtx():
            self._configure_rtx()

    @property
    def scratch_bytes(self) -> int:
        """The memory that its largest profile needs while it runs."""
        return max(self.native.device_memory_size_v2, 1)

    def _load(self, stored: bytes | None) -> bool:
        if stored:
            (self.build_seconds,) = _SECONDS.unpack_from(stored)
            plan = stored[_SECONDS.size :]
            self.native = runtime(library()).deserialize_cuda_engine(plan)
            self.plan_bytes = len(plan)
        return self.native is not None

    def _build(self, network: Network, failure: CacheEntry) -> bytes:
        if reason := failure.read(FAILURE_SECONDS):
            raise BackendError(
                f"The {self.variant} engine failed at an earlier start: {reason.decode()} "
                "`edgefas doctor --gpu` tries again."
            )
        _, height, width, _ = self.shapes[0]
        # A warning, because that is the level that shows in a program that has set up no logging.
        log.warning(
            "Building a TensorRT engine for %d x %d (%s). This happens once, and can take minutes.",
            width,
            height,
            self.variant,
        )
        started, trt = time.monotonic(), library()
        try:
            plan = build_plan(network.graph(self.variant), self.shapes)
            built = _SECONDS.pack(time.monotonic() - started) + plan
            if not self._load(built):
                raise BackendError(
                    f"{trt.__name__} {trt.__version__} does not support this GPU. Install "
                    "another TensorRT, or use backend='cpu'."
                )
        except BackendError as error:
            failure.write(str(error).encode())
            raise
        log.info("Built it in %.0f s.", self.build_seconds)
        return built

    def _configure_rtx(self) -> None:
        """Give TensorRT-RTX a kernel cache. Without one it compiles its kernels at every start."""
        trt = library()
        self._config = config = self.native.create_runtime_config()
        require(config, "configure the engine")
        config.set_execution_context_allocation_strategy(
            trt.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        # By default the first runs use slower kernels, and a CUDA graph would keep those for ever.
        config.dynamic_shapes_kernel_specialization_strategy = (
            trt.DynamicShapesKernelSpecializationStrategy.EAGER
        )
        self._kernels = config.create_runtime_cache()
        require(self._kernels, "make a kernel cache")
        if stored := self._stored_kernels.read():
            self._kernel_bytes = stored if self._kernels.deserialize(stored) else b""
        require(config.set_runtime_cache(self._kernels), "use its kernel cache")

    def new_context(self, profile: int, stream: int) -> Any:
        """Make an execution context for one profile. The caller must give it scratch memory.

        Args:
            profile: An index into `shapes`.
            stream: The address of the CUDA stream on which the profile is set.

        Raises:
            BackendError: TensorRT refuses the context or the profile.
        """
        context = self.native.create_execution_context(
            self._config or library().ExecutionContextAllocationStrategy.USER_MANAGED
        )
        require(context, "make an execution context")
        try:
            context.set_optimization_profile_async(profile, stream)
        except RuntimeError as error:  # This call raises, where the others return False.
            raise BackendError(f"TensorRT could not set a profile: {error}") from error
        require(context.set_input_shape("pixels", self.shapes[profile]), "set the input's shape")
        return context

    def save_kernels(self) -> None:
        """Cache what TensorRT-RTX has compiled. Call it when every profile has run once."""
        compiled = self._kernels and self._kernels.serialize()
        if compiled and compiled.nbytes != len(self._kernel_bytes):
            self._stored_kernels.write(bytes(compiled))
