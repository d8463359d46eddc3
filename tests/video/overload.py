"""Frame age with many 1080p cameras: python -m tests.video.overload [CAMERAS [FACES]]"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import edgefas
from benchmarks.stream import write_clip
from tests.video import rig


def main(count=8, faces=2):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clip = write_clip(folder / "clip.mp4", faces, 60)
        stack.callback((server := rig.Server("mediamtx", folder)).stop)
        stack.callback((camera := rig.Camera(f"rtsp://127.0.0.1:{server.port}/a", clip)).stop)
        ages = []
        stream = edgefas.Stream(
            {str(n): camera.url for n in range(count)},
            on_frame=lambda snapshot: ages.append(1000 * stream.status[snapshot.camera].frame_age),
        )
        stack.callback(rig.Watcher(stream).stop)
        time.sleep(20)
        print("Age in ms at p50, p99 and maximum:", np.percentile(ages, [50, 99, 100]).round(1))
        print("Judged of received:", [f"{s.judged}/{s.received}" for s in stream.status.values()])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
