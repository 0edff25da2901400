"""An operator can see which conversations their users have not read."""

import pytest
from playwright.sync_api import expect

from tests.inbox.feeds import Feed, mark
from tests.support.model import unique

pytestmark = pytest.mark.slow


def test_the_list_counts_unread_replies_and_opening_a_session_marks_nothing(tab, keyed, tmp_path):
    session = Feed(keyed.api).session(session={"title": (title := unique("trip"))})
    for text in ("One.", "Two.", "Three."):
        session.send(text)
    mark(session, 1)
    page = tab.open(f"/sessions/{session.id}")
    expect(page.locator("main")).to_contain_text("Three.")
    expect(page.get_by_role("list", name="Sessions").get_by_role("link", name=title)).to_contain_text("2 unread")
    page.screenshot(path=tmp_path / "unread.png")
    assert session.get()["unread"] == 2
