"""An operator can see what became of a trigger's deliveries, and which inputs were events."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.features.triggers.senders import Sender
from tests.support.client import ok
from tests.support.model import unique

pytestmark = pytest.mark.slow


def test_a_refusal_says_why_and_an_accepted_delivery_leads_to_its_event(tab, keyed, tmp_path):
    sender = Sender(SimpleNamespace(api=keyed.api, service=keyed), name := unique("orders"), agent="default")
    session = ok(sender.post({"order": unique(), "note": "<b>Paid</b>"}))["session_id"]
    sender.post({})
    (page := tab.open("/triggers")).get_by_role("link", name=name).click()
    refused = page.locator("main").get_by_role("listitem").filter(has_text="refused")
    expect(refused).to_contain_text("no text or number for {{ payload.order }}")
    page.screenshot(path=tmp_path / "deliveries.png")
    page.locator("main").get_by_role("link", name=session).click()
    expect(page.locator(".woken .tag")).to_have_text("event")
    expect(page.locator(".woken")).to_contain_text("<b>Paid</b>")
    page.screenshot(path=tmp_path / "event.png")
