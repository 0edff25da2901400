"""The files that a tool attaches, in the console's chat."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import REFUSED, say
from tests.features.files.reports import REPORT, TABLE, asks_for_report
from tests.support.model import calls, script

pytestmark = pytest.mark.slow


def test_a_replys_file_is_shown_once_and_saved_and_so_is_a_failed_sends(tab, api):
    session = api.session(REPORT)
    session.start(script(calls("make_report", name="<b>early.html", size=25_000), {"fail": [REFUSED]}))
    session.wait()
    page = tab.open(f"/sessions/{session.id}")
    say(page, asks_for_report())
    expect(page.locator(".turn footer")).to_have_count(2)
    files = page.get_by_role("group", name="Files").get_by_role("button")
    expect(files).to_have_text(["<b>early.html · 25 kB", "report.csv · 17 bytes"])
    with page.expect_download() as saved:
        files.last.click()
    assert (saved.value.suggested_filename, saved.value.path().read_bytes()) == ("report.csv", TABLE)
