"""Workflows that a model writes and starts with `run_workflow`."""

import json

import pytest

from tests.support.model import calls, own_tools, script
from tests.workflows.runs import does, foreach, repeat, says, sequence, tool, wait

WORKFLOWS = {"type": "builtin", "name": "workflows"}


def run(root, **arguments):
    return script(calls("run_workflow", spec={"root": root}, **arguments), {"text": "Done."})


@pytest.mark.slow
def test_the_model_gets_the_output_of_a_run_and_its_approvals_show_at_the_root(api, model):
    act = model.endpoint()
    session = api.session(WORKFLOWS, act.tool(approval=True))
    root = sequence(does(calls("act"), agent={"tools": ["act"]}), foreach("input", says("{{item}}!")))
    send = session.approve(*session.send(run(root, input=["a", "b"]))["pending"])
    assert send["output_text"] == "Done." and json.loads(session.texts("tool")[0]) == ["a!", "b!"]
    assert len(act.calls()) == 1 and [frame.type for frame in session.events()].count("child.ended") == 4


@pytest.mark.slow
def test_a_run_has_only_what_the_models_send_has_and_the_model_hears_every_mistake(api, model):
    act = model.endpoint()
    session = api.session(WORKFLOWS, act.tool())
    root = sequence(says("x", tools=["act"]), says("x", agent={"tools": [act.tool()], "model": "m"}), says("{{no}}"))
    session.send(run(root), tools=["workflows"])
    assert all(f"spec.root.steps.{place}" in session.texts("tool")[0] for place in ("0.tools", "1.agent", "2.input"))
    assert session.children() == []
    session.send(run(does(calls("act"))), tools=["workflows"])
    assert len(session.children()) == 1 and act.calls() == []


@pytest.mark.slow
def test_a_run_cannot_outspend_the_send_that_started_it(api):
    session = api.session(WORKFLOWS, limits={"max_total_tokens": 5000})
    send = session.send(run(foreach(list(range(20)), does({"words": 1000}), max_concurrency=1)))
    assert send["stop_reason"] == "budget" and "budget" in session.texts("tool")[0]
    assert len(session.children()[0].children()) < 5


def test_naming_a_set_gives_a_leaf_only_those_of_its_tools_that_the_send_has(api):
    session = api.session(WORKFLOWS, {"type": "builtin", "name": "memory"})
    session.send(run(says("x", tools=["memory"])), tools=["run_workflow", "memory_read"])
    (leaf,) = session.children()[0].children()
    assert own_tools(leaf.prompt(1)["request"]) == ["memory_read"]


@pytest.mark.slow
def test_leaves_that_run_together_split_the_budget_of_the_send(api, model):
    session = api.session(WORKFLOWS, model.endpoint().tool(), limits={"max_total_tokens": 12_000})
    busy = does(*(calls("act", n=n) for n in range(12)), tools=["act"])
    session.send(run(foreach([1, 2, 3, 4], busy, on_error="continue")))
    rounds = [leaf.get("/sends/1/rounds")["data"][:-1] for leaf in session.children()[0].children()]
    assert 0 < sum(round_["usage"]["input_tokens"] for its in rounds for round_ in its) < 12_000


def own(name, **arguments):
    return {"type": "tool", "tool": name, "arguments": arguments}


def test_a_tool_node_runs_the_sends_own_tool_under_its_mode_and_hooks(api, model):
    act, guard = model.endpoint(reply="Done it."), model.answering(arguments={"n": 2})
    session = api.session(WORKFLOWS, act.tool(), hooks=[guard.hook("tool.before", tools=["act"])])
    (pending,) = session.send(run(own("act", n=1)), permissions="ask")["pending"]
    assert act.calls() == [] and session.approve(pending)["status"] == "completed"
    assert session.texts("tool") == ["Done it."] and act.bodies() == [{"n": 2}]


def test_a_tool_node_reaches_no_tool_that_the_send_lacks(api, model):
    act = model.endpoint()
    session = api.session(WORKFLOWS, act.tool())
    # These two cases give their leaves the same path.
    twins = {"type": "branch", "on": "input", "cases": {"a": foreach([1], own("act")), "a.body": says("x")}}
    root = sequence(
        own("act"),
        own("add", a=1, b=2),
        tool(act.tool()),
        own("run_workflow", spec={}),
        wait(question="Your password?"),
        wait(seconds=9000),
        twins,
    )
    session.send(run(root, input="a"), tools=["workflows"])
    places = ("0.tool", "1.tool", "2.agent", "3.tool", "4.question", "5: ", "6.cases.a.body.tool")
    assert all(f"spec.root.steps.{place}" in session.texts("tool")[0] for place in places)
    assert session.children() == [] and act.calls() == []


@pytest.mark.slow
def test_a_model_may_ask_with_ask_user_and_sleep_in_a_detached_run(api):
    session = api.session(WORKFLOWS, {"type": "builtin", "name": "ask_user"})
    (pending,) = session.send(run(own("ask_user", question="Tea?")))["pending"]
    session.resume({"tool_call_id": pending["tool_call_id"], "output": "Yes."})
    assert session.texts("tool") == ["Yes."]
    assert session.send(run(sequence(wait(seconds=0.1), says("Slept.")), detached=True))["status"] == "completed"
    assert session.woken(3)["source"] == "task" and "Slept." in session.texts("user")[-1]


@pytest.mark.parametrize("iterations", [4, "10000"])
def test_a_loop_has_no_more_iterations_than_the_agent_has_rounds(api, model, iterations):
    act = model.endpoint()
    session = api.session(WORKFLOWS, act.tool(), limits={"max_rounds": 3})
    session.send(run(repeat(own("act"), "input", iterations)))
    assert "spec.root.max_iterations: it may be at most 3" in session.texts("tool")[0] and act.calls() == []
    session.send(run(repeat(own("act"), "input", 3, on_limit="complete")))
    assert len(act.calls()) == 3


@pytest.mark.slow
def test_nested_loops_and_retries_share_one_limit_on_tool_calls(api, model):
    act = model.endpoint(status=500)
    session = api.session(WORKFLOWS, act.tool())
    inner = foreach(list(range(5)), own("act") | {"retries": 1}, on_error="continue")
    session.send(run(repeat(inner, "input", 12, on_limit="complete")))
    assert "at most 100 tool calls" in session.texts("tool")[0] and 95 < len(act.calls()) <= 100


def test_a_private_tool_and_a_question_cannot_get_around_what_guards_a_call(api, model):
    act = model.endpoint()
    session = api.session(WORKFLOWS, act.tool(private=True), {"type": "builtin", "name": "ask_user"})
    send = session.send(run(sequence(own("act"), wait(question="Tea?"))))
    assert all(f"spec.root.steps.{place}" in "".join(session.texts("tool")) for place in ("0.tool", "1.question"))
    assert send["pending"] == [] and act.calls() == []
