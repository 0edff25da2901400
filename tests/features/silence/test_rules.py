"""Which wake-ups are silent."""

import pytest

from tests.features.silence.wake_ups import PASS, start_wake_up, tell, wake
from tests.support.client import Session, ok
from tests.support.model import calls, chunk, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until

pytestmark = pytest.mark.slow

AS_TEXT = {"text": '<tool_call>{"name": "pass_turn", "arguments": {}}</tool_call>'}


def ending(send):
    return send["stop_reason"], send["silent"]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([PASS], ("passed", True)),
        ([calls("look"), PASS], ("passed", True)),
        ([calls("no_such_tool"), PASS], ("passed", True)),
        ([PASS | {"text": "\n"}], ("passed", True)),
        ([PASS | {"fail": [{"status": 500}]}], ("passed", True)),
        ([calls("act"), PASS], ("passed", False)),
        ([calls("pass_turn", "act")], ("passed", False)),
        ([calls("look") | {"text": "Let me look."}, PASS], ("passed", False)),
        ([PASS | {"fail": [{"raw": [chunk({"content": "Your parcel "})]}]}], ("passed", False)),
        ([{"text": "It is time."}], ("end_turn", False)),
    ],
)
def test_a_wake_up_is_silent_if_it_passed_with_no_text_and_no_effect(api, model, steps, expected):
    session = api.session(model.endpoint("look").tool(read_only=True), model.endpoint("act").tool())
    assert ending(wake(session, *steps)) == ending(tell(session, *steps)) == expected


def test_a_pass_that_is_written_as_text_is_silent(api):
    assert ending(wake(api.session(instructions="No tools."), AS_TEXT)) == ("passed", True)


def test_an_empty_reply_is_a_fault_unless_a_hook_made_it_empty(api, model):
    failed = wake(api.session(), {"text": ""})
    assert (failed["error"]["code"], failed["silent"]) == ("empty_response", False)
    hook = model.answering(action="continue", content="").hook("model.after")
    assert ending(wake(api.session(hooks=[hook]), {"text": "NOTHING"})) == ("passed", True)


def test_a_wake_up_that_waited_for_a_person_is_not_silent(api, model):
    session = api.session(model.endpoint("look").tool(read_only=True, approval=True))
    waiting = wake(session, calls("look"), PASS)
    assert ending(session.approve(waiting["pending"][0])) == ("passed", False)


def test_a_wake_up_that_the_user_steered_is_not_silent(api, model):
    look = model.endpoint("look", hold=1)
    session = api.session(look.tool(read_only=True))
    start_wake_up(session, calls("look", "pass_turn"))
    look.wait_for_call()
    assert session.start(script(PASS), on_busy="steer")["index"] == 1
    look.release()
    assert ending(session.wait()) == ("passed", False) and len(session.texts("user")) == 2


def test_a_tasks_result_stays_though_the_model_passes(api, model):
    report = model.endpoint("report", reply=(result := unique()), hold=1)
    session = api.session(report.tool(background=True))
    session.send(script(calls("report"), {"text": "Started."}))
    hook = model.answering(action="continue", content="").hook("model.after")
    ok(api.patch(session.path, json={"agent": {"hooks": [hook]}}))
    report.release()
    woken = session.woken()
    assert (woken["source"], *ending(woken)) == ("task", "passed", False)
    ok(api.patch(session.path, json={"agent": {}}))
    session.send(question := unique())
    assert result in str(model.requests(question)[0])


def test_forks_and_imports_keep_the_mark(api, model):
    session = api.session()
    session.send("Hello.")
    wake(session)
    fork, imported = ok(session.post("/fork"), 201), ok(api.post("/sessions/import", json=session.get("/export")), 201)
    for copy in (Session(api, fork["id"]), Session(api, imported["id"])):
        assert [ending(send) for send in copy.get("/sends")["data"]] == [("end_turn", False), ("passed", True)]
        copy.send(question := unique())
        assert "Passed." not in str(model.requests(question)[0]) and copy.prompt(2)["exact"]


def test_a_pass_from_before_the_mark_stays_in_the_conversation(api, model):
    wake(session := api.session())
    archive = session.get("/export")
    del archive["sends"][0]["silent"]
    archive["sends"][0]["ending"] = "end_turn"
    copy = Session(api, ok(api.post("/sessions/import", json=archive), 201)["id"])
    copy.send(question := unique())
    assert ending(copy.get("/sends/1")) == ("end_turn", False) and "Passed." in str(model.requests(question)[0])


def test_retention_keeps_a_session_for_as_long_as_it_gets_silent_events(launch, database):
    api = launch().api
    in_use, left = api.session(), api.session()
    assert tell(in_use)["silent"] and tell(left)["silent"]
    sql(
        database,
        """
        WITH aged AS (UPDATE everloop.sessions SET active_at = now() - interval '2 days' * (1 + 1.0 / id))
        UPDATE everloop.sends SET created_at = now() - interval '2 days'
        WHERE session_id = (SELECT id FROM everloop.sessions WHERE public_id = $1)
        """,
        left.id,
    )
    launch("worker", retention_days=1)
    until(lambda: api.get(left.path).status_code == 404)
    assert in_use.get()
