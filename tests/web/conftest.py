"""A browser page that fails its test on any script error, policy breach or foreign request."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.model_server import ModelServer
from tests.support.service import PATIENCE, SHOP, serving
from tests.web.browser import NAMES, chromium, installed


# Not for the session: Playwright keeps an event loop, which would stop other tests' own.
@pytest.fixture(scope="package")
def browser():
    if not installed():
        pytest.skip(f"No browser: none of {', '.join(NAMES)} is on the PATH.")
    expect.set_options(timeout=PATIENCE * 1000)
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1440, "height": 900}, reduced_motion="reduce")
    context.set_default_timeout(PATIENCE * 1000)
    page = context.new_page()
    faults, page.requests = [], []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda said: "Failed to load" in said.text or faults.append(said.text))
    page.on("request", lambda request: page.requests.append(request))
    yield page
    context.close()
    assert faults == []
    assert [r.url for r in page.requests if not r.url.startswith("http://127.0.0.1:")] == []


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def serve():
    """Starts a service with the shop's tools and those given, for the rest of the test."""
    with ExitStack() as stack:
        yield lambda model=None, tools=(), **settings: stack.enter_context(
            serving(model, [SHOP, *tools], **settings)
        )
