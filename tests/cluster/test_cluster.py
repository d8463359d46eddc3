import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from edgefas.cluster.relay import LOST, Relay
from edgefas.cluster.worker import Report
from edgefas.results import Verdict
from edgefas.video.events import CameraStatus
from tests.video import rig
from tests.video.sinks.test_outputs import live_event
from tests.video.test_site import MIXED_OUTCOMES, outcomes, write_mixed_site


class Cluster:
    def __init__(self, home):
        # Without this file Ray asks cloud metadata addresses where it is, whatever else is set.
        (home / "ray_bootstrap_config.yaml").write_text("max_workers: 1")
        self.environment = os.environ | {
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",  # Or Ray reports that its reports are off.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this means loopback.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
        }
        self.process = self.start(Path(__file__).with_name("nodes.py"), stdin=subprocess.PIPE)
        self.address = self.process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")

    def start(self, *arguments, **settings):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=self.environment, **settings
        )

    def edgefas(self, *arguments, **settings):
        options = ["--backend=cpu", "--json", "--ray", self.address]
        return self.start("-m", "edgefas", *arguments, *options, **settings)

    def tell(self, order):
        print(order, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as home:  # Unix sockets need a short path.
        cluster = Cluster(Path(home))
        with cluster.process:
            yield cluster
            cluster.process.communicate()


@pytest.fixture
def kill_a_node(cluster):
    yield lambda: cluster.tell("kill")
    cluster.tell("add")


def test_a_scan_gives_one_machines_rows_though_a_node_dies(
    cluster, kill_a_node, cli, tmp_path, portrait
):
    archive = tmp_path / "archive"
    archive.mkdir()
    for index in range(20):
        rig.write_video(archive / f"{index}.mp4", rig.swaying(portrait, 30 + index))
    (archive / "bad.mp4").write_text("no video")
    assert cli("scan", archive, "-o", tmp_path / "one.jsonl").status == 2

    with cluster.edgefas("scan", archive, "-o", tmp_path / "two.jsonl") as scan:
        lines = [scan.stdout.readline() for _ in range(4)]
        kill_a_node()
        assert scan.poll() is None
        lines += scan.stdout.readlines()
    assert scan.returncode == 2 and len(lines) == 21
    assert (tmp_path / "two.jsonl").read_text() == (tmp_path / "one.jsonl").read_text()


def test_a_dead_nodes_cameras_resume_with_fresh_tracks(
    cluster, kill_a_node, rtsp, stopping, clip, tmp_path
):
    stopping(rig.Camera(f"{rtsp}/door", clip))
    (tmp_path / "site.yaml").write_text(f"cameras:\n  a: {rtsp}/door\n  b: {rtsp}/door")
    events = []

    def live(after):
        return {(e["camera"], e["track"]) for e in events[after:] if e.get("verdict") == "live"}

    with cluster.edgefas("stream", "--config", tmp_path / "site.yaml") as stream:
        reader = threading.Thread(
            target=lambda: [events.append(json.loads(e)) for e in stream.stdout]
        )
        reader.start()
        try:
            rig.wait_until(lambda: {camera for camera, _ in live(0)} == {"a", "b"}, 60)
            killed = len(events)
            kill_a_node()
            lost = rig.wait_until(lambda: [e for e in events[killed:] if e["reason"] == LOST])[0]
            after = events.index(lost)
            rig.wait_until(lambda: {camera for camera, _ in live(after)} == {"a", "b"}, 60)
        finally:
            stream.send_signal(signal.SIGTERM)
            reader.join()
    assert stream.returncode == 0

    def tracks(some):
        return {e["track"] for e in some if e["camera"] == lost["camera"] and "track" in e}

    assert not tracks(events[:after]) & tracks(events[after:])
    assert tracks(e for e in events[:after] if e["event"] == "end") == tracks(events[:after])


def test_each_camera_keeps_its_own_settings_on_a_worker(cluster, tmp_path, portrait):
    with cluster.edgefas("stream", "--config", write_mixed_site(tmp_path, portrait)) as stream:
        events = [json.loads(line) for line in stream.stdout]
    assert stream.returncode == 0 and outcomes(events) == MIXED_OUTCOMES


def test_a_lost_workers_tracks_end_with_their_outcome():
    relay, live = Relay({"door": CameraStatus("door")}), live_event()
    spoof = replace(live, track=live.track + 1, verdict=Verdict.SPOOF, valid_until=None)
    sent = [live, spoof, replace(live, track=spoof.track)]
    list(relay.take(Report("instance", 500, sent, [], {}, False, None), time.monotonic()))
    assert [(end.verdict, end.outcome) for end in relay.lose(None)] == [
        ("uncertain", "live"),
        ("uncertain", "spoof"),
    ]


def test_a_fault_in_the_set_up_ends_the_command(cluster):
    with cluster.edgefas(
        "stream", "rtsp://a:${UNSET}@127.0.0.1/", stderr=subprocess.PIPE
    ) as stream:
        assert "UNSET is not set" in stream.communicate(timeout=60)[1]
    assert stream.returncode == 2


@pytest.mark.parametrize("wrong_by", [-3600, 3600])
def test_a_workers_wrong_clock_does_not_prolong_live(wrong_by):
    theirs = time.time() + wrong_by
    sent = live_event(time=theirs, valid_until=theirs + 1, deadline=500.75)
    report = Report("instance", 500, [sent], [], {}, False, None)
    now, relay = time.time(), Relay({"door": CameraStatus("door")})
    *_, event = relay.take(report, time.monotonic())
    assert event.valid_until == pytest.approx(now + 0.75, abs=0.1) and event.is_live_at(now)
