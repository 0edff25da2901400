"""Deferring a send changes neither who may answer its calls nor what an end user sees of them."""

import json

import pytest

from tests.features.access.people import Tenant
from tests.loop.children.test_deferral import approval_of, wake
from tests.loop.children.test_tasks import told
from tests.support.client import Session, ok, problem
from tests.support.model import calls

pytestmark = pytest.mark.slow


def waiting_past_a_message(tenant, step, *tools):
    """Return a session as its user and its operator see it, after the user has written past a wake-up's wait."""
    tenant.agent(*tools)
    user = tenant.user()
    own = Session(user, ok(user.post("/sessions", json={"agent": "support"}), 201)["id"])
    wake(operators := Session(tenant.api, own.id), step)
    before = own.get()["pending"]
    own.assert_still_works()
    assert [call | {"child_id": None} for call in own.get()["pending"]] == before
    return own, operators


def test_a_user_approves_their_deferred_call_and_gets_the_reply(tenant, guarded, model):
    act = model.endpoint(reply="Paid.")
    own, _ = waiting_past_a_message(tenant, calls("act", n=1), act.tool(approval={"by": "user"}, public=True))
    (asked,) = own.get()["pending"]
    for stranger in (tenant.user("bob"), Tenant(guarded).api):
        problem(Session(stranger, own.id).post("/resume", answers=[approval_of(asked)]), 404, "session_not_found")
    assert own.approve(asked)["output_text"] and told(own)[0].endswith("Paid.")
    assert [call["headers"]["everloop-approved-by"] for call in act.calls()] == ["user:ann"]


def test_an_operators_deferred_call_stays_theirs_and_hidden_even_beside_a_public_one(tenant, model):
    hidden, shown = model.endpoint("audit", reply="classified"), model.endpoint("act")
    step = {"tools": [{"name": "audit", "args": {"of": "classified"}}, {"name": "act", "args": {}}]}
    own, operators = waiting_past_a_message(tenant, step, hidden.tool(approval=True), shown.tool(public=True))
    (asked,) = own.get()["pending"]
    problem(own.post("/resume", answers=[approval_of(asked)]), 403, "operators_only")
    operators.approve(asked)
    assert "classified" in told(operators)[0]
    seen = json.dumps([own.get(), own.get("/sends"), own.messages(), own.events()])
    assert "classified" not in seen and "audit" not in seen


@pytest.mark.parametrize(("is_public", "shown"), [(True, "Call 1:\nPaid.\n\nCall 2:\nMailed."), (False, "<private>")])
def test_a_users_task_shows_the_results_of_all_its_calls_or_of_none(tenant, model, is_public, shown):
    pay, mail = model.endpoint("pay", reply="Paid."), model.endpoint("mail", reply="Mailed.")
    tools = pay.tool(approval=True, public=is_public), mail.tool(public=True)
    own, operators = waiting_past_a_message(tenant, calls("pay", "mail"), *tools)
    operators.approve(*own.get()["pending"])
    (task,) = Session(tenant.user(scopes=["tasks"]), own.id).get("/tasks")["data"]
    assert task["result"]["text"] == shown
