"""An end user edits a call only where its approval says so, and sees an edit only of a call that they may see."""

import json

import pytest

from tests.loop.test_edits import answering
from tests.support.client import Session, ok, problem
from tests.support.model import calls, script


def asked(tenant, tool):
    tenant.agent(tool)
    session = tenant.user().session(session={"agent": "support"})
    return session, session.send(script(calls("act", amount=20)))["pending"][0]


@pytest.mark.parametrize(
    "policy", [{"approval": {"by": "user"}}, {"approval": {"by": "user", "edit_by": "user"}, "private": True}]
)
def test_a_user_who_may_approve_may_not_edit(tenant, model, policy):
    session, pending = asked(tenant, (shop := model.endpoint()).tool(**policy))
    problem(answering(session, pending, arguments={"amount": 2000}), 403, "operators_only")
    assert shop.bodies() == []


def test_a_user_edits_where_the_approval_allows_it(tenant, model):
    session, pending = asked(tenant, (shop := model.endpoint()).tool(approval={"by": "user", "edit_by": "user"}))
    assert pending["edit_by"] == "user"
    ok(answering(session, pending, arguments={"amount": 15}))
    edit = session.messages("tool")[0]["edit"]
    assert (shop.bodies(), edit["by"], json.loads(edit["after"])) == ([{"amount": 15}], "user:ann", {"amount": 15})


def test_an_operators_edit_of_a_hidden_call_stays_hidden_when_its_error_is_public(tenant, model):
    shop = model.endpoint(status=400, reply=json.dumps({"public_error": "Too late."}))
    session, pending = asked(tenant, shop.tool(approval=True))
    Session(tenant.api, session.id).approve(pending, arguments={"amount": "the edit"})
    assert session.texts("tool") == ["Too late."] and "the edit" not in str([session.messages(), session.events()])
