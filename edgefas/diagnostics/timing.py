"""Measures a detector's latency, throughput, time in each step, cold start and memory."""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas.detector import Detector
from edgefas.errors import Error
from edgefas.gpu.arrays import DeviceView, pinned_empty
from edgefas.pipeline.frames import as_frame

_COLD_START = """
import json, sys, time
started = time.perf_counter()
import edgefas, numpy
edgefas.Detector(**json.loads(sys.argv[1])).predict(numpy.load(sys.argv[2]))
seconds = time.perf_counter() - started
# getrusage would give the parent's peak, if that is higher.
with open("/proc/self/status") as status:
    kibibytes = int(status.read().partition("VmHWM:")[2].split()[0])
print(json.dumps([seconds, kibibytes * 1024 / 1e6]))
"""


@dataclass(frozen=True)
class Timing:
    """How long one call takes from frames to verdicts.

    Attributes:
        p50_ms: The median time of a call, in milliseconds.
        p95_ms: The 95th percentile of that time.
        p99_ms: The 99th percentile of that time.
        frames_per_second: The throughput over all the timed calls.
        calls: How many calls were timed.
        faces_found: How many faces the detector found in one frame.
        stages_ms: The mean time of each step of the pipeline. It comes from a separate run, which
            waits for the GPU after each step.
    """

    p50_ms: float
    p95_ms: float
    p99_ms: float
    frames_per_second: float
    calls: int
    faces_found: int
    stages_ms: dict[str, float]


def time_calls(
    call: Callable[[], object], seconds: float, at_least: int = 5, warm_ups: int = 3
) -> list[float]:
    """Call a function repeatedly, and time each call.

    Args:
        call: The function.
        seconds: How long to go on.
        at_least: The smallest number of timed calls, however long they take.
        warm_ups: How many untimed calls come first.

    Returns:
        The milliseconds of each timed call.
    """
    for _ in range(warm_ups):
        call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (started := time.perf_counter()) < end or len(times) < at_least:
        call()
        times.append(1000 * (time.perf_counter() - started))
    return times


def placed(frame: NDArray[np.uint8], memory: str) -> object:
    """Return a copy of a frame in one kind of memory.

    Args:
        frame: The pixels to copy.
        memory: "host", "pinned" or "device".

    Raises:
        BackendError: Pinned or device memory was asked for, and no GPU can be used.
    """
    if memory == "device":
        return DeviceView.from_host(frame)
    copy = pinned_empty(frame.shape) if memory == "pinned" else np.empty_like(frame)
    copy[...] = frame
    return copy


def _stage_times(detector: Detector, call: Callable[[], object], calls: int) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    last = time.perf_counter()

    def lap(stage: str) -> None:
        nonlocal last
        now = time.perf_counter()
        totals[stage] += 1000 * (now - last) / calls
        last = now

    detector.runner.on_lap = lap
    try:
        for _ in range(calls):
            call()
            lap("policy")
    finally:
        detector.runner.on_lap = None
    return dict(totals)


def time_detector(detector: Detector, frames: Sequence[object], seconds: float) -> Timing:
    """Time `predict` on one frame, or `predict_batch` on several.

    Args:
        detector: The detector to time.
        frames: The frames of one call, which all have the same size.
        seconds: How long to repeat the call.
    """
    detector.runner.prepare(*as_frame(frames[0]).size)

    def call() -> object:
        return detector.predict(frames[0]) if len(frames) == 1 else detector.predict_batch(frames)

    times = time_calls(call, seconds)
    p50, p95, p99 = np.percentile(times, [50, 95, 99]).tolist()
    return Timing(
        p50,
        p95,
        p99,
        1000 * len(frames) * len(times) / sum(times),
        len(times),
        len(detector.predict(frames[0])),
        _stage_times(detector, call, len(times) // 4 + 1),
    )


def cold_start(settings: dict[str, Any], frame: NDArray[np.uint8]) -> tuple[float, float]:
    """Measure how a detector starts in a new process.

    Args:
        settings: The Detector's keyword arguments.
        frame: The first frame that it judges.

    Returns:
        The seconds from the import to the first verdict, and the peak resident memory in megabytes.

    Raises:
        Error: The new process failed.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "frame.npy")
        np.save(path, frame)
        command = [sys.executable, "-c", _COLD_START, json.dumps(settings, default=str), str(path)]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Error(f"A new process could not start the detector:\n{done.stderr}")
    seconds, megabytes = json.loads(done.stdout.splitlines()[-1])
    return seconds, megabytes
