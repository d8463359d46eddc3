"""The review page, where a wrong label teaches the model, in headless Chromium."""

import time

import cv2
import pytest
from playwright.sync_api import expect

from edgefas.review.store import ReviewStore, StoredPicture, UncertainTrack
from tests.server.running import Running
from tests.toy_stages import TOY
from tests.video import rig

LABEL = "**/reviews/*/label"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    server = Running("--review", folder, "--model", TOY)
    yield server, ReviewStore.create(folder)
    server.stop()


@pytest.fixture
def store(served):
    _, store = served
    for entry in store.entries(True, 99) + store.entries(False, 99):
        store.delete(entry.id)
    return store


@pytest.fixture
def show(page, served, store, portrait):
    """Queues entries and opens the page. It gives the cards, and the entries in the same order."""
    picture = StoredPicture(cv2.imencode(".jpg", portrait[::4, ::4])[1].tobytes(), (45, 15, 22, 28))

    def show(count):
        tracks = (
            UncertainTrack(time.time(), "door", n, "ambiguous", "live", 0.6) for n in range(count)
        )
        entries = [store.add(track, [picture]) for track in tracks]
        page.goto(f"{served[0].url}/#review")
        cards = page.locator(".entry")
        expect(cards).to_have_count(min(count, 12))
        cards.first.focus()
        return cards, entries[::-1]

    return show


def test_slow_saves_and_lost_answers(page, show, store):
    cards, (first, second, third) = show(3)
    held = []
    page.route(LABEL, lambda route: held.append(route), times=1)
    page.keyboard.press("2")
    expect(cards.first).to_contain_text("Saving")
    page.keyboard.press("l")
    rig.wait_until(lambda: page.title() and held)
    held[0].continue_()
    expect(cards).to_have_count(2)
    assert store.labels([first, second]) == {first: "replay", second: None}

    page.route(LABEL, lambda route: (route.fetch(), route.abort()), times=1)
    page.keyboard.press("1")
    expect(page.get_by_role("status")).to_contain_text("Marked as print.")
    assert store.labels([second, third]) == {second: "print", third: None}


def test_the_keyboard_alone_empties_the_queue(page, show, store):
    cards, entries = show(14)
    status = page.get_by_role("status")
    for word, answer in (
        (" Live", "not a kind"),
        ("real", "means a live"),
        ("Acetate.", "as acetate."),
    ):
        cards.first.get_by_role("textbox").fill(word)
        page.keyboard.press("Enter")
        expect(status).to_contain_text(answer)
    expect(cards.first.get_by_role("button", name="Acetate")).to_be_visible()
    page.keyboard.press("u")
    expect(status).to_contain_text("Undone")
    assert store.summary().labels == {}
    store.label(entries[-1], "acetate")
    for track in range(13, 0, -1):
        expect(page.get_by_label(f"door #{track}", exact=True)).to_be_focused()
        page.keyboard.press("1" if track > 1 else "4")
    expect(cards).to_have_count(0)
    assert store.summary().labels == {"acetate": 1, "print": 12, "spoof": 1}

    page.get_by_role("button", name="Labelled").click()
    page.get_by_label("Only this label").select_option("acetate")
    expect(cards.locator("h3")).to_have_text(["door #0"])


def test_a_stale_tab_changes_nothing_of_anothers(page, show, store):
    cards, (first, second, third) = show(3)
    status = page.get_by_role("status")
    page.route("**/reviews/labels?*", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    store.label(first, "replay")
    page.keyboard.press("l")
    expect(status).to_contain_text("Not saved. Someone else has marked this entry as replay")
    page.keyboard.press("l")  # It takes "Change it" to overrule them.

    cards.nth(1).press("l")
    expect(status).to_contain_text("Marked as live.")
    store.label(second, "mask")
    page.keyboard.press("u")
    expect(status).to_contain_text("Not undone")
    assert store.labels([first, second]) == {first: "replay", second: "mask"}

    expect(cards.last.locator("img")).to_have_count(2)
    page.get_by_role("link", name="Cameras").click()
    store.delete(third)
    page.unroute("**/reviews/labels?*")
    expect(cards.last.locator("img")).to_have_count(0)


def test_an_outage_shows_nothing_false_and_mends_itself(page, show, store):
    page.route("**/pictures/*", lambda route: route.abort())
    cards, (_, second) = show(2)
    expect(cards.first).to_contain_text("The picture did not load")
    expect(cards.first).to_contain_text("could not tell a live person from an attack")
    page.unroute("**/pictures/*")
    expect(cards.first.get_by_role("img", name="The face of")).to_be_visible()

    store.label(second, "live")
    page.route("**/v1/**", lambda route: route.abort())
    page.get_by_role("button", name="Labelled").click()
    expect(page.get_by_text("The entries did not load")).to_be_visible()
    assert cards.count() == 0
    page.unroute("**/v1/**")
    expect(cards.locator("h3")).to_have_text(["door #0"])
