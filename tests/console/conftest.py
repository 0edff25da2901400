"""Browser fixtures. They last for one module, because other tests cannot run beside Playwright's event loop."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.frontends import chromium, node  # noqa: F401
from tests.support.service import Service
from tests.support.waiting import until

KEY = "sesame-0123456789"

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
_PATIENCE_MS = 30_000
_REPORT_VIOLATIONS = "addEventListener('securitypolicyviolation', (e) => console.error('CSP', e.violatedDirective))"
# A page that is still loading can move a button between Playwright's look and its click. A person would click again.
CLICK_AGAIN = """addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (!button || !event.isTrusted || event.detail !== 1 || !window.clicksAgain) return;
    let hasArrived = false;
    button.addEventListener("click", () => (hasArrived = true), {once: true});
    setTimeout(() => hasArrived || button.click());
}, true); window.clicksAgain = true"""
_COUNT_UNANSWERED = """{
    const realFetch = fetch;
    window.unanswered = 0;
    window.fetch = (...request) => (unanswered++, realFetch(...request).finally(() => unanswered--));
}"""
_STOP = "preact.render(null, document.getElementById('console'))"
_RESTART = f"""async ([key, place]) => {{
    {_STOP};
    sessionStorage.clear();
    sessionStorage.setItem("everloop.key", key);
    location.hash = place;
    await import(`/console/main.js?${{performance.now()}}`);
}}"""


@pytest.fixture(scope="module")
def keyed(postgres, usual_settings, tmp_path_factory):
    settings = usual_settings | {
        "api_key": KEY,
        "outbound_allow": "127.0.0.1",
        "workspace": "true",
        "data_dir": tmp_path_factory.mktemp("data"),
    }
    with Service(database_url=postgres.new_database(), **settings) as running:
        yield running


@pytest.fixture
def api(keyed):
    return keyed.api


class Tab:
    """A page that notes each error, and each request that leaves the service or has the key in its URL."""

    def __init__(self, page, url):
        self.page, self.faults, self.expected, self.deleted = page, [], [], []
        page.set_default_timeout(_PATIENCE_MS)
        page.add_init_script(_REPORT_VIOLATIONS)
        page.add_init_script(CLICK_AGAIN)
        page.add_init_script(_COUNT_UNANSWERED)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda line: line.type == "error" and self.faults.append(f"{line.text} {line.location}"))
        page.on("request", lambda r: (KEY in r.url or not r.url.startswith(url)) and self.faults.append(r.url))
        # The window's name outlives a reload, so the key is given only at the first load.
        page.add_init_script(f"window.name ||= sessionStorage['everloop.key'] = '{KEY}'")
        page.goto(url)

    def open(self, place="/"):
        """Restart the console's script, which costs far less than loading the page again."""
        self.page.evaluate(_RESTART, [KEY, place])
        return self.page

    def lose_answer(self, pattern):
        """Let the next change on a matching route reach the service, and drop its response."""
        lost = []

        def drop(route):
            if route.request.method == "GET" or lost:
                return route.fallback()
            lost.append(route.fetch())
            return route.abort()

        self.expect_error("ERR_FAILED")
        self.page.route(pattern, drop)
        return lost

    def cut_off(self):
        """Refuse every request, and wait out those under way, whose answers would say that the service is back."""
        self.expect_error("ERR_CONNECTION_REFUSED")
        self.page.route("**/v1/**", lambda route: route.abort("connectionrefused"))
        until(lambda: self.page.evaluate("unanswered") == 0)

    def expect_error(self, text):
        """Allow a logged error that contains this text. Chromium logs each request that fails."""
        self.expected.append(text)

    def unexpected_faults(self):
        """Return and clear the unexpected errors. Those about a deleted session may come late, and are ignored."""
        faults, expected, self.faults, self.expected = self.faults, self.expected + self.deleted, [], []
        return [fault for fault in faults if not any(text in fault for text in expected)]


@pytest.fixture(scope="module")
def only_tab(chromium, keyed):  # noqa: F811
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield Tab(browser.new_context(reduced_motion="reduce").new_page(), keyed.url)
        browser.close()


@pytest.fixture
def tab(only_tab):
    only_tab.page.set_viewport_size({"width": 1360, "height": 820})
    yield only_tab
    only_tab.page.unroute_all()
    only_tab.page.evaluate(_STOP)
    assert only_tab.unexpected_faults() == []
