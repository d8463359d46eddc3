"""The page, in headless Chromium."""

import http.server
import json
import threading

import cv2
from playwright.sync_api import expect

from edgefas.review.store import ReviewStore
from tests.review.test_reviews import add
from tests.server.test_camera_page import CLOCK
from tests.video import rig

NAMES = [
    "<script>document.title='run'</script>",
    "a/#",
    '<img src=x onerror="document.title=1">',
    "d",
]


def test_from_an_uncertain_face_to_a_new_bundle(page, serve, cli, doubter, tmp_path, portrait):
    video = rig.write_video(tmp_path / "door.mp4", rig.swaying(portrait, 1200), rate=10)
    config, reviews, port = tmp_path / "site.yaml", tmp_path / "reviews", rig.free_port()
    config.write_text(json.dumps({"cameras": dict.fromkeys(NAMES, str(video)), "metrics": port}))
    server = serve("--config", config, "--review", reviews, "--model", doubter)
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    page.add_init_script(CLOCK)
    page.goto(server.url)
    expect(page.locator(".camera h3")).to_have_text(NAMES)
    expect(page.locator(".camera .box").nth(1)).to_have_text("?#1 Uncertain")
    metrics = server.http.get(f"http://127.0.0.1:{port}/metrics").text
    assert all(f"online{{camera={json.dumps(name)}}} 1" in metrics for name in NAMES)

    expect(page.locator("#waiting")).to_have_text("4")
    page.get_by_role("link", name="Review").press("Enter")
    entries = page.locator(".entry")
    expect(entries).to_have_count(4)
    expect(entries.first).to_contain_text("Unfamiliar")
    expect(entries.first.get_by_role("img", name="The face of")).to_be_visible()
    entries.first.get_by_role("textbox").fill("<b>Wax</b>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Marked as <b>wax</b>.")
    page.get_by_role("button", name="Undo").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Undone")
    entries.first.focus()
    for left in (3, 2, 1, 0):  # the focus moves on by itself
        page.keyboard.press("l")
        expect(entries).to_have_count(left)
    assert server.status()["review"]["labels"] == {"live": 4}

    done = cli("calibrate", reviews, "-o", doubter, "--json")
    assert done.status == 0 and done.records[0]["held_back"][0]["faces"] == 5, done.err
    page.get_by_role("link", name="Cameras").press("Enter")
    expect(page.locator(".camera .people").first).to_have_text("✓#1 live")
    assert "offline" not in {event["event"] for event in server.status()["history"]}
    assert page.title() == "edgefas"
    assert all(url.removeprefix("blob:").startswith(server.url) for url in asked)

    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator(".camera .live:visible")).to_have_count(0)


def test_signing_in_and_the_api_page(page, serve):
    server = serve(token="correct-horse-battery")
    page.goto(server.url)
    for token, shown in (("wrong", "not the token"), ("correct-horse-battery", "Drop a photo")):
        page.get_by_label("access token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown)).to_be_visible()
    page.get_by_role("link", name="the API").click()
    expect(page.get_by_text("/v1/predict")).to_be_visible()


def test_another_site_in_the_same_browser(page, serve, tmp_path, portrait):
    store = ReviewStore.create(tmp_path / "reviews")
    add(store, cv2.imencode(".jpg", portrait)[1].tobytes())
    server = serve("--review", tmp_path / "reviews")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), http.server.BaseHTTPRequestHandler
    ) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        attempts = """async (url) => {
            const image = Object.assign(new Image(), { src: `${url}/v1/reviews/pictures/1` });
            const all = [image.decode(), fetch(`${url}/v1/reviews`),
                         fetch(`${url}/v1/reviews/1`, { method: "DELETE" })];
            return (await Promise.allSettled(all)).map((attempt) => attempt.status);
        }"""
        page.goto(f"http://127.0.0.1:{other.server_port}")
        assert page.evaluate(attempts, server.url) == ["rejected"] * 3
        other.shutdown()
    assert store.summary().waiting == 1
