"""Limits on a whole session, and the model and limits of a sub-agent."""

import pytest

from tests.support.client import ok, problem
from tests.support.model import calls, script, unique
from tests.support.waiting import until

SUBAGENTS = {"type": "builtin", "name": "subagents"}
ADD = {"type": "python", "name": "add"}
SUMS = [calls("add", a=n, b=1) for n in range(6)]


def tokens(usage):
    return usage["input_tokens"] + usage["output_tokens"]


def spawn(*steps, **arguments):
    return calls("spawn_agent", task=script(*steps), **arguments)


@pytest.mark.parametrize("limit", [{"max_session_tokens": 1}, {"max_session_cost": 0.001}])
def test_a_spent_session_calls_no_model_until_its_limit_is_raised(api, model, limit):
    name, (field,) = unique(), limit
    ok(api.put(f"/agents/{name}", json={"model": "priced", "limits": limit}))
    session = api.session(session={"agent": name})
    assert session.send("One.")["stop_reason"] == "end_turn"
    send = session.send(text := script({"text": "Two."}))
    assert (send["status"], send["stop_reason"], model.requests(text)) == ("completed", "session_budget", [])
    assert f"Raise limits.{field}" in send["warnings"][0]["message"]
    ok(api.put(f"/agents/{name}", json={"model": "priced", "limits": {field: 10**6}}))
    assert session.send("Go on.")["stop_reason"] == "end_turn"


def test_an_edit_gives_nothing_back_and_a_fork_starts_from_zero(api):
    session = api.session(limits={"max_session_tokens": 1})
    session.send("One.")
    assert session.send("Instead.", after_send=0)["stop_reason"] == "session_budget"
    fork = type(session)(api, ok(session.post("/fork"), 201)["id"])
    assert [fork.send(text)["stop_reason"] for text in "ab"] == ["end_turn", "session_budget"]


def test_a_running_background_child_counts_and_is_stopped_with_its_root(api, model):
    first, second = model.endpoint("first", hold=1, bytes=15_000), model.endpoint("second", hold=1)
    session = api.session(SUBAGENTS, first.tool(), second.tool(), limits={"max_session_tokens": 5000})
    started = session.send(script(spawn(calls("first"), calls("second"), background=True), {"text": "Started."}))
    assert started["stop_reason"] == "end_turn"
    first.release()
    second.wait_for_call()
    assert tokens(session.get()["usage"]) < 5000
    assert session.send("And now?")["stop_reason"] == "session_budget"
    second.release()
    (child,) = session.children()
    assert (child.wait()["stop_reason"], child.wait()["rounds"]) == ("session_budget", 2)
    assert session.woken(3)["stop_reason"] == "session_budget"
    assert tokens(session.get()["usage"]) == tokens(started["usage"]) + tokens(child.get()["usage"])


def test_a_detached_child_keeps_the_limit_after_its_parent_is_deleted(api):
    session = api.session(SUBAGENTS, ADD, limits={"max_session_tokens": 3000}, subagents={"lifecycle": "detached"})
    session.send(script(spawn({"text": "Done."})))
    (child,) = session.children()
    ok(api.delete(session.path), 204)
    assert child.send(script(*SUMS))["stop_reason"] == "session_budget"


@pytest.mark.parametrize("name", ["max_total_tokens", "max_seconds", "max_cost"])
def test_a_limit_too_large_to_store_is_refused_and_fails_no_send(api, name):
    session = api.session(SUBAGENTS)
    assert session.send(script(spawn(limits={name: 10**400}), {"text": "Done."}))["stop_reason"] == "end_turn"
    assert f"limits.{name}" in session.texts("tool")[0]


def test_what_an_aborted_grandchild_used_counts_although_its_parent_is_ephemeral(api, model):
    gate, user = model.endpoint("gate", hold=1), unique()
    session = api.session(SUBAGENTS, gate.tool(), subagents={"lifecycle": "ephemeral"}, session={"user": user})
    session.start(script(spawn(spawn(calls("gate")))))
    gate.wait_for_call()
    session.post("/abort")
    until(lambda: not session.children())
    until(lambda: len(api.all("/usage/charges", user=user)) == 3)
    charges = api.all("/usage/charges", user=user)
    until(lambda: tokens(session.get()["usage"]) == sum(map(tokens, charges)))
    gate.release()


def test_a_model_with_no_price_is_refused_under_a_session_cost_limit(api):
    priced = {"model": "priced", "limits": {"max_session_cost": 1000}}
    for spec in (
        priced | {"model": "scripted"},
        priced | {"subagents": {"models": ["scripted"]}},
        priced | {"verify": {"rubric": "Good.", "model": "scripted"}},
        {"subagents": {"limits": {"max_cost": 1}}},
    ):
        assert "price" in problem(api.post("/sessions", json={"agent": spec}), 422, "invalid_request")["detail"]
    ok(api.put(f"/agents/{(name := unique())}", json={"model": "scripted"}))
    session = api.session(SUBAGENTS, **priced, subagents={"agents": [name]})
    session.send(script(spawn({"text": "Free?"}, agent=name)))
    assert "max_session_cost: a cost limit needs a model with a price" in session.texts("tool")[0]


@pytest.mark.slow
def test_no_further_summary_is_written_for_a_spent_session(api):
    session = api.session(limits={"max_session_tokens": 1}, context={"budget_tokens": 1000})
    session.add_history(*({"role": role, "content": "word " * 300} for role in ["user", "assistant"] * 10))
    send = session.send("Go on.")
    # The first summary takes the whole budget.
    assert (send["stop_reason"], send["rounds"]) == ("session_budget", 0)
    assert len(session.get("/folds")["data"]) == 1


def test_a_child_gets_the_authors_model_or_one_that_the_model_may_choose(api):
    session = api.session(SUBAGENTS, subagents={"model": "free", "models": ["priced"]})
    done = {"text": "Done."}
    session.send(script(spawn(done), spawn(done, model="priced"), spawn(done, model="scripted")))
    assert [child.get("/sends/1/rounds")["data"][0]["model"] for child in session.children()] == ["free", "priced"]
    assert "priced" in session.texts("tool")[2]
    without_choice = api.session(SUBAGENTS)
    without_choice.send(script(spawn(done, model="priced")))
    assert not without_choice.children() and "model" in without_choice.texts("tool")[0]


@pytest.mark.parametrize(
    ("parents", "authors", "asked", "rounds"), [(24, 2, 1, 1), (24, 2, 5, 2), (2, 5, 5, 2), (24, None, 3, 3)]
)
def test_the_lowest_of_the_parents_the_authors_and_the_models_limit_holds(api, parents, authors, asked, rounds):
    session = api.session(SUBAGENTS, ADD, limits={"max_rounds": parents}, subagents={"limits": {"max_rounds": authors}})
    session.send(script(spawn(*SUMS, limits={"max_rounds": asked})))
    (child,) = session.children()
    assert (child.wait()["stop_reason"], len(child.texts("tool"))) == ("max_rounds", rounds)


def test_a_child_cannot_ask_for_more_tokens_than_its_parent_has_left(api):
    session = api.session(SUBAGENTS, ADD, limits={"max_total_tokens": 2500})
    session.send(script(spawn(*SUMS, limits={"max_total_tokens": 10**6})))
    assert session.children()[0].wait()["stop_reason"] == "budget"


def test_the_steps_of_a_models_workflow_get_the_same_model_and_limits(api):
    settings = {"model": "free", "limits": {"max_rounds": 1}}
    session = api.session({"type": "builtin", "name": "workflows"}, ADD, subagents=settings)
    session.send(script(calls("run_workflow", spec={"root": {"type": "agent", "input": script(*SUMS)}})))
    (step,) = session.children()[0].children()
    assert (step.wait()["stop_reason"], step.get("/sends/1/rounds")["data"][0]["model"]) == ("max_rounds", "free")


def test_a_tenant_needs_a_grant_for_the_models_of_children_and_judges(tenant, service):
    limited = type(tenant)(service)
    for spec in ({"subagents": {"models": ["priced"]}}, {"verify": {"rubric": "Good.", "model": "priced"}}):
        response = limited.api.post("/sessions", json={"agent": spec})
        assert response.status_code == 403 and "priced" in response.text


def test_an_end_user_sees_why_a_send_stopped_but_no_amount_rubric_or_reasons(tenant):
    rubric = script({"text": '{"reasons": "Secret reasons.", "pass": false}'})
    tenant.agent(verify={"rubric": rubric, "max_attempts": 2}, limits={"max_session_tokens": 10**6})
    session = tenant.user().session(session={"agent": "support"})
    assert session.send("One.")["stop_reason"] == "stuck"
    tenant.agent(limits={"max_session_tokens": 1})
    send = session.send("Two.")
    assert send["stop_reason"] == "session_budget"
    seen = str([send, session.messages(), session.events()])
    assert "Secret reasons" not in seen and "max_session_tokens" not in seen
