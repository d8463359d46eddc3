"""Defines `edgefas bench`, which times the detector on this machine."""

import itertools
import logging
from dataclasses import asdict
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edgefas import Detector, InputError
from edgefas._helpers.files import check_suffix
from edgefas._helpers.progress import track
from edgefas.errors import needs_extra

from . import options
from .output import print_json, print_table

log = logging.getLogger(__name__)
_TITLES = ("Case", "Found", "p50 ms", "p95 ms", "p99 ms", "Frames/s", "Stages, ms")


class Memory(str, Enum):
    """The kinds of memory that a timed frame can lie in."""

    HOST = "host"
    PINNED = "pinned"
    DEVICE = "device"


def bench(
    model: options.Model = None,
    backend: Annotated[
        list[options.BackendName] | None, Option(help="Where the networks run. By default auto.")
    ] = None,
    precision: Annotated[
        list[str] | None, Option(help="int8, fp16 or fp32. By default the back end's own.")
    ] = None,
    size: Annotated[
        list[str] | None, Option(help="480p, 720p, 1080p or 4k. By default all.")
    ] = None,
    faces: Annotated[
        list[int] | None,
        Option(min=0, max=256, help="Faces in a frame. By default 0, 1, 8 and 32."),
    ] = None,
    batch: Annotated[
        list[int] | None, Option(min=1, max=256, help="Frames in one call. By default 1.")
    ] = None,
    memory: Annotated[
        list[Memory] | None, Option(help="Where the frames lie. By default host.")
    ] = None,
    strictness: options.Strictness = options.StrictnessName.BALANCED,
    image: Annotated[Path | None, Option(help="The portrait that frames are made from.")] = None,
    seconds: Annotated[float, Option(min=0, max=3600, help="How long each case is timed.")] = 1,
    plot: Annotated[Path | None, Option(help="Write a PNG plot here.")] = None,
    json: options.Json = False,
) -> None:
    """Measure the time from frame to verdict. Repeat an option to compare its values.

    Example: edgefas bench --size 1080p --faces 1 --batch 1 --batch 16
    """
    with needs_extra("bench"):
        import psutil

        from edgefas.diagnostics import timing
        from edgefas.diagnostics.plot import save_plot
        from edgefas.diagnostics.scenes import SIZES, Scenes

    check_suffix(plot, ".png")
    sizes = [name.lower() for name in size or SIZES]
    for unknown in set(sizes) - set(SIZES):
        raise InputError(f"--size is one of {', '.join(SIZES)}, not {unknown!r}.")
    scenes, timed, hardware = Scenes(image), [], set()
    cases = list(
        itertools.product(sizes, faces or (0, 1, 8, 32), batch or (1,), memory or [Memory.HOST])
    )
    for name, wanted in itertools.product(backend or [options.BackendName.AUTO], precision or [""]):
        settings: dict[str, Any] = {
            "model": model,
            "backend": name.value,
            "precision": wanted or None,
            "strictness": strictness.value,
        }
        detector = Detector(**settings)
        ran = {
            "backend": detector.backend,
            "precision": detector.precision,
            "hardware": detector.runner.device,
        }
        hardware.add(detector.runner.device)
        start, resident = timing.cold_start(settings, scenes.frame("1080p", 1))
        log.info(
            "%s in %s on %s: cold start %.2f s, %.0f MB at its peak.",
            *ran.values(),
            start,
            resident,
        )
        for frame_size, count, frames, place in cases if json else track(cases, "Timing"):
            frame = scenes.frame(frame_size, count)
            result = timing.time_detector(
                detector, [timing.placed(frame, place) for _ in range(frames)], seconds
            )
            label = f"{detector.backend} {detector.precision}, {frame_size}, faces {count}"
            label += f", batch {frames}, {place.value}"
            timed.append((label, result))
            if json:
                case = {"size": frame_size, "faces": count, "batch": frames, "memory": place.value}
                cold = {"cold_start_s": start, "cold_resident_mb": resident}
                print_json(
                    ran
                    | case
                    | asdict(result)
                    | cold
                    | {"resident_mb": psutil.Process().memory_info().rss / 1e6}
                )
    if not json:
        rows = (
            (
                label,
                str(t.faces_found),
                *(f"{ms:.2f}" for ms in (t.p50_ms, t.p95_ms, t.p99_ms)),
                f"{t.frames_per_second:,.0f}",
                ", ".join(f"{stage} {ms:.2f}" for stage, ms in t.stages_ms.items()),
            )
            for label, t in timed
        )
        print_table(_TITLES, rows)
    if plot:
        save_plot(plot, "; ".join(sorted(hardware)), timed)
