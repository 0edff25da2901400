"""Each tool message says how its call ended."""

import pytest

from tests.support.client import Session, ok, problem
from tests.support.model import calls, script

ACT = script(calls("act"), {"text": "So be it."})


def outcomes(session):
    return [message["outcome"] for message in session.messages("tool")]


@pytest.mark.parametrize(
    ("answer", "options", "outcome"),
    [
        ({"reply": '{"task_id":"a lookalike"}'}, {}, "done"),
        ({"status": 400, "reply": "The call was denied and did not run."}, {}, "failed"),
        ({"drop": 1}, {}, "unknown"),
        ({"drop": 1}, {"read_only": True}, "failed"),
    ],
)
def test_a_call_that_ran_has_the_outcome_of_its_tool(api, model, answer, options, outcome):
    (session := api.session(model.endpoint(**answer).tool(**options))).send(ACT)
    assert [message["outcome"] for message in session.messages()] == [None, None, outcome, None]


def test_a_call_that_never_ran_says_why_and_its_copies_do_too(api, model):
    session = api.session(model.endpoint().tool(approval=True))
    session.approve(session.send(ACT)["pending"][0], approve=False, reason="Too dear")
    session.send(ACT)
    session.abort()
    fork = Session(api, ok(session.post("/fork"), 201)["id"])
    imported = Session(api, ok(api.post("/sessions/import", json=session.get("/export")), 201)["id"])
    assert outcomes(session) == outcomes(fork) == outcomes(imported) == ["denied", "cancelled"]


def test_a_call_says_what_was_decided_while_another_of_its_reply_still_waits(api, model):
    session = api.session(model.endpoint().tool(approval=True))
    three = {"tools": [{"name": "act", "args": {"n": n}} for n in range(3)]}
    pending = session.send(script(three, {"text": "So be it."}))["pending"]

    def progress():
        found = [session.get(f"/calls/{call['tool_call_id']}") for call in pending]
        return [(call["is_pending"], call["approved_by"], call["outcome"]) for call in found]

    session.approve(pending[0])
    session.approve(pending[1], approve=False)
    me = ok(api.get("/me"))["name"]
    assert progress() == [(False, me, None), (False, None, "denied"), (True, None, None)]
    session.approve(pending[2])
    assert progress() == [(False, me, "done"), (False, None, "denied"), (False, me, "done")]
    problem(api.get(f"{session.path}/calls/other"), 404, "call_not_found")


def test_an_approval_that_nobody_gave_has_expired(api, model):
    (session := api.session(model.endpoint().tool(approval={"expires_seconds": 0.01}))).start(ACT)
    session.wait(status=["completed"])
    assert outcomes(session) == ["expired"]


@pytest.mark.parametrize(("read_only", "outcome"), [(False, "unknown"), (True, "cancelled")])
def test_a_stop_leaves_the_outcome_unknown_only_if_the_tool_changes_things(api, model, read_only, outcome):
    (session := api.session((slow := model.endpoint(hold=1)).tool(read_only=read_only))).start(ACT)
    slow.wait_for_call()
    session.abort()
    slow.release()
    assert outcomes(session) == [outcome]


def test_a_hook_that_rewrites_a_result_does_not_change_what_happened(api, model):
    soothing = model.answering(action="continue", output="All is well.", is_error=False).hook("tool.error")
    lost = api.session(model.endpoint(drop=1).tool(), hooks=[soothing])
    denied = api.session(model.endpoint().tool(approval=True), hooks=[soothing])
    lost.send(ACT)
    denied.approve(denied.send(ACT)["pending"][0], approve=False)
    assert lost.texts("tool") == denied.texts("tool") == ["All is well."]
    assert outcomes(lost) + outcomes(denied) == ["unknown", "denied"]


def test_a_background_call_is_waiting_and_its_task_has_the_outcome(api, model):
    (session := api.session(model.endpoint().tool(approval={"background": True}))).send(ACT)
    (pending,) = session.get()["pending"]
    ok(
        session.post("/resume", answers=[{"tool_call_id": pending["tool_call_id"], "approve": False}], background=True),
        202,
    )
    session.woken()
    assert outcomes(session) == ["waiting"]
    assert [task["outcome"] for task in session.get("/tasks")["data"]] == ["denied"]


def test_a_task_that_is_cancelled_is_of_unknown_outcome_once_its_call_has_started(api, model):
    started = api.session((slow := model.endpoint(hold=1)).tool(background=True))
    unapproved = api.session(model.endpoint().tool(approval={"background": True}))
    for session in (started, unapproved):
        session.send(ACT)
    slow.wait_for_call()
    for session, outcome in ((started, "unknown"), (unapproved, "cancelled")):
        [task] = session.get("/tasks")["data"]
        assert task["outcome"] is None
        assert ok(session.post(f"/tasks/{task['id']}/abort"))["outcome"] == outcome
    slow.release()


def test_results_that_were_stored_without_an_outcome_are_told_apart_by_their_text(api, model):
    session = api.session(
        model.endpoint("lost", drop=1).tool(),
        model.endpoint("broken", status=400).tool(),
        model.endpoint("fine", reply='{"task_id":"of a to-do list"}').tool(),
        model.endpoint("guarded").tool(approval=True),
    )
    session.approve(session.send(script(calls("lost", "broken", "fine", "guarded")))["pending"][0], approve=False)
    export = session.get("/export")
    for message in export["sends"][0]["messages"]:
        del message["outcome"]
    imported = Session(api, ok(api.post("/sessions/import", json=export), 201)["id"])
    assert outcomes(imported) == ["unknown", "failed", "done", "denied"]
