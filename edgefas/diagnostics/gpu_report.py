"""Builds, checks and briefly times each GPU engine, for `edgefas doctor --gpu`."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from edgefas._helpers.files import StrPath
from edgefas.backends.tensorrt.backend import VARIANTS, TensorRtBackend
from edgefas.backends.tensorrt.cache import forget_outcomes
from edgefas.backends.tensorrt.loading import Loaded
from edgefas.backends.tensorrt.references import made_up_faces, made_up_frame
from edgefas.bundle import Bundle
from edgefas.detector import Detector
from edgefas.diagnostics.doctor import Finding, describe_machine
from edgefas.diagnostics.timing import placed, time_calls
from edgefas.errors import BackendError
from edgefas.graphs.networks import Precision
from edgefas.pipeline.frames import as_frame

SECONDS = 0.2
"""How long each timing runs."""


def _describe(loaded: Loaded[Any]) -> Iterator[Finding]:
    engine = loaded.engine
    yield Finding(
        f"{loaded.name}, {engine.variant}",
        True,
        f"built in {engine.build_seconds:.1f} s; engine {engine.plan_bytes / 1e6:.0f} MB, "
        f"scratch {engine.scratch_bytes / 1e6:.0f} MB; "
        f"{'in' if all(r.is_captured for r in loaded.runners) else 'NOT in'} CUDA graphs",
    )
    for step in dict.fromkeys(each.step for each in loaded.deviations):
        found = (each for each in loaded.deviations if each.step == step)
        yield Finding(f"  {step}", True, "; ".join(map(str, found)))


def _median(call: Callable[[], object]) -> str:
    return f"{statistics.median(time_calls(call, SECONDS, at_least=2, warm_ups=1)):.2f} ms"


def _timings(backend: TensorRtBackend) -> str:
    pixels, uploads = made_up_frame().to_bgr((1920, 1080)), backend.workspace.uploads
    frames = {place: as_frame(placed(pixels, place)) for place in ("host", "pinned", "device")}
    times = [f"{place} {_median(partial(backend.read, [each]))}" for place, each in frames.items()]
    if uploads.reads_in_place:  # A Jetson's GPU does not cache pinned memory, so a copy may win.
        uploads.reads_in_place = False
        times.append(f"pinned but copied {_median(partial(backend.read, [frames['pinned']]))}")
    faces = made_up_faces()[[0] * 16]
    stages = [
        f"{loaded.name} on 1 and 16 faces: "
        + ", ".join(
            _median(partial(backend.read_faces, frames["device"], faces[:count], stage))
            for count in (1, 16)
        )
        for stage, loaded in enumerate(backend.backbones)
    ]
    return "; ".join([f"a 1080p frame: {', '.join(times)}", *stages])


def _try_precision(bundle: Bundle, precision: Precision, seen: set[str]) -> Iterator[Finding]:
    try:
        backend = Detector(bundle, "tensorrt", precision=precision).runner
        assert isinstance(backend, TensorRtBackend)
        engines: list[Loaded[Any]] = [backend.locator, *backend.backbones]
        for loaded in engines:
            first, *checks = _describe(loaded)
            if first.part not in seen:  # Precisions share some of their engines.
                seen.add(first.part)
                yield from (first, *checks)
        yield Finding(precision, True, _timings(backend))
    except BackendError as error:
        yield Finding(precision, False, str(error))


def report_gpu(model: StrPath | None = None) -> Iterator[Finding]:
    """Build, check and time every precision. Builds that failed before are tried again.

    Args:
        model: A bundle's path, or None for the starter.

    Yields:
        The machine, each engine and precision, and last the default precision.

    Raises:
        ModelError: The bundle cannot be used.
    """
    bundle, seen = Bundle.load(model), set[str]()
    machine = list(describe_machine())
    yield from machine
    forget_outcomes()
    if all(finding.ok for finding in machine if finding.part in ("GPU", "TensorRT")):
        for precision, variant in VARIANTS.items():
            if variant in bundle.description.corrections:
                yield from _try_precision(bundle, precision, seen)
    try:
        variants = " and then ".join(Detector(bundle, "tensorrt").runner.variants)
    except BackendError as error:
        yield Finding("default", False, str(error))
    else:
        yield Finding("default", True, f"{variants}, with the model {bundle.description.name}")
