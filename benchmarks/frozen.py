"""Both errors of the frozen-feed check, over bit rates, codecs and frame rates.

Each live clip is encoded as a camera would send it, and so is one picture of it, repeated. Only
the check itself is measured, so the figures do not depend on the anti-spoofing model.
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
        """Which of its frames a camera with this frame rate shows."""
        if is_still:
            with_face = [index for index, box in enumerate(self.boxes) if box]
            return [with_face[len(with_face) // 2]] * int(STILL_SECONDS * rate)
        return [int(n * self.rate / rate) for n in range(int(len(self.frames) / self.rate * rate))]

    def encode(self, path: Path, indices: list[int], encoding: Encoding) -> None:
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
    """For each frame with a face, whether the check would let it be live."""
    stillness = Stillness()
    with av.open(str(path)) as container:
        pictures = (picture for packet in container.demux() for picture in decode_on_cpu(packet))
        for index, (picture, box) in enumerate(zip(pictures, boxes, strict=True)):
            if box:
                stillness.update(picture.frame(), box, index / rate)
                yield stillness.is_moving(index / rate)


class JudgedSample(NamedTuple):
    encoding: Encoding
    first_movement: float
    """Seconds until the living face counted as moving."""
    frozen_share: float
    """Of the living face's frames, after the first second."""
    still_moved: bool


def _judged(clip: Clip, encoding: Encoding, cache: Path) -> JudgedSample:
    moving = []
    for is_still in (False, True):
        indices = clip.indices(encoding.rate, is_still)
        path = cache / ("-".join(map(str, (clip.name, *encoding, is_still))) + ".mp4")
        if not path.exists():
            clip.encode(path, indices, encoding)
        moving.append(list(_moving(path, [clip.boxes[i] for i in indices], encoding.rate)))
    live, still = moving
    first = live.index(True) / encoding.rate if any(live) else np.inf
    return JudgedSample(
        encoding, first, 1 - float(np.mean(live[encoding.rate :] or live)), any(still)
    )


def _report(title: str, judged_samples: list[JudgedSample]) -> None:
    _, first, frozen, stills = zip(*judged_samples, strict=True)
    print(
        f"{title:16} {len(judged_samples):4} trials. Living: never moved {np.isinf(first).sum()}, "
        f"moved within 0.5 s {np.mean(np.less_equal(first, 0.5)):.1%}, "
        f"frozen {np.mean(frozen):.1%} of the time. Stills that moved: {sum(stills)}"
    )


def main(
    manifest: Annotated[Path, typer.Argument(help="A CSV file with path, label and split.")],
    split: str = "test",
    every: Annotated[int, typer.Option(help="Give a clip every n-th encoding, in turn.")] = 1,
    cache: Annotated[Path | None, typer.Option(help="Keep the encoded videos here.")] = None,
) -> None:
    detector = edgefas.Detector(backend="cpu", threads=1)
    with manifest.open() as file:
        rows = [r for r in csv.DictReader(file) if (r["label"], r["split"]) == ("live", split)]
    grid = list(itertools.starmap(Encoding, itertools.product(CODECS, KILOBITS, RATES)))
    judged_samples = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, row in enumerate(rows):
            clip = Clip(manifest.parent / row["path"], detector)
            for encoding in grid[number % every :: every] if any(clip.boxes) else ():
                judged_samples.append(_judged(clip, encoding, cache or Path(scratch)))
    for field, values in zip(Encoding._fields, (CODECS, KILOBITS, RATES), strict=True):
        for value in values:
            _report(
                f"{field} {value}",
                [t for t in judged_samples if getattr(t.encoding, field) == value],
            )
    _report("all", judged_samples)


if __name__ == "__main__":
    typer.run(main)
