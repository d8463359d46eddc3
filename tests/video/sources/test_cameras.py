import logging
import socket
import threading
import time

import numpy as np
import pytest

import edgefas
from edgefas.video.addresses import expand, public_name
from edgefas.video.config import Site, load_site
from edgefas.video.service import Service
from edgefas.video.sources import connections, decoding, reader
from tests.video import rig


def test_a_camera_recovers_from_each_fault_and_its_neighbour_never_notices(
    rtsp, stopping, clip, portrait, detector, tmp_path
):
    steady, faulty = (stopping(rig.Camera(f"{rtsp}/{name}", clip)) for name in ("steady", "faulty"))
    watcher = stopping(
        rig.Watcher(edgefas.Stream({"steady": steady.url, "faulty": faulty.url}, detector))
    )
    settled = watcher.wait_for("steady", "live")
    place = watcher.wait_for("faulty", "live")
    tracks = {watcher.events[place].track}

    def recovers(after):
        event = watcher.events[place := watcher.wait_for("faulty", "live", after)]
        assert event.track not in tracks
        tracks.add(event.track)
        return place

    faulty.is_stalled = True
    offline = watcher.wait_for("faulty", "offline", place)
    assert watcher.events[offline].reason == "timed out"
    assert watcher.wait_for("faulty", "end", place) < offline
    faulty.is_stalled = False
    place = recovers(offline)

    faulty.stop()  # it dies, and comes back at another size
    offline = watcher.wait_for("faulty", "offline", place)
    faulty.path = rig.write_video(tmp_path / "large.mp4", rig.swaying(portrait, 30, (480, 480)))
    faulty.start()
    assert watcher.events[recovers(offline)].box[2] > 120

    faulty.is_damaging = True
    time.sleep(1.5)
    faulty.is_damaging = False
    watcher.wait_for("faulty", "live", len(watcher.events))
    assert "offline" not in {e.event for e in watcher.events[settled:] if e.camera == "steady"}


def test_a_camera_that_fails_ten_times_returns(rtsp, stopping, clip, detector, monkeypatch):
    monkeypatch.setattr(reader, "BACK_OFF", (0.01, 0.1))
    watcher = stopping(rig.Watcher(edgefas.Stream({"door": f"{rtsp}/door"}, detector)))
    rig.wait_until(lambda: watcher.stream.status["door"].reconnects >= 10)
    stopping(rig.Camera(f"{rtsp}/door", clip))
    watcher.wait_for("door", "live")
    assert [event.event for event in watcher.events[:2]] == ["offline", "online"]


def test_a_slow_consumer_gets_fresh_frames_from_every_camera(rtsp, stopping, clip, detector):
    url, ages = stopping(rig.Camera(f"{rtsp}/door", clip)).url, []

    def slowly(snapshot):
        ages.append(stream.status[snapshot.camera].frame_age)
        time.sleep(0.05)

    stream = edgefas.Stream({f"camera {n}": url for n in range(8)}, detector, slowly)
    stopping(rig.Watcher(stream))
    rig.wait_until(lambda: min(status.judged for status in stream.status.values()) >= 8)
    judged = [status.judged for status in stream.status.values()]
    assert max(judged) < 2 * min(judged)
    assert all(status.dropped > status.judged for status in stream.status.values())
    assert sorted(ages)[len(ages) // 2] < 0.5  # unbounded, they would be seconds old by now


def test_stopping_does_not_wait_for_a_silent_camera(detector):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stream = edgefas.Stream(f"rtsp://127.0.0.1:{silent.getsockname()[1]}/x", detector)
        watcher = rig.Watcher(stream)
        with silent.accept()[0]:
            watcher.stop()
            assert watcher.events == []  # it returned before the camera timed out


def test_the_password_shows_nowhere(stopping, detector, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    stream = edgefas.Stream(f"rtsp://user:secret@127.0.0.1:{rig.free_port()}/x?p=secret", detector)
    watcher = stopping(rig.Watcher(stream))
    assert (
        "refused" in watcher.events[watcher.wait_for(next(iter(stream.status)), "offline")].reason
    )
    assert "secret" not in repr([watcher.events, stream.status, caplog.text, capfd.readouterr()])


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("rtsp://user:se@cret@door.local:554/a?b=c", "door.local:554"),
        ("rtsp://door.local/user=admin&password=secret", "door.local"),
        ("rtsp://user:se/cret@door.local/a", "camera"),
        ("http://door.local/video?password=se@cret", "camera"),
        ("user:secret@door.local/a", "door.local"),
        ("rtspsrc location=rtsp://user:secret@door.local ! appsink", "gstreamer"),
        ("clips/door.mp4", "door.mp4"),
    ],
)
def test_names_hold_no_password(address, name):
    assert public_name(address) == name


def test_passwords_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("DOOR", "p@ss/w:rd")
    assert expand("rtsp://a:${DOOR}@door.local") == "rtsp://a:p%40ss%2Fw%3Ard@door.local"
    with pytest.raises(edgefas.InputError, match="NO_SUCH is not set"):
        expand("rtsp://a:${NO_SUCH}@door.local")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cameras:\n\tdoor: rtsp://a:secret@b", "line 2"),
        ("cameras:\n  - rtsp://a:secret@b", "name: address"),
        ("cameras:\n  a: rtsp://a:secret@b\n  a: b.mp4", "'a' twice"),
        ("cameras: {a: 0}\nmqqt: mqtt://a:secret@b", "mqqt"),
        ("cameras:\n  a: {address: 'rtsp://a:secret@b', rotate: 45}", "cameras.a.rotate"),
        ("", "no settings"),
    ],
)
def test_a_bad_config_names_the_cause_and_no_password(tmp_path, text, message):
    (tmp_path / "site.yaml").write_text(text)
    with pytest.raises(edgefas.InputError, match=message) as caught:
        load_site(tmp_path / "site.yaml", [], {})
    assert "secret" not in str(caught.value) and caught.value.__cause__ is None


def test_cameras_keep_their_names_and_none_is_lost(tmp_path):
    path = tmp_path / "site.yaml"
    path.write_bytes(b"\xef\xbb\xbfcameras:\r\n  007: a\r\n\r\n  no: 0\r\n  c.mp4: b\r\n")
    cameras = load_site(path, ["c.mp4"], {}).cameras
    addresses = {name: camera.address.get_secret_value() for name, camera in cameras.items()}
    assert addresses == {"007": "a", "no": "0", "c.mp4": "b", "c.mp4-2": "c.mp4"}


def test_packets_without_pictures_lead_to_a_reconnect(rtsp, stopping, clip, detector, monkeypatch):
    monkeypatch.setattr(reader, "MAX_SECONDS_WITHOUT_FRAME", 1)
    monkeypatch.setattr(decoding, "decode_on_cpu", lambda packet: iter(()))
    url = stopping(rig.Camera(f"{rtsp}/door", clip)).url
    watcher = stopping(rig.Watcher(edgefas.Stream({"door": url}, detector)))
    rig.wait_until(lambda: any("no picture" in event.reason for event in watcher.events))
    assert not watcher.stream.status["door"].online


def test_a_blocked_local_output_gets_no_expired_live(rtsp, stopping, clip, detector):
    class Slow:
        def send(self, event):
            if getattr(event, "verdict", "") == "live":
                late.append(time.time() - event.valid_until)
                time.sleep(1.5 * (len(late) == 1))

        def close(self): ...

    late, site = [], Site(cameras={"door": stopping(rig.Camera(f"{rtsp}/door", clip)).url})
    service = stopping(Service(site, edgefas.Stream(site.cameras, detector), {"stdout": Slow()}))
    threading.Thread(target=service.run).start()
    rig.wait_until(lambda: len(late) >= 3)
    assert max(late) < 0.05 and service.outboxes[0].missed


def test_damage_brings_back_no_old_picture(rtsp, stopping, tmp_path, detector):
    texture, shown = np.random.default_rng(0).integers(30, 40, (320, 320, 3), np.uint8), []
    frames = (texture + np.uint8(2 * n) for n in range(90))  # Its brightness says which it is.
    camera = stopping(rig.Camera(f"{rtsp}/a", rig.write_video(tmp_path / "a.mp4", frames, g="6")))
    stream = edgefas.Stream(
        camera.url, detector, lambda s: shown.append(np.median(s.frame.to_bgr()))
    )
    stopping(rig.Watcher(stream))
    rig.wait_until(lambda: shown)
    camera.is_damaging = True
    time.sleep(2)
    steps = (np.diff(shown) + 2) % 180
    assert len(steps) > 3 and steps.max() < 90 and next(iter(stream.status.values())).damaged


def first_fault(address, detector):
    return next(event.reason for event in edgefas.Stream(address, detector))


@pytest.mark.parametrize("scheme", ["rtsp", "http", "https"])
def test_a_camera_that_never_answers_has_timed_out(scheme, detector, monkeypatch):
    monkeypatch.setattr(connections, "TIMEOUTS", (0.4, 0.3))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}/x"
        assert first_fault(address, detector) == "timed out"


def test_a_wrong_rtsp_password_is_named(stopping, tmp_path, detector):
    users = "authInternalUsers:\n- {user: ann, pass: right, permissions: [{action: read}]}\n"
    server = stopping(rig.Server("mediamtx", tmp_path, users))
    address = f"rtsp://ann:%s@127.0.0.1:{server.port}/x"
    assert "password is wrong" in first_fault(address % "typo", detector)
    assert "no video at this path" in first_fault(address % "right", detector)
