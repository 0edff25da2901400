"""The files that a tool attaches, in the console."""

import pytest
from playwright.sync_api import expect

from tests.console.agents import card, field, stored
from tests.console.steps import REFUSED, button, say
from tests.features.files.reports import REPORT, TABLE, asks_for_report
from tests.support.client import ok
from tests.support.model import calls, script
from tests.workflows.runs import Run, tool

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


def test_a_workflow_run_lists_the_files_of_its_steps(tab, api):
    (run := Run(api, tool(REPORT, {}))).end()
    page = tab.open(f"/workflows/{run.id}")
    with page.expect_download() as saved:
        page.get_by_role("group", name="Files").get_by_role("button", name="report.csv").click()
    assert saved.value.path().read_bytes() == TABLE


def test_the_editor_makes_an_http_tool_attach_its_answer(tab, api, model):
    page = tab.open(agent := stored(api, tools=[model.endpoint().tool()]))
    (summaries := card(page, "act").locator("summary")).first.click()
    summaries.last.click()
    field(card(page, "act"), "Gives the user a file").select_option("true")
    button(page, "Save").click()
    expect(field(page, "Version")).to_have_value("2")
    assert ok(api.get(agent))["spec"]["tools"][0]["attach"] is True
