"""A long run of `edgefas stream` with faults: python -m tests.video.soak [MINUTES]"""

import itertools
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import psutil

from edgefas.bench.scenes import demo_portrait
from tests.video import rig


def main(minutes, stack):
    def kept(thing):
        stack.callback(thing.stop)
        return thing

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    portrait = cv2.imread(str(demo_portrait()))
    clips = [
        rig.write_video(folder / f"{n}.mp4", rig.swaying(portrait, 30, (n, n)), 8)
        for n in (320, 400)
    ]
    server, broker = (kept(rig.Server(name, folder)) for name in ("mediamtx", "mosquitto"))
    cameras = [kept(rig.Camera(f"rtsp://127.0.0.1:{server.port}/{n}", clips[0])) for n in range(4)]
    _, stalling, dying, damaging = cameras
    command = [
        *(sys.executable, "-m", "edgefas", "stream", *(camera.url for camera in cameras), "--json"),
        *("--mqtt", f"mqtt://127.0.0.1:{broker.port}", "--metrics", str(rig.free_port())),
        *("--webhook", f"http://127.0.0.1:{rig.free_port()}/dead"),
    ]
    events = stack.enter_context((folder / "events").open("w+"))
    child = stack.enter_context(subprocess.Popen(command, stdout=events))
    stack.callback(child.terminate)
    process, started = psutil.Process(child.pid), time.monotonic()
    for turn in itertools.count():
        stalling.is_stalled = damaging.is_damaging = True
        dying.stop()
        broker.stop()
        time.sleep(8)
        stalling.is_stalled = damaging.is_damaging = False
        dying.path = clips[turn % 2]
        dying.start()
        broker.start()
        time.sleep(22)
        lines = (folder / "events").read_text().splitlines()[-60:]
        live = len({line.split('"')[7] for line in lines if '"verdict": "live"' in line})
        elapsed = (time.monotonic() - started) / 60
        memory = process.memory_info().rss / 1e6
        usage = f"{memory:.1f} MB, {process.num_threads()} threads, {process.num_fds()} files"
        print(f"{elapsed:4.1f} min: {usage}, {live} of 4 cameras live", flush=True)
        if elapsed >= minutes:
            return


if __name__ == "__main__":
    with ExitStack() as resources:
        main(float(sys.argv[1]) if sys.argv[1:] else 30, resources)
