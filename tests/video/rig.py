"""Real servers on loopback, and cameras that publish to them."""

import itertools
import shutil
import socket
import subprocess
import threading
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import edgefas
from edgefas.video.events import TrackEvent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Server:
    CONFIGS = {  # noqa: RUF012
        "mediamtx": (
            "logLevel: error\nrtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\nrtmp: false\n"
            "hls: false\nwebrtc: false\nsrt: false\npaths:\n  all_others:\n"
        ),
        "mosquitto": "listener {port} 127.0.0.1\nallow_anonymous true\nlog_dest none\n",
    }

    def __init__(self, name, folder, settings=""):
        if not shutil.which(name):
            pytest.skip(f"{name} is not on PATH")
        self.port, config = free_port(), folder / f"{name}.yml"
        config.write_text(self.CONFIGS[name].format(port=self.port) + settings)
        self._command = [name, config] if name == "mediamtx" else [name, "-c", config]
        self._folder = folder
        self.start()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self):
        self._process = subprocess.Popen(self._command, cwd=self._folder)
        wait_until(self._listens)

    def stop(self):
        self._process.kill()
        self._process.wait()


def swaying(portrait, count, size=(320, 320)):
    """The portrait as a person who does not stand quite still."""
    for index in range(count):
        turn = 2 * np.pi * index / 30
        move = cv2.getRotationMatrix2D((225, 120), 2 * np.sin(turn), 1)
        move[:, 2] += (-65 + 3 * np.cos(turn), 20)
        image = cv2.warpAffine(portrait, move, (320, 320), borderMode=cv2.BORDER_REFLECT_101)
        yield cv2.resize(image, size)


def frames_of(path, count=None):
    with av.open(str(path)) as container:
        frames = itertools.islice(container.decode(video=0), count)
        return [frame.to_ndarray(format="bgr24") for frame in frames]


def tracks_of(source, detector):
    return [event for event in edgefas.Stream(source, detector) if isinstance(event, TrackEvent)]


def write_video(path, frames, rate=30, codec="libx264", **options):
    """The quality is high, unless `b` gives a bit rate."""
    usual = {"preset": "ultrafast", "g": "10"} | ({} if "b" in options else {"crf": "16"})
    usual |= {"x265-params": "log-level=none:pools=none"} if codec == "libx265" else {}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, usual | options)
        # With one thread a frame is one slice, and damage stays inside it.
        stream.codec_context.thread_count = 1
        for index, image in enumerate(frames):
            if not index:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


class Camera:
    """Publishes a file's packets over and over, in real time, with faults on request.

    `stamp` turns the true time of a frame into its timestamp, both in seconds.
    """

    def __init__(self, url, path, stamp=lambda seconds: seconds):
        self.url, self.path, self.stamp = url, path, stamp
        self.is_stalled = self.is_damaging = False
        self.start()

    def start(self):
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        rng = np.random.default_rng(0)
        with (
            av.open(str(self.path)) as source,
            av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as target,
        ):
            stream = target.add_stream_from_template(source.streams.video[0])
            rate = source.streams.video[0].average_rate
            packets = [(bytes(p), p.is_keyframe) for p in source.demux(video=0) if p.size]
            self.started = started = time.monotonic()
            for index, (data, is_keyframe) in enumerate(itertools.cycle(packets)):
                if self._stopping.wait(started + index / rate - time.monotonic()):
                    return
                if self.is_stalled:
                    continue
                if self.is_damaging and not is_keyframe:
                    data = data[:5] + rng.bytes(len(data) - 5)
                packet = av.Packet(data)
                packet.stream, packet.is_keyframe = stream, is_keyframe
                # RTP carries only the pts. The muxer wants a dts that rises, and stays below it.
                packet.time_base, packet.dts = Fraction(1, 90_000), index
                packet.pts = round(90_000 * (1000 + self.stamp(float(index / rate))))
                target.mux(packet)


class Watcher:
    """Iterates a stream in a thread."""

    def __init__(self, stream):
        self.stream, self.events = stream, []
        self._thread = threading.Thread(target=lambda: [self.events.append(e) for e in stream])
        self._thread.start()

    def wait_for(self, camera, word, after=0):
        """The place of the next event that is, or has the verdict, `word`."""

        def find():
            for place, event in enumerate(self.events[after:], after):
                if event.camera == camera and word in (event.event, getattr(event, "verdict", "")):
                    return [place]

        return wait_until(find)[0]

    def stop(self):
        self.stream.stop()
        self._thread.join(10)
        assert not self._thread.is_alive()
