import itertools
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import cv2
import httpx
import pytest

import edgefas
from edgefas._helpers import limits
from edgefas.server.batcher import Batcher
from edgefas.server.uploads import MAX_REQUESTS
from tests.test_limits import png_that_claims
from tests.video import rig
from tests.video.test_site import MIXED_OUTCOMES, write_mixed_site, write_picky

TOKEN = "correct-horse-battery"


@pytest.fixture(scope="module")
def photo(portrait):
    return cv2.imencode(".png", portrait)[1].tobytes()


def test_an_upload_gets_the_python_apis_answer(plain, photo, portrait, detector):
    (expected,) = (json.loads(json.dumps(face.to_dict())) for face in detector.predict(portrait))
    for variant in ({"content": photo}, {"files": {"image": ("a.png", photo)}}):
        assert plain.http.post("/v1/predict", **variant).json() == {"faces": [expected]}
    described = plain.http.get("/openapi.json").json()["components"]["schemas"]["JudgedFace"]
    assert set(described["properties"]) == set(expected)


def test_concurrent_requests_each_get_their_own_answer(plain, portrait, detector):
    pictures = [cv2.imencode(".bmp", portrait[:300, shift:])[1].tobytes() for shift in range(60)]
    pictures[7] = b"not a picture"
    with ThreadPoolExecutor(MAX_REQUESTS) as pool:
        answers = list(pool.map(lambda p: plain.http.post("/v1/predict", content=p), pictures))
    assert answers.pop(7).status_code == 400 and pictures.pop(7)
    for answer, picture in zip(answers, pictures, strict=True):
        assert tuple(answer.json()["faces"][0]["box"]) == detector.predict(picture)[0].box


def test_waiting_requests_share_a_batch_on_the_gpu(gpu, portrait, monkeypatch):
    detector, sizes = edgefas.Detector(backend="tensorrt", precision="fp32"), []
    read = detector.runner.read
    monkeypatch.setattr(detector.runner, "read", lambda f: sizes.append(len(f)) or read(f))
    batcher = Batcher(SimpleNamespace(detector=detector), workers=1)
    picture = cv2.imencode(".bmp", portrait[:256, 96:352])[1].tobytes()
    futures = [batcher.submit(picture, "balanced") for _ in range(4)]
    assert [len(future.result()) for future in futures] == [1] * 4
    batcher.close()
    assert sum(sizes) == 4 and max(sizes) > 1


def test_bad_uploads_are_refused_with_their_cause(plain, photo):
    too_long = bytes(limits.UPLOAD_BYTES + 1)
    for variant, status, cause in (
        ({"content": b""}, 400, "not an image"),
        ({"content": photo[:9000]}, 400, "damaged"),
        ({"files": {"note": (None, "text")}}, 400, "no file"),
        ({"files": [("a", photo), ("b", photo)]}, 400, "one file"),
        ({"content": png_that_claims(9_000)}, 413, "limit"),
        ({"content": png_that_claims(60_000)}, 413, "limit"),
        ({"content": too_long}, 413, "bytes"),
        ({"content": iter([too_long])}, 413, "bytes"),  # chunked, so with no stated length
    ):
        answer = plain.http.post("/v1/predict", **variant)
        assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text


def test_overload_is_refused_and_passes(plain, photo):
    def status():
        return plain.http.post("/v1/predict", content=photo).status_code

    with ExitStack() as stack:
        # Uploads that never end. One that meets our own request at the limit is refused, not held.
        for opened in itertools.count(1):
            address = "127.0.0.1", plain.http.base_url.port
            stack.enter_context(socket.create_connection(address)).sendall(
                b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
            )
            assert plain.http.get("/health").status_code == 200
            if status() == 429 or opened > 2 * MAX_REQUESTS:
                break
        assert MAX_REQUESTS <= opened <= 2 * MAX_REQUESTS
    rig.wait_until(lambda: status() == 200)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example:80"},
    ],
)
def test_another_site_can_neither_read_nor_change(plain, photo, headers):
    assert plain.http.get("/v1/status", headers=headers).status_code == 403
    assert plain.http.post("/v1/predict", content=photo, headers=headers).status_code == 403


def test_the_token_guards_every_route(serve, tmp_path):
    server = serve("--review", tmp_path / "reviews", token=TOKEN)
    routes = server.http.get("/openapi.json").json()["paths"]
    guarded = [(m, p) for p, methods in routes.items() for m in methods if p.startswith("/v1")]
    assert set(routes) - {path for _, path in guarded} == {"/health", "/ready"}
    for method, path in guarded:
        for given in ("", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x"):
            url = path.format(entry=1, number=1)
            answer = server.http.request(method, url, headers={"Authorization": given})
            assert answer.status_code == 401, path
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "door.example"}
    assert server.http.get("/v1/reviews", headers=headers).json() == []


@pytest.mark.parametrize("token", [None, "", "short"])
def test_another_address_needs_a_token(cli, monkeypatch, token):
    monkeypatch.delenv("EDGEFAS_TOKEN", raising=False)
    if token is not None:
        monkeypatch.setenv("EDGEFAS_TOKEN", token)
    monkeypatch.setattr("edgefas.server.listener.listen", lambda *_: pytest.fail("it listened"))
    done = cli("serve", "--host", "0.0.0.0")
    assert done.status == 2 and "EDGEFAS_TOKEN" in done.err


def test_nothing_is_stored_unless_asked(plain):
    assert plain.status()["review"] is None
    assert "--review" in plain.http.get("/v1/reviews").json()["detail"]


def test_events_are_sent_and_sigterm_ends_every_track(serve, tmp_path, portrait, detector):
    server = serve(rig.write_video(tmp_path / "door.mp4", rig.swaying(portrait, 600)))
    events = []
    with server.http.stream("GET", "/v1/events") as answer:
        for line in filter(lambda line: line.startswith("data: "), answer.iter_lines()):
            events.append(event := json.loads(line[6:]))
            if (
                event.get("verdict") == "live"
                and len([e for e in events if e.get("valid_until")]) == 1
            ):
                assert time.time() < event["valid_until"] <= event["time"] + 1
                shown = server.http.get("/v1/picture", params={"camera": "door.mp4"})
                assert json.loads(shown.headers["X-Scene"])["size"] == [320, 320]
                assert len(detector.predict(shown.content)) == 1
                server.process.send_signal(signal.SIGTERM)
    assert events[-1]["event"] == "end" and server.process.wait(10) == 0
    with pytest.raises(httpx.ConnectError):
        server.http.get("/health")


def test_a_damaged_bundle_is_not_taken_up(serve, doubter, photo):
    server = serve("--model", doubter)
    doubter.write_bytes(b"half a copy")
    assert "damaged" in rig.wait_until(lambda: server.status()["model"]["fault"])
    (face,) = server.http.post("/v1/predict", content=photo).json()["faces"]
    assert face["reason"] == "unfamiliar"


@pytest.mark.slow
def test_each_camera_has_its_own_settings_and_reloads_its_own_model(serve, tmp_path, portrait):
    config, reviews = write_mixed_site(tmp_path, portrait, frames=900), tmp_path / "reviews"
    server = serve("--config", config, "--review", reviews)

    def cameras():
        return {camera["name"]: camera for camera in server.status()["cameras"]}

    def seen_live():
        history = server.status()["history"]
        return {event["camera"] for event in history if event.get("verdict") == "live"}

    def queued():
        return {entry["camera"] for entry in server.http.get("/v1/reviews").json()}

    passing = {name for name, outcome in MIXED_OUTCOMES.items() if outcome == ["live"]}
    rig.wait_until(lambda: seen_live() == passing and queued() >= {"own model", "strict"})
    before = cameras()
    assert before["strict"]["model"]["strictness"] == "strict"
    assert before["outside the zone"]["zone"] == [[0, 0], [0.25, 0], [0.25, 1], [0, 1]]

    (tmp_path / "own.edgefas").write_bytes(b"half a copy")
    rig.wait_until(lambda: cameras()["own model"]["model"]["fault"])
    write_picky(tmp_path / "own.edgefas")
    rig.wait_until(lambda: "own model" in seen_live())
    changed = {name for name, now in cameras().items() if now["model"] != before[name]["model"]}
    assert changed == {"own model"}
    ignored = cameras()["outside the zone"]
    assert ignored["judged"] and not ignored["tracks"] and "outside the zone" not in queued()
