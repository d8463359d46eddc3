"""POST /v1/verify."""

import asyncio
import base64
import json
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest
from fastapi import HTTPException

import edgefas
from edgefas.server import judging
from edgefas.server.bodies import MAX_FRAMES, VerifyBody
from edgefas.server.verifier import MAX_SECONDS, MAX_VIDEO_FRAMES, Verifier
from tests.server.running import Running
from tests.toy_stages import TOY
from tests.video import rig
from tests.video.test_site import picky_bundle, write_picky


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Running("--model", write_picky(tmp_path_factory.mktemp("picky") / "picky.edgefas"))
    yield running
    running.stop()


@pytest.fixture(scope="module")
def toy():
    return edgefas.Detector(picky_bundle(), "cpu", threads=1)


@pytest.fixture(scope="module")
def frames(portrait):
    return [cv2.imencode(".png", frame)[1].tobytes() for frame in rig.swaying(portrait, 20)]


@pytest.fixture(scope="module")
def slow_frames():
    """Within every limit, but many seconds of work."""
    return [cv2.imencode(".png", np.zeros((2160, 3840, 3), np.uint8))[1].tobytes()] * MAX_FRAMES


def text(content):
    return base64.b64encode(content).decode()


def as_json(decision):
    return json.loads(json.dumps(decision.to_dict())) | {"best_picture": None}


def test_a_video_gets_the_python_apis_decision_however_it_is_sent(server, clip, toy):
    video, expected = clip.read_bytes(), as_json(edgefas.verify(clip, toy))
    assert expected["is_live"]
    for way in (
        {"content": video},
        {"files": {"video": video}, "data": {"frames": ""}},
        {"json": {"video": f"data:video/mp4;base64,{text(video)}"}},
    ):
        assert server.http.post("/v1/verify", **way).json() == expected
    described = server.http.get("/openapi.json").json()["components"]["schemas"]["Verification"]
    assert described["properties"].keys() == expected.keys()


def test_frames_get_the_python_apis_decision(server, frames, toy):
    expected = as_json(edgefas.verify(frames, toy, fps=15))
    assert expected["is_live"]
    for way in (
        {"files": [("frames", frame) for frame in frames], "data": {"fps": "15"}},
        {"files": [(f"picture{n}", frame) for n, frame in enumerate(frames)], "params": "fps=15"},
        {"json": {"frames": list(map(text, frames)), "fps": 15}},
    ):
        assert server.http.post("/v1/verify", **way).json() == expected


def test_the_curl_commands_in_the_docs(server, clip, frames, tmp_path):
    shutil.copy(clip, tmp_path / "selfie.mp4")
    for number, frame in enumerate(frames):
        (tmp_path / f"frame{number:02}.jpg").write_bytes(frame)
    page = (Path(__file__).parents[2] / "docs" / "http.md").read_text()
    (block,) = re.findall(r"```bash\n(.*?)```", page, re.S)
    for line in block.replace("http://127.0.0.1:8000", f"{server.url}").splitlines():
        output = subprocess.check_output(["bash", "-c", f"{line} --noproxy '*'"], cwd=tmp_path)
        assert json.loads(output)["is_live"], output


def test_the_face_is_returned_only_if_it_is_asked_for_and_live(server, clip, toy):
    def picture(query):
        answer = server.http.post(f"/v1/verify?{query}", content=clip.read_bytes())
        return answer.json()["best_picture"]

    assert picture("") is picture("best_picture=true&strictness=strict") is None
    png = base64.b64decode(picture("best_picture=true").removeprefix("data:image/png;base64,"))
    crop = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)
    assert np.array_equal(crop, edgefas.verify(clip, toy).best_picture)


def test_one_picture_or_a_late_second_person_is_not_live(server, frames, portrait):
    # The frames keep one size, since a new size is a reason of its own.
    wide = (np.hstack([f, f * (n >= 20)]) for n, f in enumerate(rig.swaying(portrait, 24)))
    joined = [cv2.imencode(".png", frame)[1].tobytes() for frame in wide]
    for sent, reason in (([frames[0]] * 40, "frozen"), (joined, "several_faces")):
        answer = server.http.post("/v1/verify", json={"frames": list(map(text, sent)), "fps": 15})
        assert (answer.json()["is_live"], answer.json()["reason"]) == (False, reason)


def test_bad_recordings_are_refused_with_their_cause(server, clip, frames, tmp_path):
    def blank(name, count, rate, size=(64, 64), **codec):
        pictures = [np.zeros((*size, 3), np.uint8)] * count
        return {"content": rig.write_video(tmp_path / name, pictures, rate, **codec).read_bytes()}

    video, one = clip.read_bytes(), text(frames[0])
    large = text(cv2.imencode(".png", np.zeros((3000, 4000), np.uint8))[1].tobytes())
    playlist = f"ffconcat version 1.0\nfile '{clip}'\n".encode()
    for way, status, cause in (
        ({"content": b""}, 400, "empty"),
        ({"content": frames[0]}, 400, "not a video"),
        ({"content": playlist}, 400, "not a video"),
        ({"content": video[: len(video) // 2]}, 400, "damaged"),
        ({"content": video, "params": "strictness=lenient"}, 403, "cannot lower"),
        ({"content": video, "params": "fps=30"}, 422, "not with a video"),
        ({"json": {}}, 422, "either"),
        ({"json": {"video": one, "frames": [one], "fps": 5}}, 422, "either"),
        ({"json": {"frames": [one]}}, 422, "`fps`"),
        ({"json": {"frames": [], "fps": 5}}, 422, "at least 1"),
        ({"json": {"frames": [one], "fps": 0}}, 422, "fps"),
        ({"json": {"frames": [one, "AAAA"], "fps": 5}}, 400, "Frame 2"),
        ({"json": {"frames": [large], "fps": 5}}, 413, "pixels"),
        ({"json": {"frames": ["AAAA"] * (MAX_SECONDS + 2), "fps": 1}}, 413, f"{MAX_SECONDS} s"),
        ({"json": {"frames": ["AAAA"] * (MAX_FRAMES + 1), "fps": 30}}, 413, f"{MAX_FRAMES}"),
        ({"files": [("frames", b"x")] * (MAX_FRAMES + 1)}, 413, f"{MAX_FRAMES}"),
        (blank("long.mkv", MAX_SECONDS + 2, 1), 413, f"{MAX_SECONDS} s"),
        (blank("fast.mp4", MAX_VIDEO_FRAMES + 1, 240), 413, "frames"),
        (blank("large.mp4", 1, 30, (2400, 4096)), 413, "pixels"),
    ):
        answer = server.http.post("/v1/verify", **way)
        assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text


def test_a_long_video_is_refused_before_any_frame_is_judged(tmp_path):
    video = rig.write_video(tmp_path / "long.mp4", [np.zeros((64, 64, 3), np.uint8)] * 20, 1)
    (closed := edgefas.Detector(TOY, "cpu")).close()
    with pytest.raises(edgefas.InputError, match="past the limit"):
        asyncio.run(Verifier(1).decide(VerifyBody(video=video.read_bytes()), closed))


def test_slow_recordings_delay_no_picture_and_stop_when_their_clients_leave(
    server, slow_frames, frames, clip
):
    def verify():
        return server.http.post("/v1/verify", content=clip.read_bytes(), timeout=20).status_code

    body = json.dumps({"frames": list(map(text, slow_frames)), "fps": 30}).encode()
    head = f"POST /v1/verify HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(judging.MAX_RECORDINGS):
            address = "127.0.0.1", server.http.base_url.port
            stack.enter_context(socket.create_connection(address)).sendall(head.encode() + body)
        assert verify() == 429
        assert server.http.post("/v1/predict", content=frames[0]).json()["faces"][0]["is_live"]
        assert verify() == 429
        assert psutil.Process(server.process.pid).open_files() == []
    rig.wait_until(lambda: verify() == 200)


def test_a_recording_that_takes_too_long_is_given_up(slow_frames, toy, monkeypatch, portrait):
    monkeypatch.setattr(judging, "DECISION_SECONDS", 0.5)
    verifier, stays = Verifier(1), SimpleNamespace(receive=lambda: asyncio.Event().wait())
    work = verifier.decide(VerifyBody(frames=slow_frames, fps=30), toy)
    with pytest.raises(HTTPException, match="503"):
        asyncio.run(judging._while_awaited(stays, work))
    assert verifier._threads.submit(lambda: "free").result(5) == "free"
    assert toy.predict(portrait)[0].is_live
