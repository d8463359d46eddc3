import json
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest
from paho.mqtt import client as mqtt
from prometheus_client.parser import text_string_to_metric_families

from edgefas import Error, Verdict
from edgefas.video.addresses import slug
from edgefas.video.events import TrackEvent
from edgefas.video.sinks.mqtt import Mqtt
from edgefas.video.sinks.outbox import Outbox
from edgefas.video.sinks.webhook import Webhook
from tests.video import rig

COMMAND = [sys.executable, "-m", "edgefas", "stream", "--backend=cpu"]


def live_event(camera="door", **changes):
    event = TrackEvent(
        "verdict",
        camera,
        1,
        Verdict.LIVE,
        None,
        0.9,
        -9,
        "live",
        1,
        (1, 2, 3, 4),
        0,
        0,
        time.time() + 60,
    )
    return replace(event, **changes)


class Listener:
    def __init__(self, port):
        self.messages, subscribed = [], threading.Event()
        self._client = client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.on_message = lambda _, __, m: self.messages.append(
            (m.topic, m.payload.decode(), m.retain)
        )
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", port)
        client.subscribe("#")
        client.loop_start()
        assert subscribed.wait(10)

    def on(self, topic):
        return [payload for name, payload, _ in self.messages if name == topic]

    def stop(self):
        self._client.disconnect()
        self._client.loop_stop()


@pytest.fixture
def broker(stopping, tmp_path):
    return stopping(rig.Server("mosquitto", tmp_path))


@pytest.fixture
def hook():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.headers["Authorization"], json.loads(body)))
            self.wfile.write(
                b"HTTP/1.0 %s\r\n\r\n" % (b"204 OK" if self.path == "/hook" else b"500 No")
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_mqtt_retains_no_verdict_and_survives_a_restart(broker, stopping):
    sink, listener = (
        Mqtt(f"mqtt://127.0.0.1:{broker.port}/site", ["a/#"]),
        stopping(Listener(broker.port)),
    )
    try:
        sink.send(live_event("a/#"))
        sink.send(live_event("a/#", track=2, verdict=Verdict.SPOOF, valid_until=None))
        sink.send(live_event("a/#", event="end", verdict=Verdict.UNCERTAIN, valid_until=None))
        topic = f"site/{slug('a/#')}"
        rig.wait_until(lambda: len(listener.on(f"{topic}/events")) == 3)
        assert listener.on(f"{topic}/live") == ["ON", "OFF"]
        assert (
            topic.count("/") == 1
            and json.loads(listener.on(f"{topic}/events")[0])["camera"] == "a/#"
        )

        late = stopping(Listener(broker.port))
        rig.wait_until(lambda: len(late.messages) >= 2)
        (config,) = (
            json.loads(payload)
            for name, payload, _ in late.messages
            if name.startswith("homeassistant/")
        )
        assert (config["state_topic"], config["off_delay"]) == (f"{topic}/live", 1)
        assert late.on("site/available") == ["online"] and len(late.messages) == 2

        broker.stop()
        with pytest.raises(Error, match="broker"):
            for _ in range(200):
                sink.send(live_event("a/#"))
                time.sleep(0.02)
        broker.start()
        again = stopping(Listener(broker.port))
        rig.wait_until(lambda: again.on("site/available") == ["online"])
        assert again.on(f"{topic}/live") == []
    finally:
        sink.close()
    rig.wait_until(lambda: again.on("site/available")[-1] == "offline")


def test_the_webhook(hook):
    host, received = hook
    good, bad = Webhook(f"http://ann:p%40ss@{host}/hook"), Webhook(f"http://{host}/other")
    good.send(live_event())
    assert (received[0][0], received[0][1]["verdict"]) == ("Basic YW5uOnBAc3M=", "live")
    with pytest.raises(Error, match="expired"):
        good.send(live_event(valid_until=time.time() - 0.01))
    with pytest.raises(Error, match="500"):
        bad.send(live_event())
    good.close()
    bad.close()


def test_a_blocked_output_stalls_nothing_and_counts_what_it_missed():
    class Blocked:
        entered, release, got = threading.Event(), threading.Event(), []

        def send(self, item):
            self.entered.set()
            self.release.wait()
            self.got.append(item)

        def close(self): ...

    outbox = Outbox("blocked", sink := Blocked(), capacity=3)
    outbox.put(0)
    sink.entered.wait()
    for item in range(1, 100):
        outbox.put(item)
    sink.release.set()
    outbox.finish()
    outbox.join(time.monotonic() + 10)
    assert (sink.got, outbox.missed) == ([0, 97, 98, 99], 96)


def test_files_on_the_command_line(clip, tmp_path, hook):
    (tmp_path / "broken.mp4").write_text("not a video")
    options = ["--json", "--record", tmp_path / "out", "--webhook", f"http://{hook[0]}/hook"]
    done = subprocess.run(
        [*COMMAND, clip, tmp_path / "broken.mp4", *options], capture_output=True, text=True
    )
    assert done.returncode == 2 and "Cannot read broken.mp4" in done.stderr
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert events == [body for _, body in hook[1]]
    assert {"camera", "track", "verdict", "reason", "box", "time", "valid_until"} <= set(events[-2])
    with av.open(str(next((tmp_path / "out").iterdir()))) as recording:
        assert sum(1 for _ in recording.decode(video=0)) == 60


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_site_from_a_config_ends_safely(
    rtsp, broker, stopping, clip, tmp_path, monkeypatch, ending
):
    port, listener = rig.free_port(), stopping(Listener(broker.port))
    stopping(rig.Camera(f"{rtsp}/door", clip))
    monkeypatch.setenv("DOOR", "secret")
    site = {
        "cameras": {'<script>"': f"{rtsp}/door".replace("//", "//user:${DOOR}@")},
        "mqtt": f"mqtt://127.0.0.1:{broker.port}",
        "webhook": f"http://user:${{DOOR}}@127.0.0.1:{rig.free_port()}/dead",
        "metrics": port,
        "record": str(tmp_path / "out"),
    }
    (tmp_path / "site.yaml").write_text(json.dumps(site))
    command = [*COMMAND, "--config", tmp_path / "site.yaml", "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            rig.wait_until(
                lambda: sum(payload == "ON" for _, payload, _ in listener.messages) >= 6, 40
            )
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
                metrics = page.read().decode()
        finally:
            process.send_signal(ending)
        out, err = process.communicate(timeout=20)

    samples = [s for family in text_string_to_metric_families(metrics) for s in family.samples]
    values = {(s.name, *s.labels.values()): s.value for s in samples}
    assert (
        values["edgefas_unfamiliar_ratio", '<script>"']
        <= 1
        <= values["edgefas_output_missed_total", "webhook"]
    )
    assert "secret" not in out + err + metrics + repr(listener.messages)
    rig.wait_until(lambda: listener.on("edgefas/available")[-1] == "offline")
    with av.open(str(next((tmp_path / "out").iterdir()))) as recording:
        assert next(recording.decode(video=0)).width == 320
    if ending != signal.SIGKILL:
        assert (process.returncode, json.loads(out.splitlines()[-1])["event"]) == (0, "end")
