"""The console gives a new session the browser's time zone."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import panel, replies, say
from tests.support.client import ok

pytestmark = pytest.mark.slow


def test_a_new_chat_gets_the_browsers_time_zone_and_shows_it(tab, api):
    tab.page.context.new_cdp_session(tab.page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    say(page := tab.open("/"), "Hello.")
    expect(replies(page)).to_have_count(1)
    assert [session["timezone"] for session in ok(api.get("/sessions"))["data"]] == ["Asia/Tokyo"]
    expect(panel(page, "Context")).to_contain_text("Asia/Tokyo")
