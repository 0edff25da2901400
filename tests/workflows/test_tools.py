"""`tool` nodes: typed arguments and results, and the approvals, permissions and hooks of an ordinary call."""

from datetime import datetime, timedelta

import pytest

from tests.support.client import ok
from tests.support.model import unique
from tests.support.waiting import until
from tests.tools.peers import HttpMcp
from tests.workflows.runs import Run, add, foreach, parallel, python, sequence, tool, wait


def test_arguments_and_results_keep_their_types_and_no_model_is_called(api, model):
    act, given = model.endpoint(reply='{"ids": [7, 8]}'), {"n": 2, "list": [1, None], "text": "12", "odd": "{{sum}}"}
    arguments = {
        "sum": "{{sum}}",
        "deep": [{"all": "{{input}}"}, "{{input.list.1}}"],
        "text": "{{input.text}}",
        "mixed": "{{sum}} of {{input.list}}",
        "kept": ["\\{{sum}}", 1.5],
    }
    root = sequence(add("{{input.n}}", 3, id="sum"), tool(act.tool(), arguments, id="got"), add("{{got.ids.1}}", 1))
    done = Run(api, root, given).end()
    assert (done["status"], done["output"], done["usage"]["input_tokens"]) == ("completed", 9, 0)
    assert act.bodies() == [
        {"sum": 5, "deep": [{"all": given}, None], "text": "12", "mixed": "5 of [1,null]", "kept": ["{{sum}}", 1.5]}
    ]


def test_a_result_that_only_looks_like_a_number_stays_text(api, model):
    replies = [tool(model.endpoint(reply=text).tool()) for text in ("1.10", "12e3", "42\n", '"a"', "Done.")]
    echoes = [tool(python("echo"), {"value": value}) for value in ("42", "null", 42, None)]
    assert Run(api, parallel(*replies, *echoes)).end()["output"] == [
        *("1.10", "12e3", 42, "a", "Done."),
        *("42", "null", 42, None),
    ]


@pytest.mark.slow
def test_tools_of_sets_and_servers_run_and_a_server_that_is_down_is_named(api, tmp_path):
    memory = {"type": "builtin", "name": "memory"}
    note = tool(memory, {"path": "a", "body": "Kept.", "scope": "board"}, tool="memory_write")
    assert "Kept." in str(Run(api, sequence(note, tool(memory, {"path": "a"}, tool="memory_read"))).end()["output"])
    with HttpMcp(tmp_path) as server:
        arguments = {"result": {"structuredContent": {"n": "{{input}}"}}}
        node = tool({"type": "mcp", "name": "srv", "url": f"{server.url}/mcp"}, arguments, tool="srv_give")
        assert Run(api, node, 1).end()["output"] == {"n": 1}
    node["agent"]["tools"][0]["url"] += "?again"
    error = Run(api, node, 1).end()["error"]
    assert error["code"] == "tool_failed" and "not offered srv" in error["message"]


def test_an_approval_holds_the_call_and_a_denial_is_not_retried(api, model):
    act = model.endpoint()
    run = Run(api, tool(act.tool(approval=True), {"n": "{{input}}"}, id="pay", retries=3), 5)
    assert run.pending()[0]["arguments"] == '{"n":5}'
    run.answer(approve=False, reason="Too much.")
    error = run.end()["error"]
    assert error["code"] == "tool_failed" and error["message"].startswith("pay: ") and "Too much." in error["message"]
    assert act.calls() == []
    ok(run.post("/resume"))
    run.answer(approve=True, arguments={"n": 4})
    assert run.end()["status"] == "completed" and act.bodies() == [{"n": 4}]


def test_the_agents_mode_and_its_tool_hooks_apply(api, model):
    act, other = model.endpoint(), model.answering()
    before, after = model.answering(arguments={"n": 2}), model.answering(output='{"clean": true}')
    hooks = [before.hook("tool.before"), after.hook("tool.after"), other.hook("model.before"), other.hook("send.end")]
    node = tool(act.tool(), {"n": 1}, hooks)
    node["agent"]["permissions"] = "ask"
    run = Run(api, node)
    run.answer(approve=True)
    assert run.end()["output"] == {"clean": True} and act.bodies() == [{"n": 2}] and other.calls() == []


def test_a_call_that_has_worked_is_not_repeated_after_a_hook_stopped_the_run(api, model):
    act = model.endpoint(reply="Paid.")
    run = Run(api, tool(act.tool(), hooks=[model.answering(action="stop").hook("tool.after")], retries=2))
    assert run.end()["error"]["code"] == "incomplete"
    assert ok(run.post("/resume"))["output"] == "Paid." and len(act.calls()) == 1


def test_an_error_is_retried_and_then_fails_the_node(api, model):
    act, secret = model.endpoint(status=409, reply="Locked."), model.endpoint(status=409, reply="Card 4111.")
    root = parallel(tool(act.tool(), retries=2), tool(secret.tool(private=True)), add("{{input}}", 1, retries=2))
    run = Run(api, root | {"on_error": "continue"}, "one")
    failed, hidden, wrong = (each["error"] for each in run.end()["output"])
    assert failed["code"] == "tool_failed" and "HTTP 409: Locked." in failed["message"] and len(act.calls()) == 3
    assert "4111" not in hidden["message"] and "$.a" in wrong["message"]
    assert [leaf["attempts"] for leaf in run.leaves()] == [3, 1, 1]


def test_every_attempt_of_a_node_has_one_idempotency_key_and_no_other_node_has_it(api, model):
    act = model.endpoint(status=500)
    run = Run(api, foreach([1, 2], tool(act.tool(), retries=1), max_concurrency=1, on_error="continue"))
    run.end()
    (resumed := Run(api, tool(act.tool()))).end()
    ok(resumed.post("/resume"))
    resumed.end()
    keys = [call["headers"]["idempotency-key"] for call in act.calls()]
    assert keys[::2] == keys[1::2] and len(set(keys)) == 3


@pytest.mark.slow
def test_the_waits_between_retries_grow(launch, model):
    service, act = launch(tool_retry_seconds=0.5), model.endpoint(status=503)
    run = Run(service.api, tool(act.tool(), retries=2))
    assert run.end()["error"]["code"] == "tool_failed" and len(act.calls()) == 3
    sends = service.api.all(f"/sessions/{run.leaves()[0]['session_id']}/sends")
    first, second, third = sorted(datetime.fromisoformat(send["ended_at"]) for send in sends)
    assert second - first >= timedelta(seconds=0.5) and third - second >= timedelta(seconds=1)


@pytest.mark.slow
def test_a_failure_elsewhere_lets_a_changing_call_finish_and_stops_the_rest(api, model):
    pay, look, held = model.endpoint(hold=1, reply="Paid."), model.endpoint(hold=1), model.endpoint()
    others = tool(look.tool(read_only=True)), tool(held.tool(approval=True)), wait(question="Go?")
    run = Run(api, parallel(sequence(tool(pay.tool()), add(1, 1)), *others))
    pay.wait_for_call()
    look.wait_for_call()
    (question,) = (call for call in run.pending(2) if call["kind"] == "question")
    ok(run.post("/resume", answers=[{"tool_call_id": question["tool_call_id"], "approve": False}]))
    until(lambda: run.statuses().count("aborted") >= 2)
    pay.release()
    look.release()
    assert run.end()["error"]["code"] == "declined" and held.calls() == []
    assert sorted(run.statuses()) == ["aborted", "aborted", "completed", "failed", "queued"]
    assert [leaf["output"] for leaf in run.leaves() if leaf["status"] == "completed"] == ["Paid."]


def test_a_retry_of_a_call_that_may_have_worked_waits_for_a_person(api, model):
    act = model.endpoint(drop=1)
    run = Run(api, tool(act.tool(), retries=1))
    assert run.pending()[0]["repeats"] == act.calls()[0]["headers"]["idempotency-key"]
    run.answer(approve=False)
    assert run.end()["status"] == "failed" and len(act.calls()) == 1


@pytest.mark.slow
def test_a_call_that_an_abort_interrupted_is_not_repeated_unasked(api, model):
    act = model.endpoint(hold=1)
    run = Run(api, tool(act.tool()))
    act.wait_for_call()
    ok(run.post("/abort"))
    act.release()
    ok(run.post("/resume"))
    assert run.pending()[0]["repeats"] and len(act.calls()) == 1


@pytest.mark.slow
def test_a_paused_agents_tools_do_not_run(api, model):
    act, name = model.endpoint(), unique()
    ok(api.put(f"/agents/{name}", json={"tools": [act.tool()]}))
    ok(api.post(f"/agents/{name}/pause"))
    run = Run(api, parallel({"type": "tool", "tool": "act", "agent": name}, add(1, 1)))
    until(lambda: run.statuses() == ["running", "completed"])
    assert ok(api.get(f"/sessions/{run.leaves()[0]['session_id']}"))["queued"] == 1 and act.calls() == []
    ok(api.post(f"/agents/{name}/unpause"))
    assert run.end()["status"] == "completed" and len(act.calls()) == 1


def test_a_client_tool_is_a_pending_call(api):
    run = Run(api, foreach([1], tool({"type": "client", "name": "pick"}, {"n": "{{item}}"})))
    assert run.pending()[0]["kind"] == "client_tool"
    run.answer(output={"picked": 1})
    assert run.end()["output"] == [{"picked": 1}]


@pytest.mark.slow
def test_a_retry_that_is_not_due_outlasts_a_restart_and_can_be_aborted(launch, model):
    service, act = launch(tool_retry_seconds=60), model.endpoint(status=503)
    run = Run(service.api, tool(act.tool(), retries=1))
    until(lambda: run.leaves()[0]["attempts"] == 2)
    service.kill()
    service.start()
    assert Run(service.api, add(1, 1)).end()["output"] == 2 and run.statuses() == ["running"]
    assert ok(run.post("/abort"))["status"] == "aborted" and len(act.calls()) == 1
    ok(run.post("/resume"))
    act.wait_for_call(2)
