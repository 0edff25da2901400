"""The assistant in `examples/`, in Chromium, with two tabs that each have one stream."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.conftest import QUIET, chromium  # noqa: F401
from tests.console.steps import button, say
from tests.support.client import ok
from tests.support.hosts import under_uvicorn
from tests.support.waiting import until

pytestmark = pytest.mark.slow

HOME = "/agents/v1/sessions/home"
BRIEF = "Today: the dentist at 10:00, and piano at 15:30."
HELLO = "Hello! I follow a script. Ask me for a report."
NOTED = "I have noted your answer about the water bill."


@pytest.fixture
def host(tmp_path, postgres):
    with under_uvicorn("examples.assistant.app:app", "/agents", tmp_path, database_url=postgres.new_database()) as app:
        yield app


@pytest.fixture
def open_tab(chromium, host):  # noqa: F811
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        context = browser.new_context(timezone_id="Asia/Tokyo")

        def open_():
            page, streams, faults = context.new_page(), [], []
            page.on("request", lambda request: "/events" in request.url and streams.append(request.url))
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.goto(host.url)
            expect(page.get_by_role("heading", level=1)).to_have_text("Home")
            return SimpleNamespace(page=page, streams=streams, faults=faults, said=page.get_by_role("log").locator("p"))

        yield open_
        browser.close()


def test_two_tabs_follow_a_brief_an_approval_and_a_report_over_one_stream_each(host, open_tab):
    one = open_tab()
    (brief,) = ok(host.http.get(f"{HOME}/timers"))["data"]
    assert (brief["timezone"], brief["next_at"][11:15]) == ("Asia/Tokyo", "00:0")
    # The real 9:00 must not come in the middle of the test.
    ok(host.http.post(f"{HOME}/timers/brief/pause"))
    two = open_tab()
    links = [tab.page.get_by_role("navigation").get_by_role("link") for tab in (one, two)]
    unread = [each.filter(has_text="Home").get_by_title("Unread replies") for each in links]

    button(one.page, "New conversation").click()
    expect(one.page.get_by_role("heading", level=1)).to_have_text("Untitled")
    say(one.page, "A trip to Kyoto")
    expect(one.said).to_have_text(["A trip to Kyoto", HELLO])
    links[1].filter(has_text="A trip to Kyoto").click()
    expect(two.said).to_have_text(["A trip to Kyoto", HELLO])

    with one.page.expect_response("**/pretend/timers/check"):
        button(one.page, "An hour has passed").click()
    assert until(lambda: ok(host.http.get(f"{HOME}/sends/1"))["stop_reason"]) == "passed"
    button(one.page, "It is 9:00").click()
    for mark in unread:
        expect(mark).to_have_text("1")
    links[0].filter(has_text="Home").click()
    expect(one.said).to_have_text([BRIEF])
    for mark in unread:
        expect(mark).to_have_count(0)

    button(two.page, "An invoice has come").click()
    expect(one.page.get_by_role("group")).to_contain_text("W-204")
    say(one.page, "Good morning")
    expect(one.said).to_have_text([BRIEF, "Good morning", HELLO])
    links[1].filter(has_text="Home").click()
    button(two.page, "Approve").click()
    for tab in (one, two):
        expect(tab.said).to_have_text([BRIEF, "Good morning", HELLO, NOTED])
        expect(tab.page.get_by_role("group")).to_have_count(0)

    say(one.page, "The report, please")
    with two.page.expect_download() as download:
        two.page.get_by_role("link", name="payments.csv").click()
    assert download.value.path().read_text() == "amount\n42.00\n"
    for tab in (one, two):
        expect(tab.page.get_by_role("alert")).to_be_hidden()
        assert (len(tab.streams), tab.faults) == (1, [])
