"""How the loop validates, orders, approves and runs tool calls."""

import json

import pytest

from tests.support.client import problem
from tests.support.model import calls, chunk, script
from tests.support.waiting import until

AMOUNT = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}


def python(name):
    return {"type": "python", "name": name}


def raw_call(name, arguments, finish="tool_calls"):
    call = {"index": 0, "id": "same", "function": {"name": name, "arguments": arguments}}
    return {"raw": [chunk({"tool_calls": [call]}), chunk(finish=finish)]}


def test_an_http_tool_gets_its_arguments_and_who_is_asking(api, model):
    act = model.endpoint(reply="refunded")
    session = api.session(act.tool(), session={"user": "zoë\r\nX: y"})
    session.send(script(calls("act", amount=5)))
    (call,), (result,) = act.calls(), session.messages("tool")
    assert json.loads(call["body"]) == {"amount": 5} and result["text"] == "refunded"
    assert call["headers"]["idempotency-key"] == result["tool_call_id"]
    assert (call["headers"]["everloop-session"], call["headers"]["everloop-user"]) == (session.id, "zo%C3%AB%0D%0AX: y")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "told"),
    [
        (calls("absent"), "There is no tool 'absent'. Tools: act."),
        (raw_call("not a name!", "{}"), "There is no tool"),
        (calls("act", amount="five"), "$.amount: 'five' is not of type 'integer'"),
        (raw_call("act", ""), "'amount' is a required property"),
        (raw_call("act", "[1]"), "one JSON object"),
        (raw_call("act", '{"amount": 1', "length"), "not valid JSON, or were cut off"),
    ],
)
def test_a_bad_call_never_runs_and_the_model_is_told_what_to_fix(api, model, step, told):
    act = model.endpoint()
    session = api.session(act.tool(parameters=AMOUNT, approval=True))
    assert session.send(script(step, {"text": "Sorry."}))["output_text"] == "Sorry."
    (result,) = session.messages("tool")
    assert result["is_error"] and told in result["text"] and act.calls() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("behaviour", "policy", "told", "unknown"),
    [
        ({"status": 409, "reply": "sold out"}, {}, "HTTP 409: sold out", False),
        ({"hold": 1}, {"timeout_seconds": 0.3}, "0.3 seconds", True),
        ({"hold": 1}, {"timeout_seconds": 0.3, "read_only": True}, "0.3 seconds", False),
        ({"drop": 1}, {}, "broke off", True),
    ],
)
def test_a_changing_call_with_no_answer_has_an_unknown_outcome(api, model, behaviour, policy, told, unknown):
    act = model.endpoint(**behaviour)
    session = api.session(act.tool(**policy))
    assert session.send(script(calls("act")))["status"] == "completed"
    (result,) = session.messages("tool")
    assert result["is_error"] and told in result["text"] and ("unknown" in result["text"]) == unknown
    assert len(act.calls()) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "told"),
    [
        (calls("misbehave", how="exit"), "SystemExit: 3"),
        (calls("misbehave", how="cancel"), "CancelledError"),
        (calls("hang"), "timed out after 0.2 seconds"),
    ],
)
def test_a_python_tool_that_misbehaves_gives_an_error_result(api, step, told):
    session = api.session(python("misbehave"), python("hang"))
    assert session.send(script(step))["status"] == "completed"
    (result,) = session.messages("tool")
    assert result["is_error"] and told in result["text"]


def test_whatever_a_python_tool_returns_is_a_success(api):
    session = api.session(python("misbehave"))
    session.send(script(calls("misbehave", how="object"), calls("misbehave", how="nul")))
    opaque, odd = session.messages("tool")
    assert "object with no data" in opaque["text"] and not opaque["is_error"]
    assert (json.loads(odd["text"]), odd["is_error"]) == ({"text": "a\x00b\ufffd"}, False)


@pytest.mark.parametrize(
    ("schema", "value", "runs"),
    [
        ({"multipleOf": 0.01}, 19.99, 1),
        ({"multipleOf": 0.01}, 19.995, 0),
        ({"pattern": r"^\p{L}+$"}, "Zoë", 1),
        ({"pattern": r"^(\w+\s?)*$"}, "Please refund the whole of the customer's order today, with thanks.", 0),
        ({"$ref": "#/description"}, 1, 0),
    ],
)
def test_schemas_as_people_write_them_are_checked_rightly_and_in_time(api, model, schema, value, runs):
    act = model.endpoint()
    session = api.session(act.tool(parameters={"description": "x", "properties": {"v": schema}}))
    assert (session.send(script(calls("act", v=value)))["status"], len(act.calls())) == ("completed", runs)


def test_a_python_tool_is_described_by_its_signature_and_given_its_context(api, model):
    session = api.session(python("add"), python("whoami"), session={"user": "u1"})
    session.send(text := script(calls("whoami", schema="mine")))
    add, whoami, *_ = (tool["function"] for tool in model.requests(text)[0]["tools"])
    assert (add["description"], add["parameters"]["required"]) == ("Add two numbers.", ["a", "b"])
    assert whoami["parameters"]["properties"] == {"schema": {"default": "none", "type": "string"}}
    (result,) = session.messages("tool")
    expected = {"session": session.id, "user": "u1", "key": result["tool_call_id"], "schema": "mine"}
    assert json.loads(result["text"]) == expected


def test_read_only_calls_run_together_and_are_stored_as_they_finish_but_shown_in_call_order(api, model):
    slow, quick = model.endpoint("slow", hold=1, reply="slow"), model.endpoint("quick", reply="quick")
    session = api.session(slow.tool(read_only=True), quick.tool(read_only=True))
    session.start(text := script(calls("slow", "quick")))
    until(lambda: session.texts("tool") == ["quick"])
    assert session.get("/sends/1")["phase"] == "tools"
    slow.release()
    session.wait()
    assert [m["content"] for m in model.requests(text)[-1]["messages"][-2:]] == ["slow", "quick"]


def test_changing_calls_run_one_at_a_time_in_order(api, model):
    first, second = model.endpoint("first", hold=1), model.endpoint("second")
    session = api.session(first.tool(), second.tool(read_only=True))
    session.start(script(calls("first", "second")))
    first.wait_for_call()
    assert [frame.data["name"] for frame in session.events() if frame.type == "tool.started"] == ["first"]
    first.release()
    session.wait()
    assert len(second.calls()) == 1


def test_a_provider_that_reuses_a_call_id_has_both_calls_run(api, model):
    act = model.endpoint()
    session = api.session(act.tool())
    assert session.send(script(raw_call("act", "{}"), raw_call("act", "{}")))["status"] == "completed"
    assert len({call["headers"]["idempotency-key"] for call in act.calls()}) == 2


def test_an_approved_call_runs_with_the_arguments_shown_and_names_its_approver(api, model):
    act = model.endpoint()
    session = api.session(act.tool(approval=True))
    waiting = session.send(script(calls("act", amount=5), {"text": "Done."}))
    (pending,) = waiting["pending"]
    assert (waiting["status"], pending["kind"], act.calls()) == ("waiting", "approval", [])
    problem(session.post("/resume"), 409, "nothing_to_resume")
    done = session.resume({"tool_call_id": pending["tool_call_id"], "approve": True})
    assert (done["index"], done["output_text"], done["pending"]) == (1, "Done.", [])
    (call,) = act.calls()
    assert json.loads(call["body"]) == json.loads(pending["arguments"])
    assert call["headers"]["everloop-approved-by"] == "admin"
    again = session.post("/resume", answers=[{"tool_call_id": pending["tool_call_id"], "approve": True}])
    problem(again, 409, "nothing_to_resume")


def test_answers_may_come_one_at_a_time_and_nothing_overtakes_a_changing_call(api, model):
    guarded, after = model.endpoint("guarded"), model.endpoint("after")
    tools = guarded.tool(approval=True), {"type": "client", "name": "pick"}, {"type": "builtin", "name": "ask_user"}
    session = api.session(*tools, after.tool())
    pending = session.send(script(calls("pick", "guarded", "ask_user", "after", question="Which?")))["pending"]
    assert [call["kind"] for call in pending] == ["client_tool", "approval", "question"]
    pick, approval, question = ({"tool_call_id": call["tool_call_id"]} for call in pending)

    assert session.resume(pick | {"output": {"file": None}})["pending"] == pending[1:]
    assert session.resume(approval | {"approve": False, "reason": "too much"})["status"] == "waiting"
    assert after.calls() == []
    assert session.resume(question | {"output": "Tea."})["status"] == "completed"
    assert session.texts("tool")[:3] == [
        '{"file":null}',
        "The call was denied and did not run. Reason: too much",
        "Tea.",
    ]
    assert (len(guarded.calls()), len(after.calls())) == (0, 1)


def test_a_client_does_not_hear_of_its_call_until_the_approval_before_it_is_decided(api):
    session = api.session(python("guarded"), {"type": "client", "name": "ship"})
    (approval,) = session.send(script(calls("guarded", "ship")))["pending"]
    (ship,) = session.resume({"tool_call_id": approval["tool_call_id"], "approve": True})["pending"]
    assert (ship["kind"], session.texts("tool")) == ("client_tool", ["done"])


def test_a_client_tool_with_an_approval_is_approved_before_the_client_hears_of_it(api):
    session = api.session({"type": "client", "name": "pick", "approval": True})
    (pending,) = session.send(script(calls("pick")))["pending"]
    answer = {"tool_call_id": pending["tool_call_id"]}
    for_client = pending | {"kind": "client_tool", "by": None, "edit_by": None, "remember": None}
    assert session.resume(answer | {"approve": True})["pending"] == [for_client]
    session.resume(answer | {"output": "no disk", "is_error": True})
    assert [(m["text"], m["is_error"]) for m in session.messages("tool")] == [("no disk", True)]


def test_a_wrong_answer_changes_nothing(api):
    session = api.session(python("guarded") | {"approval": False})
    first, second = (
        {"tool_call_id": p["tool_call_id"]} for p in session.send(script(calls("guarded", "guarded")))["pending"]
    )
    for wrong in ({"tool_call_id": "other", "approve": True}, second | {"output": "forged"}, second):
        problem(session.post("/resume", answers=[first | {"approve": True}, wrong]), 422, "invalid_request")
    problem(session.post("/resume", answers=[first | {"approve": True}], send_index=2), 409, "nothing_to_resume")
    assert len(session.get()["pending"]) == 2
