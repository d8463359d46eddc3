"""Motion JPEG, snapshots and whatever else an HTTP address may give."""

import hashlib
import re
import time

import cv2
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgefas
from edgefas.video.sources.jpegs import split_jpegs
from tests.video import rig
from tests.video.web_camera import MotionJpeg, WebServer, whole


def encoded(portrait, suffix=".jpg"):
    return [cv2.imencode(suffix, frame)[1].tobytes() for frame in rig.swaying(portrait, 30)]


@pytest.fixture
def watch(stopping, detector):
    return lambda url: stopping(rig.Watcher(edgefas.Stream({"door": url}, detector)))


@given(st.integers(1, 3000), st.sampled_from([b"", b"--f\r\nx-timestamp: 12.5\r\n\r\n"]))
def test_jpegs_are_split_wherever_the_pieces_end(portrait, size, head):
    small = cv2.resize(portrait, (24, 24))
    plain, progressive = (
        cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_PROGRESSIVE, flag])[1].tobytes()
        for flag in (0, 1)
    )
    with_thumbnail = (
        plain[:2] + b"\xff\xe1" + (len(plain) + 2).to_bytes(2, "big") + plain + plain[2:]
    )
    jpegs = [plain, with_thumbnail, progressive]
    body = b"".join(head + jpeg + b"\r\n" for jpeg in jpegs)
    pieces = (body[start : start + size] for start in range(0, len(body), size))
    assert list(split_jpegs(pieces)) == [(jpeg, 12.5 if head else None) for jpeg in jpegs]


def test_a_body_with_no_jpeg_is_not_gathered_for_ever():
    with pytest.raises(edgefas.InputError, match="other than JPEG"):
        next(split_jpegs(iter(lambda: b"-" * 1000, None)))


def unsized(body):
    yield b"HTTP/1.0 200 OK\r\n\r\n" + body


@pytest.mark.parametrize(
    ("suffix", "send"), [(".jpg", whole), (".jpg", unsized), (".png", unsized)]
)
def test_a_snapshot_camera_is_polled(stopping, watch, portrait, suffix, send):
    pictures, started = encoded(portrait, suffix), time.monotonic()
    server = stopping(WebServer(lambda _: send(pictures[3 * server.requests % 30])))
    watcher = watch(server.url)
    assert watcher.events[watcher.wait_for("door", "live")].box[2] == pytest.approx(92, abs=8)
    assert "offline" not in {event.event for event in watcher.events}
    assert server.requests <= 1 + 10 * (time.monotonic() - started)


def test_a_snapshot_that_is_slow_to_arrive_is_judged_at_its_true_age(stopping, watch, portrait):
    def answer(request):
        yield from unsized(jpeg[:999])
        time.sleep(0.5)
        yield jpeg[999:]

    jpeg = encoded(portrait)[0]
    watcher = watch(stopping(WebServer(answer)).url)
    assert rig.wait_until(lambda: watcher.stream.status["door"].frame_age) > 0.3


def test_a_digest_login_works_and_a_wrong_one_is_named(stopping, watch, portrait):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    def answer(request):
        given = re.search(r'response="(\w+)"', request.headers["Authorization"] or "")
        if given and given[1] == md5(md5("ann", "r", "right"), "n", md5("GET", request.path)):
            return whole(jpeg)
        return whole(b"", 401, 'WWW-Authenticate: Digest realm="r", nonce="n"\r\n')

    jpeg, url = encoded(portrait)[0], stopping(WebServer(answer)).url
    watch(url.replace("//", "//ann:right@")).wait_for("door", "online")
    wrong = watch(url.replace("//", "//ann:typo@"))
    assert "password is wrong" in wrong.events[wrong.wait_for("door", "offline")].reason


def test_a_web_page_is_named(stopping, watch):
    watcher = watch(stopping(WebServer(lambda _: whole(b"<!DOCTYPE html><p>Log in"))).url)
    assert "web page" in watcher.events[watcher.wait_for("door", "offline")].reason


def test_a_file_on_a_web_server_is_judged_once_and_whole(stopping, portrait, detector, tmp_path):
    video = rig.write_video(tmp_path / "a.mkv", rig.swaying(portrait, 30)).read_bytes()
    stream = edgefas.Stream({"door": stopping(WebServer(lambda _: whole(video))).url}, detector)
    *_, last = stream
    assert (last.reason, stream.status["door"].judged) == ("the file ended", 30)


def test_a_transport_stream_needs_only_one_connection(stopping, watch, portrait, tmp_path):
    video = rig.write_video(tmp_path / "a.ts", rig.swaying(portrait, 60)).read_bytes()

    def answer(request):
        yield b"HTTP/1.0 200 OK\r\n\r\n"
        for start in range(0, len(video), step := len(video) // 80):
            time.sleep(0.02)
            yield video[start : start + step]

    watcher = watch((server := stopping(WebServer(answer))).url)
    watcher.wait_for("door", "online")
    assert server.requests == 1


def test_a_lagging_camera_keeps_nobody_live_after_they_left(stopping, portrait, detector):
    jpegs, empty = encoded(portrait), cv2.imencode(".jpg", portrait[-99:])[1].tobytes()
    leaves = 3

    def jpeg(index):
        return jpegs[2 * index % 30] if index < 15 * leaves else empty

    settings = {
        "stamped": {"delivered": 5, "stamp": float},
        "one queue": {"delivered": 11, "stamp": float, "shares_queue": True},
        "unstamped": {"delivered": 5},
        "prompt": {},
        "prompt, stamped": {"stamp": lambda t: 0.98 * t - 3600 * (t > 1)},
    }
    started = time.time()
    cameras = {name: stopping(MotionJpeg(jpeg, **each)) for name, each in settings.items()}
    watcher = stopping(
        rig.Watcher(edgefas.Stream({n: c.url for n, c in cameras.items()}, detector))
    )
    time.sleep(leaves + 3)
    live, faults = dict.fromkeys(cameras, 0), {}
    for event in list(watcher.events):
        if event.is_live_at(event.time):
            live[event.camera] = event.time - started
        elif event.event == "offline":
            faults[event.camera] = event.reason
    assert live["prompt"] > 1.5 and live["prompt, stamped"] > 1.5
    assert live.pop("unstamped") < leaves + 2 and max(live.values()) < leaves + 0.7
    assert set(faults) == {"stamped", "one queue"} and "more slowly" in faults["stamped"]
