"""Takes the manual's screenshot of the camera page, from a real server in headless Chromium.

    python docs/pictures/console.py entrance.mp4 lobby.mp4 corridor.mp4

Each video is a camera. One more camera refuses connections, so that the page shows an outage.
Use only videos whose licence allows it, and credit them in docs/console.md.
"""

import argparse
import io
import json
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from PIL import Image
from playwright.sync_api import sync_playwright

NAMES = ("entrance", "lobby", "corridor")
RATE, SECONDS = 15, 120
IS_READY = """(count) => {
    const ready = ".camera:has(.scene:not(.old, [hidden]) .box)";
    return document.querySelectorAll(ready).length === count
        && !!document.querySelector(".box.live") && !!document.querySelector("#incidents li")
        && ![...document.querySelectorAll(".rate")].some((rate) => rate.textContent === "–");
}"""  # noqa: RUF001 (the page shows that dash)


def lengthen(video: Path, copy: Path) -> None:
    """Write a short video forwards and backwards in turn, since the server plays a file once."""
    with av.open(video) as source:
        step = max(round((source.streams.video[0].average_rate or RATE) / RATE), 1)
        frames = [frame.to_ndarray(format="bgr24") for frame in source.decode(video=0)][::step]
    with av.open(copy, "w") as target:
        stream = target.add_stream("mjpeg", RATE, {"qmax": "2"}, pix_fmt="yuvj420p")
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        pictures = (av.VideoFrame.from_ndarray(frame, "bgr24") for frame in frames)
        jpegs = [bytes(packet) for picture in pictures for packet in stream.encode(picture)]
        loop = jpegs + jpegs[-2:0:-1]
        for index in range(RATE * SECONDS):
            packet = av.Packet(loop[index % len(loop)])
            packet.stream, packet.pts, packet.time_base = (
                stream,
                index,
                stream.codec_context.time_base,
            )
            target.mux(packet)


@contextmanager
def serving(videos: list[Path]) -> Iterator[str]:
    """Run `edgefas serve` on the videos, and yield its address."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as dead_camera:
        dead_camera.bind(("127.0.0.1", 0))  # It never listens.
        cameras = {name: f"{folder}/{name}.mov" for name in NAMES[: len(videos)]}
        for video, copy in zip(videos, cameras.values(), strict=True):
            lengthen(video, Path(copy))
        cameras["car park"] = f"rtsp://127.0.0.1:{dead_camera.getsockname()[1]}/live"
        (config := Path(folder, "site.yaml")).write_text(json.dumps({"cameras": cameras}))
        options = "--config", str(config), "--port=0", "--json", "--no-keep-incidents"
        command = [sys.executable, "-m", "edgefas", "serve", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                yield json.loads(server.stdout.readline())["url"]
            finally:
                server.terminate()


def main() -> None:
    """Take the screenshot, once every video shows a face."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("videos", nargs="+", type=Path, help="Up to three short videos.")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).with_suffix(".webp"))
    arguments = parser.parse_args()
    if len(arguments.videos) > len(NAMES):
        parser.error(f"give at most {len(NAMES)} videos")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            viewport={"width": 1360, "height": 1076}, color_scheme="dark", locale="en-GB"
        )
        with serving(arguments.videos) as url:
            page.goto(url)
            count, is_ready = len(arguments.videos), False
            while not is_ready:  # On a busy machine, a picture may grow old during the screenshot.
                page.wait_for_function(IS_READY, arg=count, polling=250, timeout=1000 * SECONDS)
                png, is_ready = page.screenshot(), page.evaluate(IS_READY, count)
    Image.open(io.BytesIO(png)).save(arguments.output, quality=88)


if __name__ == "__main__":
    main()
