import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.running import Running


@pytest.fixture(scope="module")
def plain():
    running = Running()
    yield running
    running.stop()


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []
