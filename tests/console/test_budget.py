"""The usage page shows and sets a user's budget."""

import pytest
from playwright.sync_api import expect

from tests.support.client import ok
from tests.support.model import unique

pytestmark = pytest.mark.slow


def test_a_users_budget_is_set_and_removed(tab, api):
    user = unique("team/user")
    page = tab.open("/usage")
    page.get_by_label("Only this user").fill(user)
    page.get_by_label("Only this user").blur()
    form = page.get_by_role("form", name="Budget")
    expect(form).to_contain_text("has no budget")

    form.get_by_label("Budget in US dollars").fill("2.5")
    form.get_by_label("For each").select_option("day")
    form.get_by_role("button", name="Set budget").click()
    expect(form).to_contain_text("their own budget of $2.50 a day")
    assert ok(api.get(f"/users/{user}/budget"))["max_cost"] == 2.5
    form.get_by_role("button", name="Use the tenant's default").click()
    expect(form).to_contain_text("has no budget")
