"""Compares a Stream's speed with an OpenCV loop, and its tracks' errors with single frames'."""

import itertools
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import av
import cv2
import numpy as np
import typer

import edgefas
from benchmarks.cpu_peer import CpuPeer, fastest_peer
from benchmarks.race import Rivals, race, report
from edgefas.data.samples import LIVE
from edgefas.data.sources import load_samples
from edgefas.diagnostics.scenes import Scenes
from edgefas.pipeline.frames import as_frame
from edgefas.results import Verdict
from edgefas.video.tracking.tracker import CameraTracker

_FRAMES = 150


def write_clip(path: Path, faces: int, frames: int) -> Path:
    """Write a swaying scene as a camera sends it: 1080p H.264 at 30 fps and 4 Mbit/s."""
    scene = Scenes().frame("1080p", faces)
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": "30", "b": "4M"}
        stream = container.add_stream("libx264", 30, options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        for turn in np.arange(frames) * np.pi / 30:
            move = np.array([[1, 0, 25 * np.sin(turn)], [0, 1, 8 * np.cos(turn)]])
            image = cv2.warpAffine(scene, move, (1920, 1080), borderMode=cv2.BORDER_REPLICATE)
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.asarray(image, np.uint8), "bgr24"))
            )
        container.mux(stream.encode())
    return path


def _capture_loop(peer: CpuPeer, clip: Path) -> None:
    capture = cv2.VideoCapture(str(clip))
    while (frame := capture.read()[1]) is not None:
        peer(np.asarray(frame, np.uint8))


def speed(models: Path, detector: edgefas.Detector) -> None:
    """Print the time for a frame of one video, in a Stream and in the fastest peer's loop."""
    with tempfile.TemporaryDirectory() as folder:
        clip = write_clip(Path(folder, "clip.mp4"), 1, _FRAMES)
        peer = fastest_peer(models, Scenes().frame("1080p", 1))
        rivals: Rivals = {
            "edgefas": lambda: list(edgefas.Stream(clip, detector)),
            "peer": partial(_capture_loop, peer, clip),
        }
        times = race(rivals, 0, at_least=1, warm_ups=0)
    report("1080p H.264, a frame", {name: ms / _FRAMES for name, ms in times.items()})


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
    speed(models, detector)
    for rate in (10, 30) if manifest else ():
        errors(str(manifest), detector, rate)


if __name__ == "__main__":
    typer.run(main)
