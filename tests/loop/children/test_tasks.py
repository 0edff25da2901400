"""Tools and approvals in the background."""

import json

import pytest

from tests.support.client import ok, problem
from tests.support.model import calls, script
from tests.support.waiting import until

ACT_THEN_SAY = calls("act", n=1), {"text": "Started."}


def start(session):
    assert session.send(script(*ACT_THEN_SAY))["output_text"] == "Started."
    return json.loads(session.texts("tool")[-1])["task_id"]


def told(session):
    return [message["text"] for message in session.messages("user") if message["source"] == "task"]


def test_a_background_call_returns_at_once_and_its_result_wakes_the_session(api, model):
    act, after = model.endpoint(hold=1, reply="report ready"), model.answering()
    hooks = [after.hook("tool.after", tools=["act"])]
    session = api.session(act.tool(background=True), hooks=hooks, session={"user": "ann"})
    task = start(session)
    act.wait_for_call()
    session.send(script(calls("list_tasks")))
    assert [(each["task_id"], each["status"]) for each in json.loads(session.texts("tool")[-1])] == [(task, "running")]
    assert session.get()["status"] == "idle" and task not in str(api.all("/sessions", user="ann"))

    act.release()
    woken = session.woken(3)
    assert (woken["source"], woken["metadata"]) == ("task", {"task_id": task}) and "report ready" in told(session)[0]
    assert session.get(f"/tasks/{task}")["result"] == {"text": "report ready", "is_error": False}
    assert act.calls()[0]["headers"]["everloop-session"] == session.id
    assert [(body["session_id"], body["send_index"], body["output"]) for body in after.bodies()] == [
        (session.id, 1, "report ready")
    ]
    problem(api.post(f"/sessions/{task}/sends", json={"input": "Hello."}), 409, "child_session")


def test_a_task_starts_only_after_the_changes_before_it(api, model):
    first, act = model.endpoint("first", hold=1), model.endpoint()
    session = api.session(first.tool(), act.tool(background=True))
    session.start(script(calls("first", "act")))
    first.wait_for_call()
    assert session.get("/tasks")["data"] == []
    first.release()
    act.wait_for_call()


def test_a_long_result_wakes_the_session_in_short_and_can_be_read_whole(api, model):
    session = api.session(model.endpoint(bytes=100_000).tool(background=True))
    task = start(session)
    session.woken()
    session.send(script(calls("check_task", task_id=task, offset=90_000)))
    assert len(told(session)[0]) < 9000 and session.texts("tool")[-1].endswith('x"}')


@pytest.mark.slow
def test_a_task_can_be_cancelled_by_the_model_or_the_api_and_then_wakes_nobody(api, model):
    act = model.endpoint(hold=1)
    session, stranger = (api.session(act.tool(background=True)) for _ in range(2))
    first, second = start(session), start(session)
    stranger.send(script(calls("cancel_task", task_id=first)))
    assert stranger.messages("tool")[0]["is_error"]
    problem(stranger.post(f"/tasks/{first}/abort"), 404, "task_not_found")

    assert ok(session.post(f"/tasks/{first}/abort"))["status"] == "aborted"
    session.send(script(calls("cancel_task", task_id=second)))
    until(lambda: [frame.type for frame in session.events()].count("child.ended") == 2)
    assert [task["status"] for task in session.get("/tasks")["data"]] == ["aborted"] * 2 and told(session) == []


def test_a_background_approval_lets_the_chat_go_on_and_the_decision_wakes_it(api, model):
    act = model.endpoint(reply="refunded")
    session = api.session(act.tool(approval={"background": True, "remember": True}))
    start(session)
    start(session)
    assert "submitted for approval" in session.texts("tool")[0] and session.get()["status"] == "idle"
    first, second = session.get()["pending"]
    inbox = [call for call in api.all("/pending") if call["session_id"] == session.id]
    assert [call["tool_call_id"] for call in inbox] == [first["tool_call_id"], second["tool_call_id"]]
    problem(session.post("/resume"), 409, "nothing_to_resume")
    assert act.calls() == []

    session.approve(first, remember=True)
    session.woken(3)
    session.resume({"tool_call_id": second["tool_call_id"], "approve": False, "reason": "Too much."})
    session.woken(4)
    assert "refunded" in told(session)[0] and "Too much." in told(session)[1] and session.get()["pending"] == []
    assert [call["headers"]["everloop-approved-by"] for call in act.calls()] == ["admin"]
    session.send(script(calls("act")))
    assert session.texts("tool")[-1] == "refunded"


@pytest.mark.slow
def test_a_background_approval_can_expire(api, model):
    act = model.endpoint()
    session = api.session(act.tool(approval={"background": True, "expires_seconds": 0.2}))
    start(session)
    session.woken()
    assert "in time" in told(session)[0] and act.calls() == []


@pytest.mark.slow
def test_a_background_tool_that_needs_an_approval_waits_for_it_first(api, model):
    act = model.endpoint()
    session = api.session(act.tool(approval=True, background=True))
    session.approve(*session.send(script(*ACT_THEN_SAY))["pending"])
    session.woken()
    assert [call["headers"]["everloop-approved-by"] for call in act.calls()] == ["admin"]


@pytest.mark.slow
def test_past_the_limit_of_tasks_the_model_is_told(api, model):
    act = model.endpoint(hold=1)
    session = api.session(act.tool(background=True))
    session.send(script({"tools": [{"name": "act", "args": {"n": n}} for n in range(33)]}))
    assert [message["is_error"] for message in session.messages("tool")] == [False] * 32 + [True]
    (task, *_) = session.children()
    ok(api.delete(session.path), 204)
    problem(api.get(task.path), 404, "session_not_found")


@pytest.mark.slow
def test_a_task_survives_a_restart_by_its_on_crash_and_wakes_its_session_once(launch, model):
    service, tools, sessions = launch(), {}, {}
    for policy in ("retry", "report", "pause"):
        tools[policy] = model.endpoint(hold=1, reply="done")
        sessions[policy] = service.api.session(tools[policy].tool(background=True, on_crash=policy))
        start(sessions[policy])
        tools[policy].wait_for_call()
    service.kill()
    for tool in tools.values():
        tool.release()
    service.start()

    (pending,) = until(lambda: sessions["pause"].get()["pending"])
    sessions["pause"].resume({"tool_call_id": pending["tool_call_id"], "rerun": True})
    for policy, runs, outcome in (("retry", 2, "done"), ("report", 1, "unknown"), ("pause", 2, "done")):
        sessions[policy].woken()
        (text,) = told(sessions[policy])
        assert outcome in text and len(tools[policy].calls()) == runs
        assert len({call["headers"]["idempotency-key"] for call in tools[policy].calls()}) == 1


@pytest.mark.slow
def test_the_tools_for_tasks_can_themselves_wait_for_a_background_approval(api, model):
    session = api.session(model.endpoint().tool(), permissions="ask", approvals={"background": True})
    task = start(session)
    session.send(script(calls("cancel_task", task_id=task)))
    session.approve(session.get()["pending"][1])
    until(lambda: session.get(f"/tasks/{task}")["status"] == "aborted")
