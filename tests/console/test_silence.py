"""Silent wake-ups in the console's conversation."""

import pytest
from playwright.sync_api import expect

from tests.features.silence.wake_ups import tell, wake
from tests.support.model import script

pytestmark = pytest.mark.slow


def test_a_run_of_silent_wake_ups_is_one_line_that_opens(tab, api):
    session = api.session()
    session.send(script({"text": "I will keep watch."}))
    wake(session), tell(session), wake(session)
    wake(session, {"text": "Your parcel has come."})
    page = tab.open(session.path)
    runs = page.locator("details.silent > summary")
    expect(runs).to_contain_text(["3 silent wake-ups"])
    wake(session)
    expect(runs).to_contain_text(["3 silent wake-ups", "1 silent wake-up"])
    expect(page.locator("article.turn")).to_have_count(2)
    runs.last.click()
    expect(page.locator("article.turn")).to_have_count(3)
    expect(page.locator("details.silent").last).to_contain_text("pass_turn")
