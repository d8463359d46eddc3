"""Measures the server: its rate beside predict_batch, latency, overload, recordings and memory."""

import asyncio
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Annotated

import cv2
import psutil
import typer

import edgefas
from benchmarks.media import enlarged_jpeg, repeated_clip
from benchmarks.race import Mean, describe
from edgefas._helpers.processor import worker_count
from edgefas.bundle import STARTER
from edgefas.diagnostics.scenes import Scenes
from edgefas.diagnostics.timing import time_calls
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.images import reuse_decoding_memory
from edgefas.server.uploads import MAX_REQUESTS
from edgefas.server.verifier import MAX_SECONDS

_RECORDINGS = 4
app = typer.Typer(add_completion=False)


async def _load(port: int, jpeg: bytes, clients: int, seconds: float) -> Counter[int]:
    """Count the answers to many clients. Bare sockets leave the most CPU time to the server."""
    head = f"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(jpeg)}\r\n\r\n"
    request, end = head.encode() + jpeg, time.monotonic() + seconds
    answers: Counter[int] = Counter()

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.monotonic() < end:
            writer.write(request)
            header = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(header.split(b"content-length: ")[1].split()[0]))
            answers[status := int(header.split()[1])] += 1
            if status != 200:
                await asyncio.sleep(1)  # The answer's Retry-After asks for this wait.
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return answers


def _over_http(port: int, jpeg: bytes, clients: int, seconds: float) -> tuple[float, Counter[int]]:
    started = time.monotonic()
    answers = asyncio.run(_load(port, jpeg, clients, seconds))
    return answers[200] / (time.monotonic() - started), answers


def _in_process(detector: edgefas.Detector, jpeg: bytes, count: int) -> float:
    """Return the pictures a second that predict_batch reaches on every core."""
    started = time.monotonic()
    with ThreadPoolExecutor(worker_count()) as pool:
        list(pool.map(detector.predict_batch, [[jpeg] * 8] * (count // 8)))
    return count // 8 * 8 / (time.monotonic() - started)


@contextmanager
def _serving(*arguments: object) -> Iterator[tuple[psutil.Process, int]]:
    """Run a server on loopback, and yield its process and its port."""
    command = [sys.executable, "-m", "edgefas", "serve", "--port=0", "--json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            url = json.loads(server.stdout.readline())["url"]
            yield psutil.Process(server.pid), int(url.rpartition(":")[2])
        finally:
            server.terminate()


def _seconds_for(port: int, path: str, body: bytes | None = None) -> float:
    started = time.monotonic()
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST" if body else "GET", path, body)
        answer = connection.getresponse()
        assert answer.status == 200, answer.read()
    return time.monotonic() - started


@app.command()
def routes(photo: Path, video: Path, seconds: float = 3) -> None:
    """Time /v1/predict and /v1/verify on an upload of usual size, and on ten times as much."""
    picture = as_frame(photo).to_bgr()
    uploads = [("predict", f"{n} megapixels", enlarged_jpeg(picture, n)) for n in (1.2, 12)]
    with tempfile.TemporaryDirectory() as folder:
        for frames in (3 * MAX_SECONDS, 30 * MAX_SECONDS):
            clip = repeated_clip(video, Path(folder, f"{frames}.mp4"), frames)
            uploads.append(("verify", f"{frames} frames", clip.read_bytes()))
    with _serving() as (_, port):
        for route, size, body in uploads:
            call = partial(_seconds_for, port, f"/v1/{route}", body)
            mean = Mean(time_calls(call, seconds, at_least=3, warm_ups=1))
            case = f"{route}, {size}, {len(body) / 1e6:.1f} MB"
            print(f"{case}: {describe(mean)} over {len(mean.times)} requests", flush=True)


@app.command()
def verify(video: Path) -> None:
    """Time /v1/verify on a video, and /v1/predict alone and while recordings wait in line."""
    recording = video.read_bytes()
    jpeg = cv2.imencode(".jpg", Scenes().frame("480p", 1))[1].tobytes()
    with _serving() as (server, port), ThreadPoolExecutor(_RECORDINGS) as clients:
        _seconds_for(port, "/v1/verify", recording)  # The first one warms the server up.
        used = sum(server.cpu_times()[:2])
        alone = Mean([1000 * _seconds_for(port, "/v1/verify", recording) for _ in range(5)])
        used = (sum(server.cpu_times()[:2]) - used) / 5
        print(f"verify: {describe(alone)}, and {1000 * used:.0f} ms of CPU time")
        idle = Mean([1000 * _seconds_for(port, "/v1/predict", jpeg) for _ in range(50)])
        line = [
            clients.submit(_seconds_for, port, "/v1/verify", recording) for _ in range(_RECORDINGS)
        ]
        busy = []
        while not all(request.done() for request in line):
            busy.append(1000 * _seconds_for(port, "/v1/predict", jpeg))
        print(
            f"predict: {describe(idle)} alone, and {describe(Mean(busy))} "
            f"during {len(line)} recordings, which took {max(r.result() for r in line):.1f} s"
        )


@app.command()
def cameras(video: Path, model: Path = STARTER) -> None:
    """Measure the memory of a server whose cameras have bundles with the same networks."""
    with tempfile.TemporaryDirectory() as folder:
        copies = [shutil.copy(model, Path(folder, f"{number}.edgefas")) for number in range(10)]
        for name, models in (
            ("one camera", copies[:1]),
            ("ten, one bundle", copies[:1] * 10),
            ("ten, each with its own bundle", copies),
        ):
            own = {str(n): {"address": str(video), "model": str(m)} for n, m in enumerate(models)}
            (config := Path(folder, "site.yaml")).write_text(json.dumps({"cameras": own}))
            with _serving("--config", config, "--model", copies[0]) as (server, port):
                _seconds_for(port, "/ready")
                time.sleep(2)
                print(f"{name}: {server.memory_info().rss / 1e6:.0f} MB")
        sizes, detectors = [], []
        for copy in copies[:4]:
            detectors.append(edgefas.Detector(copy, threads=1))
            detectors[-1].check()
            sizes.append(psutil.Process().memory_info().rss / 1e6)
        print(f"a Detector that shares nothing: {(sizes[-1] - sizes[0]) / 3:.0f} MB more for each")


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    image: Annotated[Path | None, typer.Option(help="The portrait to make frames from.")] = None,
    seconds: Annotated[float, typer.Option(help="How long each round lasts.")] = 2,
) -> None:
    """Start a server on loopback, and measure its rate, its latency and its memory."""
    if context.invoked_subcommand:
        return
    reuse_decoding_memory(worker_count())  # The server does the same.
    detector, scenes = edgefas.Detector(threads=1), Scenes(image)
    with _serving() as (server, port):
        for size in ("480p", "4k", "1080p"):
            jpeg = cv2.imencode(".jpg", scenes.frame(size, 1))[1].tobytes()
            alone, _ = _over_http(port, jpeg, 1, seconds / 2)
            rounds, failed = [], 0
            for _ in range(3):
                rate, answers = _over_http(port, jpeg, MAX_REQUESTS, seconds)
                rounds.append((rate, _in_process(detector, jpeg, answers[200])))
                failed += answers.total() - answers[200]
            http, local = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{size}: HTTP {http:.0f}/s, in process {local:.0f}/s ({http / local:.0%}); "
                f"{failed} failed; alone {1000 / alone:.1f} ms"
            )
        for _ in range(3):
            rate, answers = _over_http(port, jpeg, 10 * MAX_REQUESTS, 3 * seconds)
            megabytes = server.memory_info().rss / 1e6
            print(f"Ten times the limit: {rate:.0f}/s, {dict(answers)}, {megabytes:.0f} MB")


if __name__ == "__main__":
    app()
