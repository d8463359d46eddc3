"""Times each command from start to exit, on an input of usual size and on ten times as much."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.media import enlarged_jpeg, repeated_clip
from edgefas.pipeline.frames import as_frame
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


def _folder_of(files: list[Path], count: int, folder: Path) -> Path:
    folder.mkdir()
    for number, file in enumerate(itertools.islice(itertools.cycle(files), count)):
        (folder / f"{number}{file.suffix}").symlink_to(file)
    return folder


def main(
    photos: Annotated[Path, typer.Argument(help="A folder of photographs.")],
    video: Annotated[Path, typer.Argument(help="A clip with people in it.")],
    usual: Annotated[int, typer.Option(help="The usual number of photographs or frames.")] = 100,
) -> None:
    """Print each command's time and peak memory."""
    files = list_files([photos.absolute()])
    _run("--help", "--help")
    _run("doctor", "doctor")
    _run("predict, 1 photograph", "predict", files[0])
    with tempfile.TemporaryDirectory() as scratch:
        for count in (usual, 10 * usual):
            folder = _folder_of(files, count, Path(scratch, str(count)))
            clip = repeated_clip(video, folder.with_suffix(".mp4"), count)
            _run(f"predict, {count} photographs", "predict", folder)
            _run(f"scan, {count} photographs", "scan", folder, "-o", f"{folder}.parquet")
            _run(f"stream, {count} frames", "stream", clip)
            _run(f"scan, {count} frames", "scan", clip, "-o", f"{clip}.parquet")
        for megapixels in (1.2, 12):
            copies = [Path(scratch, f"{megapixels}-{n}.jpg") for n in range(min(len(files), 10))]
            for copy, file in zip(copies, files, strict=False):
                copy.write_bytes(enlarged_jpeg(as_frame(file).to_bgr(), megapixels))
            folder = _folder_of(copies, usual, Path(scratch, f"{megapixels}-megapixels"))
            title = f"scan, {usual} photographs of {megapixels} megapixels"
            _run(title, "scan", folder, "-o", f"{folder}.parquet")


if __name__ == "__main__":
    typer.run(main)
