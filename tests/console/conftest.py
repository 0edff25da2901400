"""Playwright keeps an event loop in its thread, which other tests cannot share, so these last for one module."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.service import Service

KEY = "sesame-0123456789"

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_PATIENCE_MS = 30_000
_REPORT_VIOLATIONS = "addEventListener('securitypolicyviolation', (e) => console.error('CSP', e.violatedDirective))"


@pytest.fixture(scope="module")
def chromium():
    if not (program := next(filter(None, map(shutil.which, _PROGRAMS)), None)):
        give_up = pytest.fail if os.environ.get("TEST_EVERYTHING") == "1" else pytest.skip
        give_up("the console's tests need Chromium on PATH")
    return program


@pytest.fixture(scope="module")
def keyed(chromium, postgres, usual_settings, tmp_path_factory):
    settings = usual_settings | {
        "api_key": KEY,
        "outbound_allow": "127.0.0.1",
        "workspace": "true",
        "data_dir": tmp_path_factory.mktemp("data"),
    }
    with Service(database_url=postgres.new_database(), **settings) as running:
        yield running


@pytest.fixture(scope="module")
def window(chromium, keyed):
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        yield browser.new_context(base_url=keyed.url, reduced_motion="reduce")
        browser.close()


class Tab:
    """A page that notes each error, and each request that leaves the service or has the key in its URL."""

    def __init__(self, page, url):
        self.page, self.faults, self.expected = page, [], []
        page.set_default_timeout(_PATIENCE_MS)
        page.set_viewport_size({"width": 1360, "height": 820})
        page.add_init_script(_REPORT_VIOLATIONS)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        page.on("request", lambda r: (KEY[-10:] in r.url or not r.url.startswith(url)) and self.faults.append(r.url))

    def open(self, place=""):
        self.page.add_init_script(f"sessionStorage.setItem('everloop.key', '{KEY}')")
        self.page.goto(f"/#{place}")
        return self.page

    def expect_error(self, text):
        """Chromium logs each request that fails."""
        self.expected.append(text)


@pytest.fixture
def tab(window, keyed):
    opened = Tab(window.new_page(), keyed.url)
    yield opened
    opened.page.close()
    assert [fault for fault in opened.faults if not any(text in fault for text in opened.expected)] == []
