"""Workflow runs that are started through the API: fan-out, failures, budgets, aborts and resumes."""

import pytest

from tests.support.client import frames, kinds, ok, problem
from tests.support.model import calls, unique, untimed
from tests.support.waiting import until
from tests.workflows.runs import Run, does, foreach, parallel, says, sequence

FAILS = does({"status": 401})


@pytest.mark.slow
def test_a_run_plans_fans_out_and_merges(api):
    plan = says(
        '{"topics": [{"name": "a"}, {"name": "b"}], "kind": "Long."}', id="plan", output_schema={"type": "object"}
    )
    each = sequence(says("{{topic.name}} of {{input.of}}", id="draft"), says("{{draft}}!"))
    pick = {
        "type": "branch",
        "on": "{{plan.kind}}",
        "cases": {"short": FAILS, "long": says("{{parts.1}} / {{parts.0}}")},
    }
    run = Run(api, sequence(plan, foreach("plan.topics", each, id="parts", **{"as": "topic"}), pick), {"of": "x"})
    with api.stream("GET", f"{run.path}/events") as response:
        heard = list(frames(response))
    done = run.get()
    assert (
        (done["status"], done["output"])
        == ("completed", "b of x! / a of x!")
        == ("completed", heard[-1].data["send"]["output"])
    )
    assert kinds(heard).count("child.ended") == len(run.leaves()) == 6
    leaves = [ok(api.get(f"/sessions/{leaf['session_id']}")) for leaf in run.leaves()]
    assert done["usage"]["input_tokens"] == sum(leaf["usage"]["input_tokens"] for leaf in leaves)
    assert run.id in str(api.all("/workflows/runs")) and run.id not in str(api.all("/sessions"))
    problem(run.post("/resume"), 409, "nothing_to_resume")
    ok(api.delete(run.path), 204)
    problem(api.get(f"/sessions/{leaves[0]['id']}"), 404, "session_not_found")


def test_braces_in_an_input_an_item_or_a_result_stay_text(api, model):
    model.http.post("/_script", json={"input": (ask := unique()), "steps": [{"text": "{{input}} \\1"}]})
    echo = {"type": "agent", "input": "{{input}}|{{first}}|{{item}}|\\{{this}}|{{ not a name }}"}
    run = Run(
        api, sequence({"type": "agent", "id": "first", "input": ask}, foreach(["{{first}}"], echo)), "{{this}} {0}"
    )
    assert run.wait()["status"] == "completed"
    asked = api.all(f"/sessions/{run.leaves()[1]['session_id']}/messages")[0]["text"]
    assert asked == "{{this}} {0}|{{input}} \\1|{{first}}|{{this}}|{{ not a name }}"


@pytest.mark.slow
def test_nested_loops_see_their_own_items_and_outputs(api):
    inner = foreach("row", says("{{head}}{{cell}}"), **{"as": "cell"})
    root = foreach([[1, 2], [], [3]], sequence(says("r", id="head"), inner), **{"as": "row"})
    assert Run(api, root).wait()["output"] == [["r1", "r2"], [], ["r3"]]


def test_a_branch_takes_its_default_or_nothing(api):
    branch = {"type": "branch", "on": "input", "cases": {"a": FAILS}}
    assert Run(api, parallel(branch, branch | {"default": says("other")}), "b").wait()["output"] == [None, "other"]


@pytest.mark.slow
def test_no_more_leaves_run_at_once_than_allowed(api, model):
    act = model.endpoint(hold=1)
    run = Run(api, foreach(list(range(5)), does(calls("act"), agent={"tools": [act.tool()]}), max_concurrency=2))
    act.wait_for_call(2)
    assert run.statuses() == ["running"] * 2 + ["queued"] * 3
    act.release()
    assert run.wait()["status"] == "completed"


@pytest.mark.slow
def test_halt_aborts_the_others_and_a_resume_runs_only_what_is_unfinished(api, model):
    done, slow, gate = model.endpoint(), model.endpoint(hold=1), model.endpoint(hold=1)
    first = does(calls("act"), {"text": "first"}, agent={"tools": [done.tool()]})
    flaky = does(
        calls("act"), {"text": unique(), "fail": [{"status": 401}]}, agent={"tools": [gate.tool()]}, id="flaky"
    )
    held = sequence(does(calls("act"), agent={"tools": [slow.tool(read_only=True)]}), says("last"))
    run = Run(api, sequence(first, parallel(flaky, held)))
    slow.wait_for_call()
    gate.release()
    failed = run.wait()
    assert (failed["status"], failed["error"]["code"]) == ("failed", "auth") and "flaky" in failed["error"]["message"]
    assert run.statuses() == ["completed", "failed", "aborted", "queued"]

    slow.release()
    ok(run.post("/resume"))
    assert run.wait()["output"][1] == "last" and run.statuses() == ["completed"] * 4
    assert len(done.calls()) == len(gate.calls()) == 1


def test_continue_keeps_the_places_of_failures(api):
    output = Run(api, parallel(says("a"), sequence(FAILS, says("no")), says("c"), on_error="continue")).wait()["output"]
    assert (output[0], output[1]["error"]["code"], output[2]) == ("a", "auth", "c")


@pytest.mark.parametrize(("retries", "status"), [(1, "failed"), (2, "completed")])
def test_a_retry_goes_on_in_the_same_session_and_repeats_no_tool(api, model, retries, status):
    act = model.endpoint()
    leaf = does(calls("act"), {"text": unique(), "fail": [{"status": 401}] * 2}, agent={"tools": [act.tool()]})
    run = Run(api, leaf | {"retries": retries})
    done = run.wait()
    assert (done["status"], run.leaves()[0]["attempts"], len(act.calls())) == (status, retries + 1, 1)
    assert done["usage"] == ok(api.get(f"/sessions/{run.leaves()[0]['session_id']}"))["usage"]


@pytest.mark.slow
def test_a_leaf_that_hits_a_limit_fails_its_node(api, model):
    agent = {"tools": [model.endpoint().tool()], "limits": {"max_rounds": 1}}
    assert Run(api, does(calls("act"), agent=agent)).wait()["error"]["code"] == "incomplete"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("root", "input_", "code"),
    [
        (says("{{input.absent}}"), {}, "invalid_reference"),
        (foreach("input", says("x")), "no list", "invalid_reference"),
        (foreach("input", says("x"), on_error="continue"), [0] * 4097, "too_large"),
        (
            foreach("input", foreach("input", foreach([], says("x"), **{"as": "c"}), **{"as": "b"})),
            [0] * 300,
            "too_large",
        ),
    ],
)
def test_what_shows_only_at_run_time_fails_the_run_by_name(api, root, input_, code):
    assert Run(api, root, input_).wait()["error"]["code"] == code


@pytest.mark.slow
def test_a_spent_budget_starts_no_other_leaf_and_can_be_raised(api):
    root = foreach(list(range(4)), does({"words": 2000}), max_concurrency=1, on_error="continue")
    run = Run(api, root, budget_tokens=3000)
    assert run.wait()["error"]["code"] == "budget" and run.statuses() == ["completed", "completed", "failed", "queued"]
    ok(run.post("/resume", budget_tokens=100_000))
    assert len(run.wait()["output"]) == 4 and [leaf["attempts"] for leaf in run.leaves()] == [1] * 4


@pytest.mark.slow
def test_an_abort_stops_the_leaves_and_the_run_can_go_on_later(api, model):
    act = model.endpoint(hold=1)
    run = Run(
        api, foreach([1, 2, 3], does(calls("act", n="{{item}}"), agent={"tools": [act.tool()]}), max_concurrency=2)
    )
    act.wait_for_call(2)
    assert ok(run.post("/abort"))["status"] == "aborted" and run.statuses() == ["aborted", "aborted", "queued"]
    act.release()
    ok(run.post("/resume"))
    # The scripted model repeats the two calls that the abort interrupted, so they wait for a person.
    repeats = until(lambda: len(pending := run.get()["pending"]) == 2 and pending)
    ok(run.post("/resume", answers=[{"tool_call_id": call["tool_call_id"], "approve": False} for call in repeats]))
    assert len(until(lambda: run.get()["output"])) == 3 and len(act.calls()) == 3
    again = ok(api.get(f"/sessions/{run.leaves()[0]['session_id']}/sends/2/rounds/1/prompt"))["request"]["messages"]
    _, _, result, input_, *_ = untimed(again)
    assert "outcome is unknown" in result["content"] and "Carry on" in input_["content"]


@pytest.mark.slow
def test_leaves_approvals_are_answered_at_the_run_and_their_secrets_are_not_in_it(api, model):
    act = model.endpoint()
    agent = {"tools": [act.tool(approval=True, headers={"Authorization": "hidden"})]}
    run = Run(api, foreach([1, 2], does(calls("act", n="{{item}}"), agent=agent)))
    pending = until(lambda: len(found := run.get()["pending"]) == 2 and found)
    assert run.get()["status"] == "waiting"
    ok(run.post("/resume", answers=[{"tool_call_id": call["tool_call_id"], "approve": True} for call in pending]))
    assert run.wait()["status"] == "completed" and "hidden" not in str(run.get())
    assert [call["headers"]["authorization"] for call in act.calls()] == ["hidden"] * 2


def test_one_key_starts_one_run(api):
    body, key = {"spec": {"root": says("x")}}, {"Idempotency-Key": unique()}
    assert len({ok(api.post("/workflows/runs", json=body, headers=key), 202)["id"] for _ in range(2)}) == 1


@pytest.mark.slow
def test_a_leaf_that_goes_on_after_a_resume_can_still_ask_for_an_approval(api, model):
    agent = {"tools": [model.endpoint().tool(approval=True)]}
    run = Run(api, does({**calls("act", key=unique()), "fail": [{"status": 401}]}, agent=agent))
    assert run.wait()["status"] == "failed"
    ok(run.post("/resume"))
    assert len(run.wait()["pending"]) == 1


@pytest.mark.slow
def test_a_remembered_approval_does_not_pass_to_another_agents_tool_of_that_name(api, model):
    first, second = ({"tools": [model.endpoint().tool(approval={"remember": True})]} for _ in range(2))
    run = Run(
        api,
        sequence(foreach([1, 2], does(calls("act"), agent=first), max_concurrency=1), does(calls("act"), agent=second)),
    )
    (pending,) = run.wait()["pending"]
    ok(run.post("/resume", answers=[{"tool_call_id": pending["tool_call_id"], "approve": True, "remember": True}]))
    assert run.wait()["status"] == "waiting" and run.statuses().count("completed") == 2


@pytest.mark.slow
def test_a_run_lists_some_of_many_pending_calls_and_any_can_be_answered(api, model):
    agent = {"tools": [model.endpoint().tool(approval=True)]}
    run = Run(api, foreach(list(range(22)), does(calls("act"), agent=agent), max_concurrency=22))
    every = until(lambda: len(found := ok(api.get(f"/sessions/{run.id}"))["pending"]) == 22 and found)
    shown = until(lambda: len(found := run.get()["pending"]) == 20 and found)
    answer = {"tool_call_id": next(call for call in every if call not in shown)["tool_call_id"], "approve": True}
    assert (
        ok(api.post(f"/sessions/{run.id}/resume", json={"answers": [answer], "stream": False}))["status"] == "waiting"
    )
