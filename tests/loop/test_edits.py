"""An approver can edit a call. Both versions are kept, and the edit passes the same checks as the original."""

import json

import pytest

from tests.loop.children.test_subagents import SUBAGENTS
from tests.support.client import Session, ok, problem
from tests.support.model import calls, script
from tests.support.waiting import until
from tests.tools.mcp.test_connections import Loose
from tests.tools.peers import running_site

REFUND = {
    "type": "object",
    "properties": {"amount": {"type": "integer", "minimum": 1}, "order": {"type": "string"}},
    "required": ["amount"],
}
NOTE = 'An approver changed your arguments: they set {"amount":15}'


@pytest.fixture
def shop(model):
    return model.endpoint(reply="Refunded.")


@pytest.fixture
def guard():
    """A `tool.before` hook that answers with what `guard.rule` returns for the arguments."""
    with running_site() as site:
        site.on_post = lambda event, _: (200, {}, json.dumps(site.rule(event["arguments"])).encode())
        site.hook = {"point": "tool.before", "url": site.url}
        yield site


def refund_of_20(api, shop, approval=True, *others, **agent):
    session = api.session(shop.tool(approval=approval, parameters=REFUND), *others, **agent)
    session.input = script(calls("act", amount=20), {"text": "Done."})
    session.send(session.input)
    return session, until(lambda: session.get()["pending"])[0]


def answering(session, pending, **fields):
    answer = {"tool_call_id": pending["tool_call_id"], "approve": True, **fields}
    return session.post("/resume", answers=[answer], stream=False)


def versions(session):
    edits = [message["edit"] for message in session.messages() if message["edit"]]
    return [(json.loads(edit["before"]), json.loads(edit["after"])) for edit in edits]


def test_the_edit_runs_and_the_model_the_log_and_copies_all_have_it(api, model, shop):
    session, pending = refund_of_20(api, shop)
    assert session.approve(pending, arguments={"amount": 15})["status"] == "completed"
    problem(answering(session, pending, arguments={"amount": 16}), 409, "nothing_to_resume")

    assert shop.bodies() == [{"amount": 15}] and shop.calls()[0]["headers"]["everloop-approved-by"]
    assert NOTE in model.requests(session.input)[-1]["messages"][-1]["content"]
    _, asked, result, _ = session.messages()
    assert (json.loads(asked["tool_calls"][0]["arguments"]), result["text"]) == ({"amount": 20}, "Refunded.")
    copies = ok(session.post("/fork"), 201), ok(api.post("/sessions/import", json=session.get("/export")), 201)
    for each in (session, *(Session(api, copy["id"]) for copy in copies)):
        assert versions(each) == [({"amount": 20}, {"amount": 15})]
    session.send(script(calls("recall_message", seq=result["seq"])))
    assert NOTE in session.texts("tool")[-1]


def test_a_bad_edit_is_refused_and_the_call_still_waits(api, shop):
    session, pending = refund_of_20(api, shop)
    for arguments in ({"amount": 0}, {}, {"amount": "many"}, [15], '{"amount": 15}'):
        assert "answers.0.arguments" in str(
            problem(answering(session, pending, arguments=arguments), 422, "invalid_request")
        )
    problem(answering(session, pending, approve=False, arguments={"amount": 1}), 422, "invalid_request")
    assert session.get()["pending"] == [pending]
    session.approve(pending, arguments={"amount": 20})
    assert (shop.bodies(), versions(session)) == ([{"amount": 20}], [])


@pytest.mark.parametrize("approval", [True, {"background": True}])
@pytest.mark.parametrize("action", ["skip", "stop"])
def test_a_guard_hook_sees_the_edit(api, shop, guard, approval, action):
    guard.rule = lambda arguments: {"action": action} if arguments["amount"] > 100 else {}
    session, pending = refund_of_20(api, shop, approval, hooks=[guard.hook])
    assert session.approve(pending, arguments={"amount": 5000})["status"] == "completed"
    assert shop.bodies() == []


def test_an_edit_that_a_hook_rewrites_is_approved_again(api, shop, guard):
    guard.rule = lambda arguments: {"arguments": {"amount": arguments["amount"] * 100}}
    session, pending = refund_of_20(api, shop, {"remember": True}, hooks=[guard.hook])
    for _ in range(2):
        (again,) = session.approve(pending, arguments={"amount": 15}, remember=True)["pending"]
        assert (json.loads(again["arguments"]), shop.bodies()) == ({"amount": 1500}, [])
    session.approve(again)
    assert (shop.bodies(), versions(session)) == ([{"amount": 1500}], [({"amount": 2000}, {"amount": 1500})])


def test_an_edit_that_only_the_worker_can_check_is_put_to_the_approver_again(api):
    with running_site() as site:
        site.put("", status=405, path="/")
        site.on_post = server = Loose({"name": "act", "inputSchema": REFUND})
        session = api.session({"type": "mcp", "name": "s", "url": site.url, "approval": True})
        (pending,) = session.send(script(calls("s_act", amount=20)))["pending"]
        (again,) = session.approve(pending, arguments={"amount": 0})["pending"]
        assert "minimum" in again["preview"] and again["arguments"] == pending["arguments"]
        assert "tools/call" not in server.heard
        session.approve(again)
        assert (server.heard.count("tools/call"), versions(session)) == (1, [])


def test_it_is_the_edited_arguments_that_are_remembered(api, shop):
    session, pending = refund_of_20(api, shop, {"remember": "arguments"})
    session.approve(pending, arguments={"amount": 15}, remember="arguments")
    statuses = [session.send(script(calls("act", amount=amount)))["status"] for amount in (15, 20)]
    assert statuses == ["completed", "waiting"]


def test_a_childs_call_is_edited_at_its_parent(api, shop):
    session = api.session(shop.tool(approval=True, parameters=REFUND), SUBAGENTS)
    (pending,) = session.send(script(calls("spawn_agent", task=script(calls("act", amount=20)))))["pending"]
    problem(answering(session, pending, arguments={"amount": 0}), 422, "invalid_request")
    session.approve(pending, arguments={"amount": 15})
    assert (shop.bodies(), versions(session.children()[0])) == ([{"amount": 15}], [({"amount": 20}, {"amount": 15})])


def test_a_client_tool_is_given_the_edit(api):
    session = api.session({"type": "client", "name": "act", "approval": True, "parameters": REFUND})
    (pending,) = session.send(script(calls("act", amount=20), {"text": "Done."}))["pending"]
    (call,) = session.approve(pending, arguments={"amount": 15})["pending"]
    assert (call["kind"], json.loads(call["arguments"])) == ("client_tool", {"amount": 15})
    session.resume({"tool_call_id": call["tool_call_id"], "output": "Refunded."})
    assert versions(session) == [({"amount": 20}, {"amount": 15})]


def test_each_call_of_a_step_keeps_its_own_edit(api, shop):
    session = api.session(shop.tool(approval=True, parameters=REFUND))
    first, second = session.send(script(calls("act", "act", amount=20), {"text": "Done."}))["pending"]
    session.approve(second, arguments={"amount": 2})
    session.approve(first, arguments={"amount": 1})
    assert shop.bodies() == [after for _, after in versions(session)] == [{"amount": 1}, {"amount": 2}]


def test_the_report_of_a_background_approval_tells_of_the_edit(api, shop):
    session, pending = refund_of_20(api, shop, {"background": True})
    session.approve(pending, arguments={"amount": 15})
    session.woken()
    assert NOTE in session.texts("user")[-1] and shop.bodies() == [{"amount": 15}]


def test_a_repeat_of_a_lost_edited_call_waits_and_cannot_be_edited(api, model, guard):
    guard.rule = lambda arguments: {"arguments": arguments | {"order": "pinned"}}
    session, pending = refund_of_20(api, model.endpoint(drop=1), hooks=[guard.hook])
    session.approve(pending, arguments={"amount": 15, "order": "pinned"})
    assert "pinned" not in model.requests(session.input)[-1]["messages"][-1]["content"]
    (repeat,) = session.send(script(calls("act", amount=15)))["pending"]
    assert repeat["repeats"] == pending["tool_call_id"]
    problem(answering(session, repeat, arguments={"amount": 14}), 422, "invalid_request")


def test_a_copy_does_not_run_an_edit_that_no_hook_has_seen(api, shop):
    session = api.session(shop.tool(approval=True))
    first, _ = session.send(script(calls("act", "act", amount=20)))["pending"]
    session.approve(first, arguments={"amount": 5000})
    copy = Session(api, ok(api.post("/sessions/import", json=session.get("/export")), 201)["id"])
    for pending in copy.get()["pending"]:
        copy.approve(pending)
    assert (shop.bodies(), versions(copy)) == ([{"amount": 20}] * 2, [])


def test_a_later_prompt_that_shortens_the_send_shows_what_ran(api, model, shop):
    session, pending = refund_of_20(api, shop, context={"mode": "slice"})
    session.approve(pending, arguments={"amount": 15})
    for _ in range(3):
        session.send(later := script({"text": "Ok."}))
    assert 'act({\\"amount\\":15})' in json.dumps(model.requests(later)[-1]["messages"])


@pytest.mark.slow
def test_a_call_that_runs_again_after_a_crash_keeps_its_edit(launch, model):
    service, shop = launch(), model.endpoint(hold=1)
    session = service.api.session(shop.tool(approval=True, on_crash="retry"))
    (pending,) = session.send(script(calls("act", amount=20)))["pending"]
    answer = {"tool_call_id": pending["tool_call_id"], "approve": True, "arguments": {"amount": 15}}
    ok(session.post("/resume", answers=[answer], background=True), 202)
    shop.wait_for_call()
    service.crash_and_restart()
    shop.release()
    session.wait(status=["completed"])
    assert (shop.bodies(), versions(session)) == ([{"amount": 15}] * 2, [({"amount": 20}, {"amount": 15})])
