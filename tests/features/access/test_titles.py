"""A model that writes titles needs a grant, and keeps to the limits on cost."""

import pytest

from tests.features.access.test_budgets import not_at_midnight  # noqa: F401
from tests.inbox.test_titles import wait_until_done
from tests.support.client import problem
from tests.support.model import script


def test_the_model_for_titles_needs_a_grant(tenant):
    problem(tenant.api.put("/agents/support", json={"titles": {"model": "priced"}}), 403, "not_granted")


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["agent", "user", None])
def test_no_title_is_written_once_the_money_is_spent(guarded, tenant, limit):
    budget = {"user_budget": {"max_cost": 1e-6, "period": "month"}} if limit == "user" else {}
    tenant.set(grants={"models": ["*"]}, limits=budget)
    tenant.agent(model="priced", titles={}, limits={"max_cost_per_day": 1e-6} if limit == "agent" else {})
    session = tenant.api.session(session={"agent": "support", "user": "ann"})
    session.send(script({"text": "Hello."}))
    wait_until_done(guarded, session)
    assert ("title" in [charge["source"] for charge in tenant.api.all("/usage/charges")]) == (limit is None)
