"""`wait` nodes, for a time and for a person."""

from datetime import datetime, timedelta

import pytest

from tests.features.access.people import ADMIN_KEY
from tests.support.client import ok, problem
from tests.support.postgres import sql
from tests.support.waiting import until
from tests.workflows.runs import Run, add, parallel, python, sequence, tool, wait


def test_a_question_is_pending_and_later_nodes_get_its_answer(api):
    ask = wait(question="Refund {{input}}?", options=["Yes", "{{input}}"], id="ask")
    run = Run(api, sequence(ask, wait(question="Code?", id="code"), tool(python("echo"), {"value": "{{code}}"})), 30)
    (call,) = run.pending()
    assert (call["kind"], call["arguments"]) == ("question", '{"question":"Refund 30?","options":["Yes","30"]}')
    assert call["tool_call_id"] in [each["tool_call_id"] for each in api.all("/pending", kind="question")]
    run.answer(output={"amount": 20})
    until(lambda: run.statuses()[:2] == ["completed", "running"])
    run.answer(output="1234")
    assert run.end()["output"] == "1234" and run.leaves()[0]["output"] == {"amount": 20}


@pytest.mark.slow
def test_a_wait_ends_at_its_time_and_a_question_at_its_timeout(api):
    waits = [
        wait(seconds="{{input.seconds}}"),
        wait(until="{{input.day}}T09:00:00+02:00"),
        wait(question="?", timeout_seconds=0.2, timeout_output="not on {{input.day}}"),
        wait(question="?", timeout_seconds=0.2, timeout_output=None),
        wait(question="?", timeout_seconds=0.2, id="ask"),
    ]
    done = Run(api, parallel(*waits, on_error="continue"), {"seconds": 1, "day": "2020-01-01"}).end()
    timed_out = {"error": {"code": "timeout", "message": "ask: nobody answered in 0.2 seconds"}}
    assert done["output"] == [None, None, "not on 2020-01-01", None, timed_out]
    assert datetime.fromisoformat(done["ended_at"]) - datetime.fromisoformat(done["created_at"]) >= timedelta(seconds=1)


def test_a_timer_is_listed_holds_no_worker_and_can_be_aborted_or_ended_early(api):
    run = Run(api, sequence(wait(until="2999-01-01T00:00:00Z"), add(1, 1)))
    (call,) = run.pending()
    assert (call["kind"], call["expires_at"], run.get()["status"]) == ("timer", "2999-01-01T00:00:00Z", "waiting")
    assert call["tool_call_id"] in [each["tool_call_id"] for each in api.all("/pending", kind="timer")]
    assert ok(api.get(f"/sessions/{call['child_id']}/sends/1"))["worker"] is None
    problem(
        run.post("/resume", answers=[{"tool_call_id": call["tool_call_id"], "approve": True}]), 422, "invalid_request"
    )
    assert ok(run.post("/abort"))["pending"] == [] and run.statuses() == ["aborted", "queued"]
    assert call["tool_call_id"] not in str(api.all("/pending", kind="timer"))
    ok(run.post("/resume"))
    run.answer(output=None)
    assert run.end()["output"] == 2


def test_an_error_as_an_answer_declines_even_in_the_words_of_a_timeout(api):
    run = Run(api, wait(question="{{input}}"))
    run.answer(output="Nobody answered in time.", is_error=True)
    assert run.end()["error"]["code"] == "declined"


@pytest.mark.parametrize(("field", "value"), [("seconds", -1), ("seconds", None), ("until", "2030-01-01T09:00:00")])
def test_a_reference_that_gives_no_time_fails_the_node(api, field, value):
    error = Run(api, wait(id="nap", **{field: "{{input}}"}), value).end()["error"]
    assert error["code"] == "invalid_reference" and error["message"].startswith(f"nap: {field} must be")


@pytest.mark.slow
def test_retention_keeps_a_run_that_waits_for_a_time(launch, database):
    service = launch(api_key=ADMIN_KEY, retention_days=1)
    sleeping = Run(service.api, wait(seconds=90 * 86400))
    asking = Run(service.api, wait(question="Any objection?", timeout_seconds=90 * 86400, timeout_output="no"))
    sleeping.pending()
    asking.pending()
    (ended := Run(service.api, add(1, 1))).end()
    service.kill()
    sql(database, "UPDATE everloop.sessions SET active_at = active_at - interval '2 days' * (1 + 1.0 / id)")
    service.start()
    until(lambda: service.api.get(ended.path).status_code == 404)
    assert sleeping.get()["status"] == asking.get()["status"] == "waiting"
