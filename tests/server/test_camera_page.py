"""The camera page as a guard sees it, in headless Chromium."""

import json
import re
import threading
from contextlib import ExitStack

import cv2
import pytest
from playwright.sync_api import expect

from edgefas.bundle import Bundle
from tests.server.running import Running
from tests.toy_stages import TOY, with_limits
from tests.video import rig
from tests.video.web_camera import MotionJpeg

PHONE = {"width": 390, "height": 700}
DATED = re.compile(r"\w+ \d+, 20\d\d, \d+:\d\d:\d\d")
# The page marks slow answers. Its clock runs at `pace`, so that a busy machine makes none slow.
CLOCK = """
    const real = performance.now.bind(performance);
    let last = real();
    Object.assign(window, { pace: 0.01, elapsed: 0 });
    performance.now = () => (window.elapsed += window.pace * (-last + (last = real())));
"""


class Camera(MotionJpeg):
    """Shows a person. It can stall with its connection open, or repeat one picture."""

    def __init__(self, portrait):
        jpegs = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in rig.swaying(portrait, 30)]
        self.flows, self.is_stuck = threading.Event(), False
        self.flows.set()

        def jpeg(index):
            self.flows.wait(60)
            return jpegs[0 if self.is_stuck else 3 * index % 30]

        super().__init__(jpeg, 8, 8)


@pytest.fixture(scope="module")
def door(portrait, tmp_path_factory):
    lenient = with_limits(Bundle.load(TOY), live_logit=-999, spoof_logit=-1000, max_distance=1e9)
    lenient.save(model := tmp_path_factory.mktemp("door") / "model.edgefas")
    with ExitStack() as stack:
        stack.callback((camera := Camera(portrait)).stop)
        stack.callback((server := Running(camera.url, "--model", model)).stop)
        yield server, camera


@pytest.fixture
def tile(page, door):
    page.add_init_script(CLOCK)
    page.goto(door[0].url)
    expect(page.locator(".camera .box:visible")).to_have_text(re.compile(r"✓#\d+ Live"))
    return page.locator(".camera")


def showing(page, text):
    """Waits for a text on the camera, and gives all that the camera showed at that moment."""
    read = """(text) => {
        const card = document.querySelector(".camera");
        return card.innerText.includes(text) && card.innerText;
    }"""
    return page.wait_for_function(read, arg=text).json_value()


def test_a_frozen_picture_never_looks_current(page, tile, door):
    _, camera = door
    camera.is_stuck = True
    expect(tile.locator(".people")).not_to_contain_text("live")
    page.evaluate("elapsed += 11_000")
    expect(tile.locator(".stamp")).to_contain_text("has not changed for")

    camera.is_stuck = False
    camera.flows.clear()
    shown = showing(page, "No new picture for")
    assert "Stalled" in shown and not re.search(r"Online|Nobody in view|\d ms|Live", shown)
    outage = page.locator("#incidents li").first
    expect(outage).to_contain_text("still offline")
    camera.flows.set()
    expect(outage).to_contain_text("back after")
    expect(tile.locator(".scene:not(.old)")).to_be_visible()


def test_a_slow_link_shows_pictures_and_verdicts_with_their_age(page, tile):
    page.evaluate("pace = 1")
    link = page.context.new_cdp_session(page)
    link.send("Network.enable")
    slow = {"offline": False, "latency": 1100, "downloadThroughput": 20_000, "uploadThroughput": -1}
    link.send("Network.emulateNetworkConditions", slow)
    page.wait_for_event("requestfinished", lambda request: "side=240" in request.url)
    expect(tile.locator(".people")).to_have_text(re.compile(r"\d+ s ago: #\d+ live"))
    expect(tile.locator(".stamp")).to_have_text(re.compile(r"This picture is \d+ s old"))
    expect(tile.locator("img")).to_be_visible()
    assert tile.locator(".live:visible").count() == 0


def test_a_silent_server_is_warned_of_wherever_a_phone_has_scrolled(page, tile):
    page.set_viewport_size(PHONE | {"height": 400})
    page.get_by_role("button", name="Attacks and outages").click()
    expect(page.locator(".bar")).not_to_be_in_viewport()
    held = []
    page.route("**/v1/**", lambda route: held.append(route))
    expect(page.locator("#banner")).to_be_in_viewport(ratio=1)
    assert not re.search(r"Online|Nobody|\d ms|ive", showing(page, "Unknown"))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.unroute_all(behavior="ignoreErrors")


def test_a_label_stays_inside_the_frame(page, tile):
    corners = [[x, y, 40, 40] for x in (-20, 300) for y in (-60, 280, 310)]

    def move(route):
        answer = route.fetch()
        tracks = [{"track": 1234, "verdict": "uncertain", "box": box} for box in corners]
        scene = json.dumps(json.loads(answer.headers["x-scene"]) | {"tracks": tracks})
        route.fulfill(response=answer, headers=answer.headers | {"x-scene": scene})

    page.route("**/picture?*", move)
    margins = """() => {
        const frame = document.querySelector(".camera .scene").getBoundingClientRect();
        const labels = [...document.querySelectorAll(".box .badge")];
        const all = labels.map((label) => label.getBoundingClientRect()).filter((b) => b.width);
        return all.length > 1 && all.map((b) =>
            Math.min(b.x - frame.x, b.y - frame.y, frame.right - b.right, frame.bottom - b.bottom));
    }"""
    found = page.wait_for_function(margins).json_value()
    assert len(found) == len(corners) and min(found) >= 0
    page.unroute_all(behavior="ignoreErrors")


def test_an_attack_outlasts_a_restart_and_a_new_token_hides_it(page, serve, tmp_path, clip):
    model, reviews = tmp_path / "wary.edgefas", tmp_path / "reviews"
    with_limits(Bundle.load(TOY), live_logit=1000, spoof_logit=999, max_distance=1e9).save(model)
    arguments = "--model", model, "--port", rig.free_port(), clip
    server = serve(*arguments, "--review", reviews, token="the-first-long-token\n")

    def sign_in(token):
        page.get_by_label("access token").fill(token)
        page.keyboard.press("Enter")

    page.goto(server.url)
    sign_in(" the-first-long-token ")
    attack = page.locator("#incidents li")
    expect(attack).to_contain_text("Spoof")
    expect(attack.locator("img")).to_be_visible()
    expect(page.locator(".camera .state")).to_contain_text("Finished")
    expect(page.locator("#events li").first).to_contain_text("Finished")
    assert all(map(DATED.search, page.locator("#model, .log time").all_inner_texts()))
    first = attack.locator("time").inner_text()

    server.process.terminate()
    assert server.process.wait() == 0
    serve(*arguments, "--incidents", reviews / "incidents.sqlite3", token="the-second-long-token")
    expect(page.get_by_text("token has changed")).to_be_visible()
    assert "clip.mp4" not in page.content()
    sign_in("the-second-long-token")
    expect(attack.last).to_contain_text(first)
    assert attack.locator("img").count() == 0  # The review queue is off in this run.

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("access token")).to_be_visible()
    assert "clip.mp4" not in page.content() and page.evaluate("sessionStorage.length") == 0


def test_a_damaged_list_stops_no_camera(page, serve, tmp_path, clip):
    (damaged := tmp_path / "list").write_bytes(b"half a copy" * 99)
    server = serve(clip, "--model", TOY, "--incidents", damaged)
    page.goto(server.url)
    expect(page.locator("#banner")).to_contain_text("will be lost at a restart")
    expect(page.locator(".camera .state")).to_contain_text("Finished")
    assert server.status()["cameras"][0]["judged"] == 60
