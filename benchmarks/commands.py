"""Times each command from start to exit, on an input of usual size and on ten times as much."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import av
import typer

from edgefas.pipeline.images import list_files


def _run(title: str, *arguments: object) -> None:
    started = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "edgefas", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    outcome = f"{time.monotonic() - started:.2f} s, {usage.ru_maxrss / 1000:.0f} MB"
    print(f"{title}: {outcome}{f', status {process.returncode}' * bool(status)}", flush=True)


def _repeated(video: Path, target: Path, frames: int) -> Path:
    with av.open(str(video)) as source, av.open(str(target), "w") as output:
        stream = output.add_stream("libx264", 30, {"preset": "veryfast", "tune": "zerolatency"})
        assert isinstance(stream, av.VideoStream)
        pictures = list(itertools.islice(source.decode(video=0), 100))
        stream.codec_context.width, stream.codec_context.height = (
            pictures[0].width,
            pictures[0].height,
        )
        for picture in itertools.islice(itertools.cycle(pictures + pictures[::-1]), frames):
            pixels = picture.to_ndarray(format="yuv420p")
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "yuv420p")))  # type: ignore[arg-type]
        output.mux(stream.encode())
    return target


def main(
    photos: Annotated[Path, typer.Argument(help="A folder of photographs.")],
    video: Annotated[Path, typer.Argument(help="A clip with people in it.")],
) -> None:
    """Print each command's time and peak memory."""
    files = list_files([photos.absolute()])
    _run("--help", "--help")
    _run("doctor", "doctor")
    _run("predict, 1 photograph", "predict", files[0])
    with tempfile.TemporaryDirectory() as scratch:
        for count in (300, 3000):
            folder = Path(scratch, str(count))
            folder.mkdir()
            for number, file in enumerate(itertools.islice(itertools.cycle(files), count)):
                (folder / f"{number}{file.suffix}").symlink_to(file)
            clip = _repeated(video, folder.with_suffix(".mp4"), count)
            _run(f"predict, {count} photographs", "predict", folder)
            _run(f"scan, {count} photographs", "scan", folder, "-o", f"{folder}.parquet")
            _run(f"stream, {count} frames", "stream", clip)
            _run(f"scan, {count} frames", "scan", clip, "-o", f"{clip}.parquet")


if __name__ == "__main__":
    typer.run(main)
