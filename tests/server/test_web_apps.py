"""What a web app needs: JSON bodies, a level of strictness, other origins and a full schema."""

import base64
import json

import cv2
import pytest

from tests.server.running import Running
from tests.video.test_site import write_picky

TOKEN, UPLOAD_TOKEN = "correct-horse-battery", "a-token-for-web-pages"
SITE = "https://app.example"


@pytest.fixture(scope="module")
def photo(portrait):
    return cv2.imencode(".png", portrait)[1].tobytes()


@pytest.fixture(scope="module")
def picky(tmp_path_factory):
    """It allows one other site, and only its strict level refuses the portrait."""
    model = write_picky(tmp_path_factory.mktemp("picky") / "picky.edgefas")
    running = Running("--model", model, "--allow-origin", "HTTPS://App.Example:443/")
    yield running
    running.stop()


def test_json_gets_the_answer_that_the_file_gets(picky, photo):
    expected, text = picky.http.post("/v1/predict", content=photo).json(), base64.b64encode(photo)
    assert expected["faces"][0]["is_live"]
    for spelling in (
        text,
        b"data:image/png;base64," + text,
        b"data:video/webm;codecs=vp8,opus;base64," + text,
        base64.encodebytes(photo),
        base64.urlsafe_b64encode(photo).rstrip(b"="),
    ):
        assert picky.http.post("/v1/predict", json={"image": spelling.decode()}).json() == expected
    untyped = json.dumps({"image": text.decode()})  # as from `fetch` with no Content-Type
    assert picky.http.post("/v1/predict", content=untyped).json() == expected


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{}", 422, "image: Field required"),
        ('{"image": "AAAA", "stricness": "strict"}', 422, "stricness"),
        ('{"image": "AAAA", "image": "AAAA"}', 422, "twice"),
        ('{"image": "AAAA", "strictness": "high"}', 422, "'strict'"),
        ('{"image": "not base64!"}', 422, "neither base64"),
        ('{"image": "\\ud800"}', 422, "neither base64"),
        ('{"image": "AAAA", "\\ud800": 1}', 422, "unicode"),
        ('{"image": "https://app.example/a.jpg"}', 422, "fetches no URL"),
        ('{"image": "blob:https://app.example/1"}', 422, "fetches no URL"),
        ('{"image": {}}', 422, "as a string"),
        ('{"image": "AAAA"}', 400, "not an image"),
        ('{"image": "data:,"}', 422, ";base64,"),
        ('{"image": "AA', 400, "not valid JSON"),
        ('["AAAA"]', 422, "object"),
        pytest.param('{"image": [' + "1," * 100_000 + "1]}", 413, "one string", id="numbers"),
    ],
)
def test_bad_json_is_refused_with_its_cause(picky, body, status, cause):
    answer = picky.http.post("/v1/predict", content=body)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text


def test_a_client_may_raise_the_strictness_but_not_lower_it(picky, photo):
    def ways(level):
        options = {"strictness": level}
        yield {"content": photo, "params": options}
        yield {"files": {"image": photo}, "data": options}
        yield {"json": {"image": base64.b64encode(photo).decode()} | options}

    for level, is_live in (("strict", False), ("balanced", True)):
        for way in ways(level):
            assert picky.http.post("/v1/predict", **way).json()["faces"][0]["is_live"] is is_live
    for way in ways("lenient"):
        answer = picky.http.post("/v1/predict", **way)
        assert answer.status_code == 403 and "cannot lower" in answer.text


def test_a_strict_server_stays_strict(serve, tmp_path, photo):
    server = serve("--model", write_picky(tmp_path / "picky.edgefas"), "--strictness", "strict")
    assert server.status()["model"]["strictness"] == "strict"
    assert not server.http.post("/v1/predict", content=photo).json()["faces"][0]["is_live"]
    assert server.http.post("/v1/predict?strictness=balanced", content=photo).status_code == 403


def test_no_option_is_silently_ignored(picky, photo):
    for path, methods in picky.http.get("/openapi.json").json()["paths"].items():
        for method in methods if path.startswith("/v1") else ():
            answer = picky.http.request(method, path.format(entry=1, number=1) + "?stricness=x")
            assert answer.status_code == 422 and "stricness" in answer.text, path
    for query, form in (
        ("strictness=strict&strictness=balanced", {}),
        ("strictness=strict", {"strictness": "balanced"}),
        ("", {"stricness": "strict"}),
    ):
        answer = picky.http.post(f"/v1/predict?{query}", files={"image": photo}, data=form)
        assert answer.status_code == 422


def from_site(origin=SITE, **more):
    return {"Origin": origin, "Sec-Fetch-Site": "cross-site"} | more


def preflight(server, path, headers):
    asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-trace"}
    return server.http.options(path, headers=headers | asks)


def test_an_allowed_site_can_upload_and_read_any_answer(picky, photo):
    allowed = preflight(picky, "/v1/predict", from_site())
    assert (
        allowed.status_code == 204 and allowed.headers["access-control-allow-headers"] == "x-trace"
    )
    for body, status in ((photo, 200), (b"no picture", 400)):
        answer = picky.http.post("/v1/predict", content=body, headers=from_site())
        assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (status, SITE)
        assert "access-control-allow-credentials" not in answer.headers


@pytest.mark.parametrize(
    ("path", "origin"),
    [
        ("/v1/status", SITE),
        ("/v1/reviews", SITE),
        ("/v1/predict", "http://app.example"),
        ("/v1/predict", f"{SITE}:8443"),
        ("/v1/predict", f"{SITE}.elsewhere.example"),
        ("/v1/predict", "https://www.app.example"),
        ("/v1/predict", "null"),
    ],
)
def test_nothing_else_is_opened_to_other_sites(picky, path, origin):
    method = "POST" if path == "/v1/predict" else "GET"
    headers = from_site(origin)
    for answer in (
        preflight(picky, path, headers),
        picky.http.request(method, path, headers=headers),
    ):
        assert answer.status_code == 403 and "access-control-allow-origin" not in answer.headers


def test_an_allowed_site_must_still_ask_for_localhost(picky, photo):
    headers = from_site(Host="app.example")
    assert preflight(picky, "/v1/predict", headers).status_code == 403
    assert picky.http.post("/v1/predict", content=photo, headers=headers).status_code == 403


def test_an_allowed_site_needs_a_token_and_the_upload_token_shows_no_camera(serve, photo):
    server = serve("--allow-origin", SITE, token=TOKEN, upload_token=UPLOAD_TOKEN)
    assert preflight(server, "/v1/predict", from_site()).status_code == 204
    for token, status in (("wrong", 401), (UPLOAD_TOKEN, 200), (TOKEN, 200)):
        headers = from_site(Authorization=f"Bearer {token}")
        answer = server.http.post("/v1/predict", content=photo, headers=headers)
        assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (status, SITE)
    for path in ("/v1/status", "/v1/picture?camera=a", "/v1/events", "/v1/reviews"):
        answer = server.http.get(path, headers={"Authorization": f"Bearer {UPLOAD_TOKEN}"})
        assert answer.status_code == 401


@pytest.mark.parametrize(
    "origin", ["*", "null", "app.example", "https://*.example", f"{SITE}/login", f"{SITE},{SITE}"]
)
def test_an_origin_that_is_not_exact_is_refused(cli, origin):
    done = cli("serve", "--port=0", "--allow-origin", origin)
    assert done.status == 2 and "--allow-origin takes" in done.err


@pytest.mark.parametrize(("token", "upload_token"), [(None, TOKEN), (TOKEN, TOKEN), (TOKEN, "")])
def test_an_upload_token_that_would_protect_nothing_is_refused(
    cli, monkeypatch, token, upload_token
):
    monkeypatch.setenv("EDGEFAS_UPLOAD_TOKEN", upload_token)
    monkeypatch.setenv("EDGEFAS_TOKEN", token) if token else monkeypatch.delenv(
        "EDGEFAS_TOKEN", False
    )
    done = cli("serve", "--port=0")
    assert done.status == 2 and "_TOKEN" in done.err


def test_the_schema_explains_every_field(picky):
    def fields(node):
        if isinstance(node, dict):
            yield from node.get("properties", {}).items()
            yield from ((each["name"], each) for each in node.get("parameters", ()))
            node = list(node.values())
        for child in node if isinstance(node, list) else ():
            yield from fields(child)

    document = picky.http.get("/openapi.json").json()
    found = list(fields(document))
    assert {"image", "hint", "valid_until", "zone", "strictness"} <= dict(found).keys()
    assert [name for name, field in found if not field.get("description")] == []
    schemas, status = document["components"]["schemas"], picky.status()
    assert "`too_small`: " in schemas["Reason"]["description"]
    assert status.keys() == schemas["Status"]["properties"].keys()
