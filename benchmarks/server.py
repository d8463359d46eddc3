"""Compares the HTTP API's rate with predict_batch in one process, and overloads the server."""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import cv2
import psutil
import typer

import edgefas
from edgefas._helpers.processor import worker_count
from edgefas.diagnostics.scenes import Scenes
from edgefas.pipeline.images import reuse_decoding_memory
from edgefas.server.uploads import MAX_REQUESTS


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


def main(
    image: Annotated[Path | None, typer.Option(help="The portrait to make frames from.")] = None,
    seconds: Annotated[float, typer.Option(help="How long each round lasts.")] = 2,
) -> None:
    """Start a server on loopback, and measure its rate, its latency and its memory."""
    reuse_decoding_memory(worker_count())  # The server does the same.
    detector, scenes = edgefas.Detector(threads=1), Scenes(image)
    command = [sys.executable, "-m", "edgefas", "serve", "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            port = int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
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
                megabytes = psutil.Process(server.pid).memory_info().rss / 1e6
                print(f"Ten times the limit: {rate:.0f}/s, {dict(answers)}, {megabytes:.0f} MB")
        finally:
            server.terminate()


if __name__ == "__main__":
    typer.run(main)
