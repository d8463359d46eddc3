"""Compares a Stream's speed with an OpenCV loop, and its tracks' errors with single frames'."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import av
import cv2
import numpy as np
import typer

import edgefas
from benchmarks.cpu_peer import CpuPeer, fastest_peer
from benchmarks.race import Mean, describe, report
from edgefas.data.samples import LIVE
from edgefas.data.sources import load_samples
from edgefas.diagnostics.scenes import Scenes
from edgefas.pipeline.frames import as_frame
from edgefas.results import Verdict
from edgefas.video.stream import Snapshot
from edgefas.video.tracking.tracker import CameraTracker

_FRAMES, _ROUNDS = 150, 3
_NOISE = 4
"""The standard deviation of an empty scene's sensor noise, in levels."""
_Run = Callable[[Callable[[object], None]], object]
"""Plays a clip, and calls its argument after each frame."""


def _encode(path: Path, images: Iterable[Any]) -> Path:
    """Write frames as a camera sends them: 1080p H.264 at 30 fps and 4 Mbit/s."""
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": "30", "b": "4M"}
        stream = container.add_stream("libx264", 30, options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


def write_clip(path: Path, faces: int, frames: int) -> Path:
    """Write a swaying scene with some faces."""
    scene, turns = Scenes().frame("1080p", faces), np.arange(frames) * np.pi / 30
    moves = (np.array([[1, 0, 25 * np.sin(turn)], [0, 1, 8 * np.cos(turn)]]) for turn in turns)
    return _encode(
        path,
        (cv2.warpAffine(scene, m, (1920, 1080), borderMode=cv2.BORDER_REPLICATE) for m in moves),
    )


def write_empty_clip(path: Path, frames: int) -> Path:
    """Write a still scene with no face, and with sensor noise that differs in each frame."""
    rng = np.random.default_rng(0)
    scene = cv2.resize(rng.integers(40, 215, (18, 32, 3), np.uint8), (1920, 1080))
    noise = rng.normal(0, _NOISE, (1080 + frames, 1920, 1)).round().astype(np.int16)
    return _encode(
        path,
        ((scene + noise[top : top + 1080]).astype(np.uint8) for top in rng.permutation(frames)),
    )


def _stream(clip: Path, detector: edgefas.Detector, tick: Callable[[object], None]) -> None:
    list(edgefas.Stream(clip, detector, tick))


def _capture_loop(clip: Path, peer: CpuPeer, tick: Callable[[object], None]) -> None:
    capture = cv2.VideoCapture(str(clip))
    while (frame := capture.read()[1]) is not None:
        tick(peer(np.asarray(frame, np.uint8)))


def _decode(clip: Path, tick: Callable[[object], None]) -> None:
    """Only decode, with the threads that a Stream gives a file, and convert no colours."""
    with av.open(str(clip)) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        for frame in container.decode(video=0):
            tick(frame)


def _frame_times(runs: Mapping[str, _Run], clock: Callable[[], float]) -> dict[str, Mean]:
    """Play the clip with each rival in turn. The first frame's time includes opening it."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    ticks: list[float] = []
    for _, (name, run) in itertools.product(range(_ROUNDS), runs.items()):
        time.sleep(0.15)  # The previous rival's idle threads are still spinning.
        ticks[:] = [clock()]
        run(lambda _: ticks.append(clock()))
        ticks[-1] = clock()
        times[name] += (1000 * np.diff(ticks)).tolist()
    return {name: Mean(values) for name, values in times.items()}


def one_face(folder: Path, models: Path, detector: edgefas.Detector) -> None:
    """Print the time for a frame of one video, in a Stream and in the fastest peer's loop."""
    clip = write_clip(folder / "face.mp4", 1, _FRAMES)
    peer = fastest_peer(models, Scenes().frame("1080p", 1))
    runs = {"edgefas": partial(_stream, clip, detector), "peer": partial(_capture_loop, clip, peer)}
    report("1080p H.264 with one face, a frame", _frame_times(runs, time.perf_counter))
    judged: set[tuple[float, bool]] = set()

    def note(snapshot: Snapshot) -> None:
        judged.update((s.scores.logit, s.scores.second is not None) for s in snapshot.sightings)

    list(edgefas.Stream(clip, detector, note))
    second = sum(is_second for _, is_second in judged)
    print(f"Of {_FRAMES} frames, the first stage judged {len(judged)} and the second {second}.")


def empty_scene(folder: Path, detector: edgefas.Detector) -> None:
    """Print the CPU time for a frame of an empty scene, in a Stream and in the decoder alone."""
    clip = write_empty_clip(folder / "empty.mp4", _FRAMES)
    runs = {"edgefas": partial(_stream, clip, detector), "decoding": partial(_decode, clip)}
    ours, decoding = _frame_times(runs, time.process_time).values()
    print(
        f"An empty 1080p scene with noise, CPU time a frame: edgefas {describe(ours)}, "
        f"which is {ours / decoding:.2f} times decoding's {describe(decoding)}"
    )


def errors(manifest: str, detector: edgefas.Detector, rate: float) -> None:
    """Print how often single frames and tracks are wrong, on the test split.

    Each camera's frames of one label are played as a stream. The first second is left out for both,
    since a new track cannot be live yet.
    """
    samples = [s for s in load_samples([manifest]) if s.split == "test" and not s.is_crop]
    wrong: dict[bool, list[tuple[bool, bool]]] = {True: [], False: []}
    for (_, label), frames in itertools.groupby(samples, lambda s: (s.source, s.label)):
        tracker = CameraTracker("", detector)
        for index, sample in enumerate(frames):
            now = index / rate
            frame = as_frame(sample.path)
            found = detector.scores(frame)[:1]
            tracker.update(frame, now, found)
            list(tracker.changes(now, now))
            calls = (
                any(detector.policy.judge(item).is_live for item in found),
                any(t.verdict is Verdict.LIVE for t in tracker.current(now, now)),
            )
            if now >= 1:
                wrong[label == LIVE].append(
                    (calls[0] != (label == LIVE), calls[1] != (label == LIVE))
                )
    for live, title in ((True, "Live not called live"), (False, "Attacks called live")):
        by_frame, by_track = np.mean(wrong[live], 0)
        print(f"{title} at {rate:g} fps: frames {by_frame:.1%}, tracks {by_track:.1%}")


def main(
    models: Annotated[Path, typer.Argument(help="The folder with YuNet and both MiniFASNets.")],
    manifest: Annotated[str | None, typer.Option(help="Also play its test frames.")] = None,
    model: Annotated[Path | None, typer.Option(help="By default, the starter.")] = None,
) -> None:
    """Measure a Stream's speed and, with a manifest, its errors."""
    detector = edgefas.Detector(model, "cpu")
    with tempfile.TemporaryDirectory() as folder:
        one_face(Path(folder), models, detector)
        empty_scene(Path(folder), detector)
    for rate in (10, 30) if manifest else ():
        errors(str(manifest), detector, rate)


if __name__ == "__main__":
    typer.run(main)
