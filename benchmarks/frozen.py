"""Measures both errors of the frozen-feed check, over bit rates, codecs and frame rates.

Each live clip is encoded as a camera would send it, and so is one picture of it, repeated. Only the
check itself is measured, so the figures do not depend on the anti-spoofing model.
"""

import csv
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import av
import numpy as np
import typer

import edgefas
from edgefas.video.sources.decoding import decode_on_cpu
from edgefas.video.tracking.stillness import Box, Stillness

CODECS = {
    "libx264": {"preset": "veryfast"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
}
KILOBITS, RATES = (256, 512, 1000, 4000), (5, 15, 30)
KEY_FRAME_SECONDS, STILL_SECONDS, MAX_SECONDS = 1, 2.2, 3


class Encoding(NamedTuple):
    """A camera's codec, its kilobits a second and its frames a second."""

    codec: str
    kilobits: int
    rate: int


class Clip:
    """A clip's first seconds, with the largest face's box in each frame."""

    def __init__(self, path: Path, detector: edgefas.Detector) -> None:
        self.name = path.stem
        with av.open(str(path)) as container:
            self.rate = float(container.streams.video[0].average_rate or 30)
            frames = itertools.islice(container.decode(video=0), int(MAX_SECONDS * self.rate))
            self.frames = list(frames)
        found = (detector.predict(frame.to_ndarray(format="bgr24")) for frame in self.frames)
        self.boxes = [faces[0].box if len(faces) else None for faces in found]

    def indices(self, rate: int, is_still: bool) -> list[int]:
        """Return which of its frames a camera at this frame rate shows, or one frame repeated."""
        if is_still:
            with_face = [index for index, box in enumerate(self.boxes) if box]
            return [with_face[len(with_face) // 2]] * int(STILL_SECONDS * rate)
        return [int(n * self.rate / rate) for n in range(int(len(self.frames) / self.rate * rate))]

    def encode(self, path: Path, indices: list[int], encoding: Encoding) -> None:
        """Write the frames with these indices as a video, as a camera would encode them."""
        options = {
            "b": f"{encoding.kilobits}k",
            "g": str(KEY_FRAME_SECONDS * encoding.rate),
            "tune": "zerolatency",
            "threads": "1",
        }
        with av.open(str(path), "w") as container:
            stream = container.add_stream(
                encoding.codec, encoding.rate, options | CODECS[encoding.codec]
            )
            assert isinstance(stream, av.VideoStream)
            stream.codec_context.width, stream.codec_context.height = (
                self.frames[0].width,
                self.frames[0].height,
            )
            for index in indices:
                planes = self.frames[index].to_ndarray(format="yuv420p")
                container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
            container.mux(stream.encode())


def _moving(path: Path, boxes: list[Box | None], rate: int) -> Iterator[bool]:
    """Yield, for each frame with a face, whether the check would let it be live."""
    stillness = Stillness()
    with av.open(str(path)) as container:
        frames = (decoded for packet in container.demux() for decoded in decode_on_cpu(packet))
        for index, (decoded, box) in enumerate(zip(frames, boxes, strict=True)):
            if box:
                stillness.update(decoded.frame(), box, index / rate)
                yield stillness.is_moving(index / rate)


class ClipResult(NamedTuple):
    """How the check did on one clip in one encoding."""

    encoding: Encoding
    first_movement: float
    """Seconds until the living face counted as moving."""
    frozen_share: float
    """The share of the living face's frames that counted as frozen, after the first second."""
    still_moved: bool
    """Whether the repeated picture ever counted as moving."""


def _check_clip(clip: Clip, encoding: Encoding, cache: Path) -> ClipResult:
    moving = []
    for is_still in (False, True):
        indices = clip.indices(encoding.rate, is_still)
        path = cache / ("-".join(map(str, (clip.name, *encoding, is_still))) + ".mp4")
        if not path.exists():
            clip.encode(path, indices, encoding)
        moving.append(list(_moving(path, [clip.boxes[i] for i in indices], encoding.rate)))
    live, still = moving
    first = live.index(True) / encoding.rate if any(live) else np.inf
    return ClipResult(
        encoding, first, 1 - float(np.mean(live[encoding.rate :] or live)), any(still)
    )


def _report(title: str, results: list[ClipResult]) -> None:
    _, first, frozen, stills = zip(*results, strict=True)
    print(
        f"{title:16} {len(results):4} videos. Living: never moved {np.isinf(first).sum()}, "
        f"moved within 0.5 s {np.mean(np.less_equal(first, 0.5)):.1%}, "
        f"frozen {np.mean(frozen):.1%} of the time. Stills that moved: {sum(stills)}"
    )


def main(
    manifest: Annotated[Path, typer.Argument(help="A CSV file with path, label and split.")],
    split: Annotated[str, typer.Option(help="Use the live clips of this split.")] = "test",
    every: Annotated[int, typer.Option(help="Give a clip every n-th encoding, in turn.")] = 1,
    cache: Annotated[Path | None, typer.Option(help="Keep the encoded videos here.")] = None,
) -> None:
    """Measure how often living faces count as frozen, and still pictures as moving."""
    detector = edgefas.Detector(backend="cpu", threads=1)
    with manifest.open() as file:
        rows = [r for r in csv.DictReader(file) if (r["label"], r["split"]) == ("live", split)]
    grid = list(itertools.starmap(Encoding, itertools.product(CODECS, KILOBITS, RATES)))
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, row in enumerate(rows):
            clip = Clip(manifest.parent / row["path"], detector)
            for encoding in grid[number % every :: every] if any(clip.boxes) else ():
                results.append(_check_clip(clip, encoding, cache or Path(scratch)))
    for field, values in zip(Encoding._fields, (CODECS, KILOBITS, RATES), strict=True):
        for value in values:
            _report(
                f"{field} {value}",
                [r for r in results if getattr(r.encoding, field) == value],
            )
    _report("all", results)


if __name__ == "__main__":
    typer.run(main)
