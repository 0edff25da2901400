import pytest
from playwright.sync_api import expect

from tests.console.steps import button, panel, replies
from tests.support.model import script

pytestmark = pytest.mark.slow


def test_a_named_timer_shows_its_zone_jitter_and_pause_and_leads_to_its_last_run(tab, api):
    session = api.session(session={"timezone": "Asia/Tokyo"})
    timers = panel(page := tab.open(session.path), "Timers")
    button(timers, "Add a timer").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("radio", name="Cron").check()
    fields = {"Input": script({"text": "Good morning."}), "Cron line": "0 9 29 2 *", "Name": "brief", "Jitter": "600"}
    for label, value in fields.items():
        dialog.get_by_label(label, exact=True).fill(value)
    dialog.get_by_label("Open a new session for each run").check()
    dialog.get_by_label("Decline its questions and approvals at once").check()
    button(dialog, "Add").click()
    for text in ("brief", "0 9 29 2 * (Asia/Tokyo, as the session)", "jitter 600 s", "opens a new session"):
        expect(timers.get_by_text(text, exact=True)).to_be_visible()
    expect(timers.get_by_text("unattended", exact=True)).to_be_visible()
    button(timers, "Pause the timer").click()
    expect(timers.locator(".status")).to_have_text(["paused"])
    button(timers, "Fire now").click()
    expect(timers.get_by_role("link", name="Last run")).to_be_visible()
    timers.get_by_role("link", name="Last run").click()
    expect(replies(page)).to_have_text(["Good morning."])
