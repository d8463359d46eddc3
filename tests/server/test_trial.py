"""Try it, and another site's page, in headless Chromium with a video file as its camera."""

import base64
import http.server
import shutil
import threading

import cv2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.running import Running
from tests.video import rig
from tests.video.test_site import picky_bundle

WATCH_CAMERAS = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
window.tracks = [];
navigator.mediaDevices.getUserMedia = async (wanted) => {
    const stream = await open(wanted);
    tracks.push(...stream.getTracks());
    await window.permission;
    return stream;
};
"""
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory, portrait):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("chromium is not on PATH")
    camera = tmp_path_factory.mktemp("camera") / "person.y4m"
    with camera.open("wb") as file:
        file.write(b"YUV4MPEG2 W400 H320 F15:1 Ip A1:1 C420mpeg2\n")
        for frame in rig.swaying(portrait, 30):  # The face is off centre, to show a mirrored box.
            frame = cv2.copyMakeBorder(frame, 0, 0, 0, 80, cv2.BORDER_REFLECT_101)
            file.write(b"FRAME\n" + cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420).tobytes())
    switches = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={camera}",
    ]
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=switches)


@pytest.fixture(scope="module")
def other_site():
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), http.server.BaseHTTPRequestHandler
    ) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield site.server_port
        site.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory, other_site):
    """Only its strict level refuses the portrait, and its classes' names hold markup."""
    bundle = picky_bundle()
    names = [g.model_copy(update={"name": MARKUP + g.name}) for g in bundle.description.gaussians]
    bundle.changed(gaussians=names).save(model := tmp_path_factory.mktemp("model") / "a.edgefas")
    running = Running("--model", model, "--allow-origin", f"http://localhost:{other_site}")
    yield running
    running.stop()


@pytest.fixture
def page(browser, server):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.add_init_script(WATCH_CAMERAS)
    page.goto(server.url)
    expect(page.get_by_role("heading", name="Try it")).to_be_visible()
    yield page
    page.close()
    assert errors == []


def shown_live(page):
    return page.locator("#try-view .live")


def cameras(page):
    return page.evaluate("tracks.map((track) => track.readyState)")


def start_camera(page):
    page.get_by_role("button", name="Use the camera").click()
    expect(page.locator("#answer .badge")).to_have_text("✓Live")


def test_a_photograph_gets_its_box_verdict_and_hint(page, portrait):
    expect(page.locator("nav a").first).to_have_text("Try it")
    png = base64.b64encode(cv2.imencode(".png", portrait)[1].tobytes()).decode()
    dropped = page.evaluate_handle(
        """(png) => {
            const dropped = new DataTransfer();
            const bytes = Uint8Array.from(atob(png), (letter) => letter.charCodeAt());
            dropped.items.add(new File([bytes], "a.png", { type: "image/png" }));
            return dropped;
        }""",
        png,
    )
    page.locator(".stage").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.locator("#try-view .box")).to_have_text("✓Live")
    expect(page.locator("#measures")).to_contain_text(MARKUP)

    levels = page.locator("#strictness option")
    assert levels.evaluate_all("(all) => all.map((o) => o.disabled)") == [1, 0, 0]
    page.get_by_label("Strictness").select_option("strict")
    expect(page.locator("#answer .badge")).to_have_text("?Uncertain")

    dark = cv2.imencode(".png", portrait // 10)[1].tobytes()
    for content, shown in ((dark, "Find good, even light."), (b"text", "not an image")):
        page.set_input_files("#file", {"name": "a.png", "mimeType": "image/png", "buffer": content})
        expect(page.locator("#answer")).to_contain_text(shown)
    expect(page.locator("#try-view .box")).to_have_count(0)
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_the_camera_is_followed_and_a_recording_is_verified(page):
    start_camera(page)
    left = page.wait_for_function("() => document.querySelector('#try-view .box')?.style.left")
    assert 43 < float(left.json_value().removesuffix("%")) < 55  # It is about 29% in the frame.
    with page.expect_response("**/v1/verify?*") as answer:
        page.get_by_role("button", name="Record 3 s").click()
        expect(shown_live(page)).to_have_count(0)
    assert answer.value.request.header_value("content-type").startswith("video/")
    assert answer.value.json()["is_live"] and answer.value.json()["best_picture"] is None
    expect(page.locator("#answer")).to_contain_text("LiveFor the person in this recording.")
    assert cameras(page) == ["ended"]


def test_the_camera_stops_when_the_view_is_left_or_hidden(page):
    hide = """(hidden) => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""  # A headless browser never hides a page by itself.
    for leave in (
        page.get_by_role("button", name="Stop the camera").click,
        lambda: [page.evaluate(hide, hidden) for hidden in (True, False)],
        page.get_by_role("link", name="Cameras").click,
    ):
        start_camera(page)
        assert cameras(page)[-1] == "live"
        leave()
        expect(shown_live(page)).to_have_count(0)
        assert set(cameras(page)) == {"ended"}

    page.get_by_role("link", name="Try it").click()
    page.evaluate("() => { window.permission = new Promise((grant) => (window.grant = grant)); }")
    page.get_by_role("button", name="Use the camera").click()
    page.wait_for_function("() => tracks.length === 4")
    page.get_by_role("link", name="Cameras").click()
    expect(page.get_by_text("No cameras")).to_be_visible()
    page.evaluate("() => grant()")
    assert set(cameras(page)) == {"ended"}


def test_a_late_or_failed_answer_is_never_shown_as_live(page):
    start_camera(page)
    held = []
    page.route("**/v1/predict?*", lambda route: held.append(route))
    expect(page.locator("#answer")).to_contain_text("No current verdict")
    page.wait_for_timeout(1100)
    with page.expect_request("**/v1/predict?*"):  # The page has dealt with the late answer by then.
        held[-1].continue_()
    assert shown_live(page).count() == 0
    held[-1].fulfill(status=503, json={"detail": MARKUP})
    expect(page.locator("#answer")).to_contain_text(MARKUP)
    page.unroute_all()
    expect(page.locator("#answer .badge")).to_have_text("✓Live")

    page.evaluate("document.querySelector('video').pause()")  # The camera freezes.
    page.wait_for_timeout(1500)
    assert shown_live(page).count() == 0


@pytest.mark.parametrize("kind", ["video/webm;codecs=vp8", "video/webm;codecs=vp9", "video/mp4"])
def test_an_allowed_sites_page_verifies_what_media_recorder_writes(
    browser, server, other_site, kind
):
    send = """async ([url, mimeType]) => {
        const stream = await navigator.mediaDevices.getUserMedia({ video: true });
        const [recorder, parts] = [new MediaRecorder(stream, { mimeType }), []];
        recorder.ondataavailable = ({ data }) => parts.push(data);
        recorder.start(250);
        await new Promise((done, fail) => {
            Object.assign(recorder, { onstop: done, onerror: ({ error }) => fail(error) });
            setTimeout(() => recorder.stop(), 3000);
            setTimeout(() => fail(new Error("The recorder does not stop.")), 30000);
        });
        const reader = new FileReader();
        reader.readAsDataURL(new Blob(parts, { type: recorder.mimeType }));
        await new Promise((done) => (reader.onload = done));
        const headers = { "Content-Type": "application/json" };
        const body = JSON.stringify({ video: reader.result });
        return (await fetch(`${url}/v1/verify`, { method: "POST", headers, body })).json();
    }"""
    page = browser.new_page()
    page.goto(f"http://localhost:{other_site}")
    decision = page.evaluate(send, [server.url, kind])
    assert decision.get("is_live"), decision
    reaches = "([url, method]) => fetch(url, { method }).then(() => true, () => false)"
    assert not page.evaluate(reaches, [f"{server.url}/v1/status", "GET"])
    page.goto(f"http://127.0.0.1:{other_site}")  # The same site, under a name that is not allowed.
    assert not page.evaluate(reaches, [f"{server.url}/v1/verify", "POST"])
    page.close()
