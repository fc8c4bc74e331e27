"""Fixtures that drive Chromium. A module that uses `page` must also import `browser`."""

import shutil
from urllib.parse import urlsplit

import pytest
lazy from playwright.sync_api import sync_playwright

from tests.conftest import skip_or_fail

# Without a GPU, WebGL requires the software renderer.
CHROMIUM_ARGUMENTS = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]


# Playwright runs an event loop in this thread until it is closed, so its scope must not exceed one module.
@pytest.fixture(scope="module")
def browser():
    """Launch the Chromium executable on PATH."""
    executable = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if executable is None:
        skip_or_fail("needs chromium on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """Open a page restricted to localhost. An external request or an uncaught error fails the test."""
    errors = []

    def block_request(route):
        errors.append(f"external request: {route.request.url}")
        route.abort()

    context = browser.new_context(viewport={"width": 1000, "height": 700}, reduced_motion="reduce")
    context.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1", "localhost"), block_request)
    new_page = context.new_page()
    new_page.set_default_timeout(60_000)
    new_page.on("pageerror", lambda error: errors.append(str(error)))
    yield new_page
    context.close()
    assert not errors
