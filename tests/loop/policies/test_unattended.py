"""A send that nobody attends, and a send that leaves tools out."""

import pytest

from tests.loop.children.test_subagents import SUBAGENTS, spawn
from tests.support.client import Session, ok, problem
from tests.support.model import calls, own_tools, script
from tests.workflows.runs import Run, does, sequence, wait
from tests.workflows.test_by_model import WORKFLOWS, run

ASK_USER = {"type": "builtin", "name": "ask_user"}
ACT = calls("act")


def assert_declined(session, count):
    results = session.messages("tool")[-count:]
    assert [(each["outcome"], "unattended" in each["text"]) for each in results] == [("denied", True)] * count


def test_questions_and_approvals_are_declined_at_once_and_only_in_that_send(api, model):
    act, slow = model.endpoint(), model.endpoint("slow")
    session = api.session(ASK_USER, act.tool(approval=True), slow.tool(approval={"background": True}))
    send = session.send(script(calls("ask_user", question="Which?"), calls("act", "slow")), unattended=True)
    assert send["status"] == "completed" and act.calls() == slow.calls() == session.children() == []
    assert_declined(session, 3)
    assert "send.waiting" not in [frame.type for frame in session.events()]
    assert session.send(script(ACT))["status"] == "waiting"


@pytest.mark.slow
def test_sub_agents_and_workflow_steps_are_unattended_too(api, model):
    act = model.endpoint()
    session = api.session(SUBAGENTS, WORKFLOWS, act.tool(approval=True))
    assert session.send(script(spawn(script(ACT))), unattended=True)["status"] == "completed"
    assert_declined(session.children()[0], 1)
    assert session.send(run(does(ACT)), unattended=True)["status"] == "completed"
    assert_declined(session.children()[1].children()[0], 1)


@pytest.mark.slow
def test_an_unattended_run_waits_for_a_time_but_not_for_an_answer(api):
    ended = Run(api, sequence(wait(seconds=0), wait(question="Go on?")), unattended=True).end()
    assert ended["status"] == "failed" and "unattended" in ended["error"]["message"]


@pytest.mark.slow
def test_the_wake_up_of_its_task_and_an_unattended_timer_are_unattended(api, model):
    act, slow = model.endpoint(), model.endpoint("slow")
    session = api.session(act.tool(approval=True), slow.tool(background=True))
    session.send(script(calls("slow")), unattended=True)
    assert session.woken()["source"] == "task" and session.get("/export")["sends"][1]["options"]["unattended"]
    timer = ok(session.post("/timers", input=script(ACT), delay_seconds=0, unattended=True), 201)
    assert timer["unattended"] and session.woken(3)["status"] == "completed"
    assert_declined(session, 1)


@pytest.mark.slow
def test_a_call_that_a_crash_interrupted_is_not_run_again_and_neither_is_its_repeat(launch, model):
    service, act = launch(), model.endpoint(hold=1)
    session = service.api.session(act.tool(on_crash="pause"))
    session.start(script(ACT, ACT), unattended=True)
    act.wait_for_call()
    service.crash_and_restart()
    act.release()
    assert session.wait()["status"] == "completed" and len(act.calls()) == 1
    interrupted, repeat = session.messages("tool")
    assert interrupted["outcome"] == "unknown" and "unattended" in interrupted["text"]
    assert repeat["outcome"] == "denied" and "interrupted earlier" in repeat["text"]


@pytest.mark.slow
def test_a_clients_tool_still_waits_and_a_copy_of_the_send_stays_unattended(api, model):
    session = api.session({"type": "client", "name": "look"}, model.endpoint().tool(approval=True))
    assert session.send(script(calls("look"), ACT), unattended=True)["status"] == "waiting"
    copy = Session(api, ok(api.post("/sessions/import", json=session.get("/export")), 201)["id"])
    (pending,) = copy.get()["pending"]
    assert copy.resume({"tool_call_id": pending["tool_call_id"], "output": "Red."})["status"] == "completed"
    assert_declined(copy, 1)


def test_a_tool_that_is_left_out_is_neither_offered_nor_callable_even_in_a_child(api, model):
    act, other = model.endpoint(), model.endpoint("other")
    session = api.session(SUBAGENTS, {"type": "builtin", "name": "recall"}, act.tool(), other.tool())
    step = {"tools": [*ACT["tools"], *calls("recall_send", send_index=1)["tools"]]}
    session.send(text := script(step, spawn(script(step))), exclude_tools=["act", "recall"])
    for request in model.requests(text.split()[-1]):
        assert "other" in own_tools(request)
        assert not {"act", "recall", "recall_send"} & {tool["function"]["name"] for tool in request["tools"]}
    for each in (session, *session.children()):
        assert [result[:16] for result in each.texts("tool")[:2]] == ["There is no tool"] * 2
    refused = session.post("/sends", input="Hi", exclude_tools=["acts"])
    assert "exclude_tools: the agent has no acts" in problem(refused, 422, "invalid_request")["detail"]
    assert act.calls() == []
