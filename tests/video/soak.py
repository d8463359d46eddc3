"""A long run of `edgefas stream` with faults: python -m tests.video.soak [MINUTES]

Every half minute cameras stall, die, resize, lag, and send damage and wrong timestamps. The broker
restarts, the command's wall clock steps, and its disk fills and is freed. The clock and the disk
are the command's own: this machine's are not touched. The exit status is 1 if a check fails.
"""

import itertools
import json
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import psutil

from edgefas.diagnostics.scenes import demo_portrait
from tests.video import rig
from tests.video.web_camera import MotionJpeg

RATE, PRESENT, PERIOD = 5, 4, 7
"""Every camera shows a person for the first 4 seconds of every 7."""
CLOCK_STEPS = -3600, 0.7, 365 * 86_400, -0.7, -365 * 86_400, 3600
MAX_GROWTH_MB, MAX_NEW_THREADS = 20, 20
# Each line on its standard input steps the command's wall clock.
WITH_FAKE_CLOCK = """
import sys, threading, time
real, offset = time.time, [0.0]
time.time = lambda: real() + offset[0]
def step():
    for line in open(0, "rb", buffering=0):
        offset[0] += float(line)
threading.Thread(target=step, daemon=True).start()
from edgefas.tools.main import main
main()
"""


def faulty_stamp(seconds):
    """Each half minute: one stamp ahead, a step back, and ten seconds at half rate. All 2% slow."""
    turns, t = divmod(seconds, 30)
    lost = 5.5 * turns + 0.5 * (t >= 9) + np.clip(t - 15, 0, 10) / 2
    return 0.98 * (seconds - lost) + (3 <= t < 3.1)


def scene(size):
    portrait = cv2.imread(str(demo_portrait()))
    person = list(rig.swaying(portrait, 3 * PRESENT * RATE, (size, size)))[::3]
    wall = cv2.resize(portrait[-99:], (size, size))
    return person + [np.roll(wall, n, 1) for n in range((PERIOD - PRESENT) * RATE)]


class Judge:
    """Holds each `live` against what the camera really showed when it arrived."""

    def __init__(self, cameras):
        self.cameras, self.live, self.stale, self.latest = cameras, Counter(), [], 0

    def read(self, lines):
        for line in lines:
            now, event = time.monotonic(), json.loads(line)
            if event.get("verdict") == "live":
                gone_for = (now - self.cameras[event["camera"]].started) % PERIOD - PRESENT
                self.live[event["camera"]] += 1
                self.latest = max(self.latest, gone_for)
                if gone_for > 1 or not 0 < event["valid_until"] - event["time"] <= 1.000001:
                    self.stale.append(event)


def main(minutes, stack):
    def kept(thing):
        stack.callback(thing.stop)
        return thing

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    clips = [rig.write_video(folder / f"{n}.mp4", scene(n), RATE, g="5") for n in (320, 400)]
    jpegs = [cv2.imencode(".jpg", image)[1].tobytes() for image in scene(320)]
    server, broker = (kept(rig.Server(name, folder)) for name in ("mediamtx", "mosquitto"))
    cameras = {
        name: kept(rig.Camera(f"rtsp://127.0.0.1:{server.port}/{name}", clips[0]))
        for name in ("stalling", "dying", "damaging", "mistimed")
    }
    stalling, dying, damaging, mistimed = cameras.values()
    mistimed.stamp = faulty_stamp
    lagging = kept(MotionJpeg(lambda index: jpegs[index % len(jpegs)], RATE, RATE, float))
    cameras["lagging"] = lagging
    site = {
        "cameras": {name: camera.url for name, camera in cameras.items()},
        "mqtt": f"mqtt://127.0.0.1:{broker.port}",
        "webhook": f"http://127.0.0.1:{rig.free_port()}/dead",
        "metrics": rig.free_port(),
        "record": str(folder / "record"),
    }
    (folder / "site.yaml").write_text(json.dumps(site))
    command = [sys.executable, "-c", WITH_FAKE_CLOCK, "stream", "--json", "--config", "site.yaml"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    child = stack.enter_context(subprocess.Popen(command, cwd=folder, text=True, **pipes))
    stack.callback(child.kill)
    judge, log = Judge(cameras), []
    readers = [
        threading.Thread(target=judge.read, args=[child.stdout]),
        threading.Thread(target=lambda: log.extend(child.stderr)),
    ]
    for reader in readers:
        reader.start()
    rig.wait_until(lambda: judge.live, 120)
    process, started, steps = (
        psutil.Process(child.pid),
        time.monotonic(),
        itertools.cycle(CLOCK_STEPS),
    )
    usual_limit = process.rlimit(resource.RLIMIT_FSIZE)
    memory, threads, failures = [], [], []

    def wait(seconds):
        for _ in range(2):
            time.sleep(seconds / 2)
            print(next(steps), file=child.stdin, flush=True)

    for turn in itertools.count():
        stalling.is_stalled = damaging.is_damaging = True
        lagging.delivered = RATE / 2
        dying.stop()
        broker.stop()
        process.rlimit(resource.RLIMIT_FSIZE, (1000, usual_limit[1]))
        wait(7)
        stalling.is_stalled = damaging.is_damaging = False
        lagging.delivered = RATE
        dying.path = clips[turn % 2]
        dying.start()
        broker.start()
        for path in (folder / "record").iterdir():
            path.unlink()
        process.rlimit(resource.RLIMIT_FSIZE, usual_limit)
        judge.live.clear()
        wait(23)
        recording = sum(path.stat().st_size > 1000 for path in (folder / "record").iterdir())
        elapsed = (time.monotonic() - started) / 60
        memory.append(process.memory_info().rss / 1e6)
        threads.append(process.num_threads())
        print(
            f"{elapsed:4.1f} min: {memory[-1]:.1f} MB, {threads[-1]} threads, "
            f"{process.num_fds()} files, {process.cpu_percent():.0f}% of a core; of {len(cameras)} "
            f"cameras {len(judge.live)} live and {recording} recording; {len(judge.stale)} stale",
            flush=True,
        )
        if min(len(judge.live), recording) < len(cameras):
            failures.append(f"At {elapsed:.1f} min, only {sorted(judge.live)} had recovered.")
        if elapsed >= minutes:
            break
    child.terminate()
    for reader in readers:
        reader.join()
    span = np.clip(len(memory) // 3, 1, 5)
    growth = np.median(memory[-span:]) - np.median(memory[:span])
    print(f"Memory grew by {growth:.1f} MB. The latest live came {judge.latest:.2f} s after its")
    print(f"person had left. The command ended with status {child.wait()}: {log[-1].strip()}")
    failures += [f"A stale live: {event}" for event in judge.stale]
    failures += ["Memory grew."] * int(growth > MAX_GROWTH_MB)
    failures += ["Threads piled up."] * (max(threads) - threads[0] > MAX_NEW_THREADS)
    failures += ["The full disk was not reported."] * (not child.returncode)
    failures += ["".join(log)] * any("Traceback" in line for line in log)
    print("\n".join(failures) or "Every check passed.")
    return int(bool(failures))


if __name__ == "__main__":
    with ExitStack() as resources:
        sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 30, resources))
