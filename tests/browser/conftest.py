import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
NO_BACKGROUND_NETWORK_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=NO_BACKGROUND_NETWORK_FLAGS)


@pytest.fixture
def page(browser):
    """A page that fails the test on any script error, and blocks and reports any request to a non-loopback address."""
    errors, page = [], browser.new_page(viewport={"width": 1100, "height": 900}, timezone_id="UTC", locale="en-GB")
    page.route(
        lambda url: not url.startswith("http://127.0.0.1:"),
        lambda route: (errors.append(route.request.url), route.abort()),
    )

    def record_console_error(message):
        is_api_error_response = "Failed to load resource" in message.text and "/static/" not in message.location["url"]
        if message.type == "error" and not is_api_error_response:
            errors.append(message.text)

    page.on("console", record_console_error)
    page.on("pageerror", errors.append)
    yield page
    page.close()
    assert not errors
