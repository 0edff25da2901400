"""A send that only waits makes way for other work, and its calls go on in a task."""

import json
import runpy

import pytest

from everloop.store import migrate
from tests.loop.children.test_subagents import SUBAGENTS, spawn, task  # noqa: F401
from tests.loop.children.test_tasks import told
from tests.support.client import Session, frames, ok, problem, take_until
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until
from tests.workflows.runs import does, sequence
from tests.workflows.test_by_model import WORKFLOWS

ASK_USER = {"type": "builtin", "name": "ask_user"}
CLIENT_TOOL = {"type": "client", "name": "locate"}


def new_timer(session, input_="tick"):
    return ok(session.post("/timers", input=input_, every_seconds=90_000), 201)["id"]


def fire(session, timer_id):
    return ok(session.post(f"/timers/{timer_id}/fire"), 202)["index"]


def wake(session, *steps):
    """Fire a timer whose wake-up the model answers with these steps, and return the send once it has stopped."""
    return session.wait(fire(session, new_timer(session, script(*steps))))


def deferred(session, *steps):
    """Have a wake-up wait, send a user's message past it, and return the calls that it waited for."""
    waiting = wake(session, *steps)
    assert waiting["status"] == "waiting"
    session.assert_still_works()
    assert session.get(f"/sends/{waiting['index']}")["stop_reason"] == "deferred"
    return waiting["pending"]


def pending_ids(session):
    return [call["tool_call_id"] for call in session.get()["pending"]]


def approval_of(call):
    return {"tool_call_id": call["tool_call_id"], "approve": True}


def let_time_pass(service, session, seconds):
    """Make the session's current send have waited this much longer."""
    sql(
        service.settings["database_url"],
        """WITH session AS (
            UPDATE everloop.sessions SET due_at = due_at - make_interval(secs => $2), revision = revision + 1
            WHERE public_id = $1 RETURNING id, current_send
        ), made AS (
            UPDATE everloop.tool_calls SET created_at = created_at - make_interval(secs => $2)
            FROM session WHERE session_id = session.id
        )
        UPDATE everloop.sends SET last_progress_at = last_progress_at - make_interval(secs => $2)
        FROM session WHERE session_id = session.id AND index = current_send""",
        session.id,
        seconds,
    )


def test_a_users_message_is_answered_past_a_wake_ups_approval_which_can_still_be_given(api, model):
    act = model.endpoint(reply="Paid.")
    session = api.session(act.tool(approval=True))
    (asked,) = deferred(session, calls("act", n=1))
    (listed,) = session.get()["pending"]
    assert listed == asked | {"child_id": session.children()[0].id}
    (in_inbox,) = [call for call in api.all("/pending") if call["session_id"] == session.id]
    assert (in_inbox["tool_call_id"], in_inbox["send_index"]) == (asked["tool_call_id"], 1)
    assert session.messages("tool")[0]["outcome"] == "waiting" and act.calls() == []

    answer = approval_of(asked)
    reply = session.resume(answer, send_index=1)
    assert (reply["session_id"], reply["index"], reply["source"], reply["status"]) == (
        session.id,
        3,
        "task",
        "completed",
    )
    assert told(session)[0].endswith("Paid.") and session.get()["pending"] == []
    problem(session.post("/resume", answers=[answer]), 409, "nothing_to_resume")
    assert [call["headers"]["idempotency-key"] for call in act.calls()] == [asked["tool_call_id"]]


def test_a_wake_ups_approval_holds_up_no_other_wake_up(api, model):
    session = api.session(model.endpoint().tool(approval=True))
    asked = wake(session, calls("act"))["pending"]
    assert wake(session, {"text": "Take your pills."})["output_text"] == "Take your pills."
    asked += wake(session, calls("act", n=2))["pending"]
    assert session.send(script({"text": "It shipped."}), source="event")["output_text"] == "It shipped."
    assert pending_ids(session) == [call["tool_call_id"] for call in asked]


def test_a_wake_up_that_is_in_nobodys_way_waits_and_goes_on_itself(api, model):
    session = api.session(model.endpoint().tool(approval=True))
    send = session.approve(*wake(session, calls("act"), {"text": "Paid."})["pending"])
    assert (send["index"], send["output_text"], session.children()) == (1, "Paid.", [])


@pytest.mark.slow
def test_calls_keep_their_order_and_the_answers_that_they_already_had(api, model):
    log, refused = model.endpoint("log"), model.endpoint("refused")
    tools = [log.tool(name="pay", approval=True), log.tool(name="mail"), log.tool(name="slow", background=True)]
    session = api.session(*tools, refused.tool(approval=True))
    made = [{"name": name, "args": {"as": name}} for name in ("refused", "pay", "mail", "slow", "pass_turn")]
    first, second = wake(session, {"tools": made})["pending"]
    session.resume({"tool_call_id": first["tool_call_id"], "approve": False, "reason": "Too much."})
    session.assert_still_works()
    assert pending_ids(session) == [second["tool_call_id"]] and log.calls() == []

    session.approve(second)
    assert [body["as"] for body in log.bodies()] == ["pay", "mail", "slow"] and refused.calls() == []
    ids = [call["id"] for call in session.messages("assistant")[0]["tool_calls"]]
    assert [call["headers"]["idempotency-key"] for call in log.calls()] == ids[1:4]
    (text,) = told(session)
    assert "Call 1 failed:\nThe call was denied and did not run. Reason: Too much." in text and "Call 4:" in text


@pytest.mark.slow
def test_a_background_approval_behind_a_deferred_call_is_still_asked_for(api, model):
    act, later = model.endpoint(), model.endpoint("later")
    session = api.session(act.tool(approval=True), later.tool(approval={"background": True}))
    deferred(session, calls("act", "later"))
    first, second = session.get()["pending"]
    assert session.approve(first)["status"] == "waiting" and later.calls() == []
    session.approve(second)
    assert len(act.calls()) == len(later.calls()) == 1


@pytest.mark.slow
def test_hooks_decide_once_and_see_the_result_under_the_calls_own_id(api, model):
    act, before = model.endpoint(reply="secret"), model.answering(arguments={"n": 7})
    after = model.answering(output="Done.")
    session = api.session(act.tool(approval=True), hooks=[before.hook("tool.before"), after.hook("tool.after")])
    (asked,) = deferred(session, calls("act", n=1))
    session.approve(asked)
    assert act.bodies() == [{"n": 7}] and len(before.calls()) == 1 and told(session)[0].endswith("Done.")
    assert [asked["tool_call_id"] in call["body"] for call in after.calls()] == [True]


@pytest.mark.slow
def test_a_deferred_approval_can_be_edited_and_remembered(api, model):
    act = model.endpoint()
    session = api.session(act.tool(approval={"remember": True}))
    session.approve(*deferred(session, calls("act", n=20)), arguments={"n": 15}, remember=True)
    assert act.bodies() == [{"n": 15}] and 'they set {"n":15}' in told(session)[0]
    assert session.send(script(calls("act")))["status"] == "completed"


@pytest.mark.slow
def test_a_deferred_approval_expires(api, model, service):
    act = model.endpoint()
    session = api.session(act.tool(approval={"expires_seconds": 9000}))
    (asked,) = deferred(session, calls("act"))
    assert session.get()["pending"][0]["expires_at"] == asked["expires_at"]
    sql(
        service.settings["database_url"],
        """WITH call AS (
            UPDATE everloop.tool_calls SET ask = jsonb_set(ask::jsonb, '{expires_at}', to_jsonb(now()))::json
            WHERE id = $1 AND state = 'pending' RETURNING session_id
        )
        UPDATE everloop.sessions SET due_at = now() FROM call WHERE id = session_id AND due_at IS NOT NULL""",
        asked["tool_call_id"],
    )
    session.woken(3)
    assert "in time" in told(session)[0] and act.calls() == []


@pytest.mark.slow
def test_aborting_a_deferred_send_cancels_its_calls_and_stopping_another_send_does_not(api, model):
    session = api.session(model.endpoint().tool(approval=True))
    (asked,) = deferred(session, calls("act"))
    session.start(script({"words": 5, "hold": [unique(), 1]}))
    session.abort(queued=True)
    assert pending_ids(session) == [asked["tool_call_id"]]
    assert session.get(f"/calls/{asked['tool_call_id']}")["is_pending"]
    ok(session.post("/sends/1/abort"))
    assert session.get()["pending"] == [] and session.get(f"/calls/{asked['tool_call_id']}")["outcome"] == "cancelled"


@pytest.mark.slow
def test_an_explicit_interrupt_aborts_a_waiting_wake_up(api, model):
    session = api.session(model.endpoint().tool(approval=True))
    wake(session, calls("act"))
    session.send("Never mind that.", on_busy="interrupt")
    assert (session.get("/sends/1")["status"], session.get()["pending"]) == ("aborted", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "call"), [(ASK_USER, calls("ask_user", question="Where?")), (CLIENT_TOOL, calls("locate"))]
)
def test_a_question_and_a_client_tool_are_deferred_too(api, tool, call):
    session = api.session(tool)
    (asked,) = deferred(session, call)
    session.resume({"tool_call_id": asked["tool_call_id"], "output": "In Lyon."})
    assert told(session)[0].endswith("In Lyon.")


@pytest.mark.slow
def test_a_client_is_given_a_moment_before_another_wake_up_takes_the_session(api, service):
    session = api.session(CLIENT_TOOL)
    wake(session, calls("locate"))
    index = fire(session, new_timer(session))
    assert (session.get("/sends/1")["status"], session.get(f"/sends/{index}")["status"]) == ("waiting", "queued")
    let_time_pass(service, session, 30)
    assert session.wait(index)["status"] == "completed" and len(pending_ids(session)) == 1


@pytest.mark.slow
def test_a_sub_agents_approval_is_deferred_and_later_calls_still_wait_for_the_sub_agent(api, model, task):  # noqa: F811
    log = model.endpoint("log")
    session = api.session(SUBAGENTS, log.tool(name="pay", approval=True), log.tool(name="mail"))
    inner = task(spawn(task(calls("pay", n=1), {"text": "Paid."})), {"text": "It is paid."})
    made = [*spawn(inner)["tools"], *calls("mail", n=2)["tools"], *spawn(task(calls("mail", n=3)))["tools"]]
    (asked,) = deferred(session, {"tools": made})
    assert session.get()["pending"] == [asked] and log.calls() == []
    assert [call["send_index"] for call in api.all("/pending") if call["session_id"] == session.id] == [1]

    reply = session.approve(asked)
    assert (reply["session_id"], reply["source"]) == (session.id, "task")
    assert log.bodies() == [{"n": 1}, {"n": 2}, {"n": 3}] and "Call 1:\nIt is paid." in told(session)[0]
    own = sum(send["usage"]["input_tokens"] for send in api.all(f"{session.path}/sends"))
    assert session.get()["usage"]["input_tokens"] == own


@pytest.mark.slow
def test_a_workflow_that_waits_goes_on_under_the_task_and_each_step_runs_once(api, model):
    act = model.endpoint()
    session = api.session(WORKFLOWS, act.tool(approval=True))
    first, second = (does(calls("act", n=n), {"text": f"Did {n}."}, tools=["act"]) for n in (1, 2))
    (asked,) = deferred(session, calls("run_workflow", spec={"root": sequence(first, second)}))
    assert session.get()["pending"] == [asked] and act.calls() == []

    (later,) = session.approve(asked)["pending"]
    reply = session.approve(later)
    assert (reply["session_id"], reply["source"], reply["status"]) == (session.id, "task", "completed")
    assert act.bodies() == [{"n": 1}, {"n": 2}] and told(session)[0].endswith("Did 2.")
    assert session.get()["usage"]["input_tokens"] == sum(
        send["usage"]["input_tokens"] for send in api.all(f"{session.path}/sends")
    )


@pytest.mark.slow
def test_aborting_a_deferred_send_stops_its_workflow(api, model):
    session = api.session(WORKFLOWS, model.endpoint().tool(approval=True))
    (asked,) = deferred(session, calls("run_workflow", spec={"root": does(calls("act"), tools=["act"])}))
    ok(session.post("/sends/1/abort"))
    (run,) = session.children()[0].children()
    assert run.wait(status=["aborted"]) and session.get()["pending"] == []
    problem(session.post("/resume", answers=[approval_of(asked)]), 409, "nothing_to_resume")


@pytest.mark.slow
def test_the_model_can_recall_what_was_cut_from_a_long_result(api, model):
    session = api.session(model.endpoint(reply="a" * 6500 + " LK-20931 " + "z" * 4500).tool(approval=True))
    session.approve(*deferred(session, calls("act")))
    assert "LK-20931" not in told(session)[0] and "(recall_send 1 reads it all)" in told(session)[0]
    session.send(script(calls("recall_send", send_index=1, offset=6000)))
    assert "LK-20931" in session.texts("tool")[-1]


@pytest.mark.slow
@pytest.mark.parametrize("leaves", [False, True])
def test_a_resumes_stream_opens_while_the_deferred_call_still_runs(api, model, leaves):
    act = model.endpoint(hold=1, reply="Paid.")
    session = api.session(act.tool(approval=True))
    (asked,) = deferred(session, calls("act"))
    with api.stream("POST", f"{session.path}/resume", json={"answers": [approval_of(asked)]}) as response:
        act.wait_for_call()
        if not leaves:
            act.release()
            assert take_until(frames(response), "send.completed")[-1].data["send"]["index"] == 3
    act.release()
    session.woken(3)
    assert told(session)[0].endswith("Paid.") and len(act.calls()) == 1


@pytest.mark.slow
def test_a_wake_up_that_waits_long_for_a_sub_agent_makes_way_for_the_user(api, model, service, task):  # noqa: F811
    act = model.endpoint(hold=1)
    session = api.session(SUBAGENTS, act.tool())
    fire(session, new_timer(session, script(spawn(task(calls("act"), {"text": "Found it."})))))
    act.wait_for_call()
    until(lambda: not session.get("/sends/1")["worker"])
    session.start("Good morning.")
    let_time_pass(service, session, 30)
    assert session.wait(2)["status"] == "completed"
    act.release()
    session.woken(3)
    assert told(session)[0].endswith("Found it.") and len(act.calls()) == 1


@pytest.mark.slow
def test_a_users_own_wait_holds_reminders_up_for_five_minutes_and_its_resume_still_gets_the_reply(api, model, service):
    act = model.endpoint(reply="Paid.")
    session = api.session(act.tool(approval=True))
    (asked,) = session.send(script(calls("act")), instructions=(rule := unique()), metadata={"order": "7"})["pending"]
    index = fire(session, new_timer(session))
    problem(session.post("/sends", input="Well?"), 409, "session_waiting")
    let_time_pass(service, session, 300)
    assert session.wait(index)["status"] == "completed"

    with api.stream("POST", f"{session.path}/resume", json={"answers": [approval_of(asked)]}) as response:
        reply = take_until(frames(response), "send.completed")[-1].data["send"]
    assert (reply["index"], reply["metadata"]["order"]) == (3, "7") and reply["output_text"]
    assert "Paid." in json.dumps(model.requests(rule)[-1]) and len(act.calls()) == 1


@pytest.mark.slow
def test_an_upgrade_frees_a_queue_that_an_earlier_release_left_behind_a_waiting_send(launch, model):
    service = launch()
    session, database = service.api.session(model.endpoint().tool(approval=True)), service.settings["database_url"]
    session.send(script(calls("act")))
    index = fire(session, new_timer(session))
    sql(database, "UPDATE everloop.sessions SET due_at = NULL")
    let_time_pass(service, session, 86_400)
    (migration,) = migrate.scripts().glob("versions/*_blocked_queues.py")
    sql(database, runpy.run_path(migration)["MAKE_DUE"])
    assert session.wait(index)["status"] == "completed" and len(pending_ids(session)) == 1


@pytest.mark.slow
def test_a_users_own_wait_is_left_alone_while_no_wake_up_is_queued(api, model, service):
    session, gate = api.session(model.endpoint().tool(approval=True)), unique()
    session.start(script({**calls("act"), "hold": [gate, 1]}, {"text": "Paid."}))
    session.start("And then this.")
    model.release(gate)
    (asked,) = session.wait(1)["pending"]
    let_time_pass(service, session, 86_400)
    assert session.approve(asked)["output_text"] == "Paid."


@pytest.mark.slow
def test_a_timer_that_asks_again_and_again_keeps_only_its_newest_approvals(api, model):
    session = api.session(model.endpoint().tool(approval=True))
    other = wake(session, calls("act"))["pending"]
    timer = new_timer(session, script(calls("act")))
    asked = [session.wait(fire(session, timer))["pending"][0] for _ in range(7)]
    session.assert_still_works()
    assert pending_ids(session) == [call["tool_call_id"] for call in other + asked[2:]]
    assert f"{session.children()[2].id} was cancelled unanswered" in session.texts("tool")[-1]


@pytest.mark.slow
def test_a_webhook_hears_that_the_oldest_waiting_call_was_cancelled(api, model):
    session, heard = api.session(model.endpoint().tool(approval=True)), model.endpoint("webhook")
    webhook = ok(api.post("/webhooks", json={"url": heard.url, "events": ["send.aborted"]}), 201)
    try:
        timer = new_timer(session, script(calls("act")))
        for _ in range(7):
            session.wait(fire(session, timer))
        oldest = session.children()[0]
        until(lambda: oldest.id in [event["session_id"] for event in heard.bodies()])
    finally:
        ok(api.delete(f"/webhooks/{webhook['id']}"), 204)
    assert oldest.get("/sends/1")["abort_reason"] == "too many newer calls wait for an answer"


@pytest.mark.slow
def test_a_users_message_goes_ahead_of_queued_wake_ups(api, model):
    session, gate = api.session(), unique()
    session.start(script({"words": 3, "hold": [gate, 1]}), source="event")
    for text in ("Shipped.", "Delivered."):
        session.start(text, source="event")
    session.start("Hello.")
    model.release(gate)
    session.wait(3)
    assert session.texts("user")[1:] == ["Hello.", "Shipped.", "Delivered."]


@pytest.mark.slow
def test_across_kill_9_a_deferred_call_runs_once_and_an_interrupted_one_keeps_its_key(launch, model):
    service, pay, stuck = launch(), model.endpoint(reply="Paid."), model.endpoint(hold=1)
    paying, interrupted = (
        service.api.session(pay.tool(approval=True)),
        service.api.session(stuck.tool(on_crash="pause")),
    )
    (asked,) = deferred(paying, calls("act"))
    fire(interrupted, new_timer(interrupted, script(calls("act"))))
    stuck.wait_for_call()
    interrupted.start("Good morning.")
    service.kill()
    stuck.release()
    service.start()

    ok(paying.post("/resume", answers=[approval_of(asked)], stream=False))
    assert interrupted.wait(2)["status"] == "completed"
    (unknown,) = interrupted.get()["pending"]
    interrupted.resume({"tool_call_id": unknown["tool_call_id"], "rerun": True})
    service.kill()
    service.start()
    assert len(pay.calls()) == len(told(paying)) == len(told(interrupted)) == 1
    assert [call["headers"]["idempotency-key"] for call in stuck.calls()] == [unknown["tool_call_id"]] * 2
    assert interrupted.send(script(calls("act")))["status"] == "completed"


@pytest.mark.slow
def test_an_unknown_outcome_outlives_the_task_that_took_its_call_over(api, model):
    session = api.session(model.endpoint(drop=1).tool(approval=True))
    (asked,) = deferred(session, calls("act"))
    session.approve(asked)
    ok(api.delete(session.children()[0].path), 204)
    assert session.send(script(calls("act")))["pending"][0]["repeats"] == asked["tool_call_id"]


@pytest.mark.slow
def test_a_copy_of_a_session_with_a_deferred_send_works_and_cannot_run_its_call(api, model):
    session = api.session(model.endpoint().tool(approval=True))
    deferred(session, calls("act"))
    for copy in copies_of(session):
        assert (copy.get("/sends/1")["stop_reason"], copy.get()["pending"]) == ("deferred", [])
        copy.assert_still_works()


def copies_of(session):
    """Return a fork of the session, and an import of its export."""
    archive = session.get("/export")
    made = session.post("/fork"), session.api.post("/sessions/import", json=archive)
    return [Session(session.api, ok(response, 201)["id"]) for response in made]
