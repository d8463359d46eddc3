"""Tests full disks, killed processes, forks, and the permissions of stored files."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import av
import pytest

import edgefas
from edgefas._helpers.files import atomic_write
from edgefas.diagnostics.scenes import demo_portrait
from edgefas.pipeline.frames import as_frame
from edgefas.video.sinks import recorder
from edgefas.video.sinks.lines import LineWriter
from tests import sandbox
from tests.video import rig

pytestmark = pytest.mark.slow
EDGEFAS = [sys.executable, "-m", "edgefas"]


@contextmanager
def room_for(size):
    """No file can grow past this size, as when its disk is full."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def frames_in(path):
    with av.open(str(path)) as video:
        return sum(1 for _ in video.decode(video=0))


@pytest.mark.parametrize(
    "command", ["stream {1} --json", "predict {0} --json", "predict {0}", "--help"]
)
def test_results_to_a_full_disk(clip, command):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        arguments = command.format(demo_portrait(), clip).split()
        done = subprocess.run(
            [*EDGEFAS, *arguments], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 3 and "No space left" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_a_log_on_a_full_disk_stops_nothing(clip):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        lines = subprocess.check_output([*EDGEFAS, "stream", clip, "--json"], stderr=full)
    assert b'"end"' in lines


@pytest.mark.parametrize(
    ("disk", "command", "cause"),
    [
        ("size=16k", "stream {1} --record disk", "No space left"),
        ("ro", "stream {1} --record disk/new", "Read-only"),
        ("size=16k", "predict {0} --save disk", "No space left"),
        ("size=4k", "scan {0} -o disk/a.jsonl", "disk is full"),
    ],
)
def test_files_on_a_failing_disk(tmp_path, clip, disk, command, cause):
    script = f'mkdir disk && mount -t tmpfs -o {disk} none disk && "$@"; s=$?; ls -A disk; exit $s'
    arguments = command.format(demo_portrait(), clip).split()
    done = subprocess.run(
        [*sandbox.unshare("--mount"), "sh", "-c", script, "sh", *EDGEFAS, *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3 and cause in done.stderr.splitlines()[-1]
    assert ".part" not in done.stdout and "Traceback" not in done.stderr


def test_a_port_in_use_is_the_machines_fault(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", "--port", taken.getsockname()[1])
    assert done.status == 3 and "in use" in done.err


def test_no_line_is_torn_by_a_disk_that_fills_and_is_freed(tmp_path):
    with (tmp_path / "events").open("wb") as file:
        write = LineWriter(file.fileno())
        write('{"event": 1}')
        for number in (2, 3):
            with room_for(20), pytest.raises(edgefas.MachineError):
                write(f'{{"event": {number}}}')
        write('{"event": 4}')
    lines = (tmp_path / "events").read_text().splitlines()
    assert [json.loads(line)["event"] for line in lines] == [1, 2, 4]


@pytest.fixture
def snapshots(portrait):
    return (
        SimpleNamespace(camera="door", frame=as_frame(image), tracks=[], position=number / 30)
        for number, image in enumerate(rig.swaying(portrait, 999, (96, 96)))
    )


def record(sink, snapshots, count):
    for _ in range(count):
        sink.send(next(snapshots))


def test_recording_resumes_when_the_disk_is_freed(tmp_path, snapshots, monkeypatch):
    monkeypatch.setattr(recorder, "_RETRY_SECONDS", 0)
    record(sink := recorder.Recorder(tmp_path), snapshots, 70)
    (first,) = tmp_path.iterdir()
    for size in (first.stat().st_size + 99, 99):
        with room_for(size), pytest.raises(edgefas.MachineError, match="Cannot record"):
            record(sink, snapshots, 40)
    record(sink, snapshots, 45)
    sink.close()
    assert sorted(map(frames_in, tmp_path.iterdir())) == [45, 60]


def test_recording_goes_on_when_its_folder_is_deleted(tmp_path, snapshots):
    record(sink := recorder.Recorder(tmp_path / "out"), snapshots, 5)
    next((tmp_path / "out").iterdir()).unlink()
    (tmp_path / "out").rmdir()
    record(sink, snapshots, 9)
    sink.close()
    assert list(map(frames_in, (tmp_path / "out").iterdir())) == [9]


def test_only_the_owner_can_read_stored_faces(cli, tmp_path, site, snapshots):
    (tmp_path / "m.csv").write_text(
        f"path,label\n{site}/live/0/1.jpg,live\n{site}/live/1/1.jpg,live"
    )
    out, mask = tmp_path / "out", os.umask(0)
    try:
        cli("predict", site / "live/0", site / "live/1", "--save", out / "saved")
        cli("evaluate", tmp_path / "m.csv", "--report", out / "a.html", "--show-faces=1")
        record(sink := recorder.Recorder(out / "a/b"), snapshots, 1)
        sink.close()
    finally:
        os.umask(mask)
    modes = [path.stat().st_mode & 0o777 for path in out.rglob("*")]
    assert sorted(modes) == [0o600] * 4 + [0o700] * 5


WRITER = """
import sys
from edgefas._helpers.files import atomic_write
with atomic_write(sys.argv[1]):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_writers_draft_is_removed_and_a_running_ones_is_not(tmp_path):
    def write(name):
        time.sleep(0.1)
        with atomic_write(tmp_path / name):
            pass
        return sorted(path.suffix or path.name for path in tmp_path.iterdir())

    command = [sys.executable, "-c", WRITER, tmp_path / "a"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert write("b") == [".part", "b"]
        writer.send_signal(signal.SIGKILL)
    rig.wait_until(lambda: write("a") == ["a", "b"])


def test_a_device_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(edgefas.InputError, match="device"), atomic_write(tmp_path / "pipe"):
        pass


FORKS = """
import os, signal, sys, edgefas
detector = edgefas.Detector(backend="cpu", threads=2)
judge = lambda: [face.to_dict() for face in detector.predict(sys.argv[1])]
expected = judge()
for job in ("exit", "predict", "close"):
    if not (child := os.fork()):
        signal.alarm(120)
        assert job != "predict" or judge() == expected
        if job == "close":
            detector.close()
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0, job
assert judge() == expected
"""


def test_a_forked_child_judges_as_its_parent_does_and_exits():
    subprocess.run([sys.executable, "-c", FORKS, demo_portrait()], check=True)
