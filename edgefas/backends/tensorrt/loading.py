"""Loads a network's best working variant as an engine that is warmed up, captured and checked."""

import itertools
import logging
import statistics
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Generic

from edgefas.backends.base import Setup
from edgefas.backends.tensorrt.cache import CacheEntry
from edgefas.backends.tensorrt.engines import Engine
from edgefas.backends.tensorrt.library import is_rtx
from edgefas.backends.tensorrt.runners import LocateRunner, Runner, ScoreRunner
from edgefas.backends.tensorrt.selfcheck import (
    AnyRunner,
    BackboneCheck,
    Check,
    Deviation,
    LocatorCheck,
)
from edgefas.backends.tensorrt.shapes import Size, backbone_shapes, locator_shapes
from edgefas.backends.tensorrt.workspace import Workspace
from edgefas.errors import BackendError
from edgefas.gpu.runtime import cuda
from edgefas.graphs.networks import Variant

log = logging.getLogger(__name__)
TIMING_ROUNDS = 15


@dataclass(frozen=True)
class Loaded(Generic[AnyRunner]):
    """An engine that has passed the self-check.

    Attributes:
        name: What messages call it.
        runners: One runner for each of its profiles.
        engine: The engine itself.
        deviations: The largest error of each quantity that the self-check compared.
    """

    name: str
    runners: Sequence[AnyRunner]
    engine: Engine
    deviations: Sequence[Deviation]


def _first_working(
    load: Callable[[Variant], Loaded[AnyRunner]], variants: Sequence[Variant]
) -> Loaded[AnyRunner]:
    for variant, fallback in itertools.pairwise(variants):
        try:
            return load(variant)
        except BackendError as error:
            log.warning("Trying %s in place of %s. %s", fallback, variant, error)
    return load(variants[-1])


class EngineLoader:
    """Loads engines, and locks the workspace only while it captures and checks them.

    Args:
        workspace: Where the engines will run.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._runners: weakref.WeakSet[Runner] = weakref.WeakSet()

    def _load(
        self,
        name: str,
        make_engine: Callable[[], Engine],
        make_runner: Callable[[Engine, int], AnyRunner],
        check: Check[AnyRunner],
    ) -> Loaded[AnyRunner]:
        scope = cuda().DeviceScope()
        try:
            engine = make_engine()
            with engine.warming_up:
                runners = [make_runner(engine, profile) for profile in range(len(engine.shapes))]
                scratch = cuda().DeviceMemory(engine.scratch_bytes)
                for runner in runners:
                    runner.warm_up(scratch)
                engine.save_kernels()
        finally:
            del scope
        self._capture(runners, scratch)
        worst: dict[tuple[str, str], Deviation] = {}
        for runner in runners:
            with self._workspace.exclusive():
                for found in check(runner):
                    if not found.passed:
                        raise BackendError(
                            f"The GPU failed its self-check at the {found.step} step ({name}, "
                            f"{engine.variant}): {found}. Use another precision or backend='cpu', "
                            "and report the output of `edgefas doctor --gpu`."
                        )
                    known = worst.get(found[:2], found)
                    worst[found[:2]] = max(known, found, key=lambda each: each.error)
        return Loaded(name, runners, engine, list(worst.values()))

    def _capture(self, runners: Sequence[Runner], scratch: Any) -> None:
        """Capture the runners' CUDA graphs now, so that no frame waits for that.

        If the scratch memory has to grow, the graphs of all earlier runners are captured again.
        """
        workspace = self._workspace
        with workspace.exclusive():
            self._runners.update(runners)
            if scratch.size > workspace.scratch.size:
                workspace.scratch = scratch
            workspace.set_frames({})
            for runner in self._runners:
                if not runner.is_captured:
                    runner.launch()

    def locator(self, setup: Setup, size: Size) -> Loaded[LocateRunner]:
        """Load the locator for one size of canvas, in FP16 or else FP32.

        Args:
            setup: The locator, and the precision that was asked for.
            size: The engine's width and height, from `engine_size`.

        Raises:
            BackendError: No variant builds and passes the self-check.
        """

        shapes = tuple(locator_shapes(*size))

        def load(variant: Variant) -> Loaded[LocateRunner]:
            return self._load(
                f"locator for {size[0]} x {size[1]}",
                partial(setup.shared.get, Engine, setup.locator.network, variant, shapes),
                partial(LocateRunner, self._workspace, setup=setup),
                LocatorCheck(setup, variant, size),
            )

        return _first_working(load, ["fp32"] if setup.precision == "fp32" else ["fp16", "fp32"])

    def backbone(self, name: str, setup: Setup, variants: Sequence[Variant]) -> Loaded[ScoreRunner]:
        """Load one stage's network, in the faster of INT8 and FP16 that passes, or else FP32.

        Args:
            name: What messages call it.
            setup: The settings, with the stage as their bundle.
            variants: Those that may be used, from INT8 to FP32.

        Raises:
            BackendError: No variant builds and passes the self-check.
        """
        network, shapes = setup.backbone, tuple(backbone_shapes(setup.bundle.description.views))

        def load(variant: Variant) -> Loaded[ScoreRunner]:
            return self._load(
                name,
                partial(setup.shared.get, Engine, network, variant, shapes),
                partial(ScoreRunner, self._workspace, setup=setup),
                BackboneCheck(setup, variant),
            )

        if not {"int8-tensorrt", "fp16"}.issubset(variants):
            return _first_working(load, variants)
        floats = [variant for variant in variants if variant != "int8-tensorrt"]
        if is_rtx():  # It does not fuse INT8 convolutions, and before 1.7 it cannot build them.
            return _first_working(load, floats)
        choice = CacheEntry("choice", network.stored, network.mirror)
        if remembered := choice.read():
            return _first_working(load, variants if remembered == b"int8-tensorrt" else floats)
        best = self._fastest(load, floats)
        choice.write(best.engine.variant.encode())
        return best

    def _fastest(
        self, load: Callable[[Variant], Loaded[ScoreRunner]], floats: Sequence[Variant]
    ) -> Loaded[ScoreRunner]:
        passed, faults = [], []
        groups: list[Sequence[Variant]] = [floats, ["int8-tensorrt"]]
        for variants in groups:
            try:
                passed.append(_first_working(load, variants))
            except BackendError as error:
                log.warning("Not using %s. %s", variants[-1], error)
                faults.append(str(error))
        if not passed:
            raise BackendError(faults[0])
        times: list[list[float]] = [[] for _ in passed]
        with self._workspace.exclusive():
            self._workspace.set_frames({})
            # They take turns, so that a GPU that is still raising its clock favours neither.
            for _ in range(TIMING_ROUNDS):
                for loaded, seconds in zip(passed, times, strict=True):
                    started = perf_counter()
                    loaded.runners[0].launch()
                    cuda().synchronize(self._workspace.stream)
                    seconds.append(perf_counter() - started)
        medians = list(map(statistics.median, times))
        return passed[medians.index(min(medians))]
