import json

import pytest

from tests.support.client import ok, problem
from tests.support.model import calls, own_tools, script, unique
from tests.support.waiting import until

SUBAGENTS = {"type": "builtin", "name": "subagents"}
MEMORY = {"type": "builtin", "name": "memory"}


@pytest.fixture
def task(model):
    """A scripted input that is short, so that scripts can name scripts."""

    def make(*steps):
        model.http.post("/_script", json={"input": (text := unique("task")), "steps": steps})
        return text

    return make


def spawn(*tasks, **arguments):
    return {"tools": [{"name": "spawn_agent", "args": {"task": text, **arguments}} for text in tasks]}


def offered(model, text):
    first = next(request for request in model.requests(text) if text in [m["content"] for m in request["messages"]])
    return own_tools(first)


def test_children_of_one_round_run_together_and_their_answers_usage_and_events_reach_the_parent(api, model, task):
    act = model.endpoint(hold=1)
    session = api.session(SUBAGENTS, act.tool())
    tasks = [task(calls("act"), {"text": f"Answer {n}."}) for n in range(3)]
    with session.streaming(text := script(spawn(*tasks), {"text": "Merged."})) as stream:
        act.wait_for_call(3)
        parked = until(lambda: (send := session.get("/sends/1"))["worker"] is None and send)
        assert (parked["status"], parked["phase"]) == ("running", "children")
        assert session.id not in str(api.all("/sends", stalled_seconds=0))
        act.release()
        heard = list(stream)

    assert [m["content"] for m in model.requests(text)[-1]["messages"][-3:]] == [f"Answer {n}." for n in range(3)]
    children = session.children()
    for child in children:
        its = [frame.type for frame in heard if frame.data.get("child_id") == child.id]
        assert its == ["child.started", "child.progress", "child.ended"] and child.get()["parent"] == session.id
    own = sum(round_["usage"]["input_tokens"] for round_ in session.get("/sends/1/rounds")["data"])
    total = own + sum(child.get()["usage"]["input_tokens"] for child in children)
    assert heard[-1].data["send"]["usage"]["input_tokens"] == session.get()["usage"]["input_tokens"] == total > own


@pytest.mark.slow
def test_a_child_that_does_not_finish_is_marked_and_one_with_a_schema_gives_its_value(api, model, task):
    session = api.session(SUBAGENTS, model.endpoint().tool(), limits={"max_rounds": 2})
    busy = task(calls("act", n=1), calls("act", n=2), {"text": "Half of it."})
    typed = spawn(task({"text": "```json\n[1, 2,]\n```"}), output_schema={"type": "array"})["tools"]
    session.send(script({"tools": spawn(busy, task({"status": 401}))["tools"] + typed}))
    results = {message["text"][:35]: message["is_error"] for message in session.messages("tool")}
    assert results == {
        "<incomplete: it stopped at max_roun": False,
        "<incomplete: it failed with auth: T": True,
        "[1,2]": False,
    }
    problem(session.children()[1].post("/resume"), 409, "child_session")


def test_a_childs_approval_shows_at_the_root_and_is_answered_there(api, model, task):
    act = model.endpoint(reply="paid")
    session = api.session(SUBAGENTS, act.tool(approval=True))
    grandchild = task({"tools": [{"name": "act", "args": {"n": n}} for n in (1, 2)]}, {"text": "Paid."})
    send = session.send(script(spawn(task(spawn(grandchild), {"text": "Relayed."})), {"text": "Done."}))
    first, second = send["pending"]
    assert send["status"] == session.get()["status"] == "waiting" and session.get()["pending"] == send["pending"]
    assert first["child_id"] == session.children()[0].children()[0].id

    assert session.approve(first)["pending"] == [second]
    assert session.approve(second)["output_text"] == "Done." and act.bodies() == [{"n": 1}, {"n": 2}]
    assert session.texts("tool") == ["Relayed."]


def test_aborting_a_parent_stops_every_descendant(api, model, task):
    slow, gate = model.endpoint(hold=1), model.endpoint("gated")
    session = api.session(SUBAGENTS, slow.tool(), gate.tool(approval=True))
    deep = task(spawn(task(spawn(task(calls("act")))), task(calls("gated"))))
    session.start(script({"tools": spawn(deep)["tools"] + spawn(task(calls("act")), background=True)["tools"]}))
    slow.wait_for_call(2)
    session.wait(status="waiting")
    assert session.abort()["pending"] == []

    def below(parent):
        return [each for child in parent.children() for each in (child, *below(child))]

    assert [child.get()["last_send"]["status"] for child in below(session)] == ["aborted"] * 5
    session.assert_still_works()
    assert session.get()["last_send"]["index"] == 2 and gate.calls() == []


@pytest.mark.slow
def test_a_child_has_no_tool_that_its_parents_send_lacked(api, model, task):
    mine, theirs, hidden, name = model.endpoint(), model.endpoint(), model.endpoint("hidden"), unique()
    ok(api.put(f"/agents/{name}", json={"tools": [theirs.tool(), hidden.tool()], "instructions": "Be the expert."}))
    timers = {"type": "builtin", "name": "timers"}
    session = api.session(SUBAGENTS, mine.tool(), hidden.tool(), timers, subagents={"agents": [name]})
    same, named = (task(calls("act", "hidden")) for _ in range(2))
    steps = spawn(same), spawn(named, agent=name), spawn("Anything.", tools=["hidden"])
    session.send(script(*steps), tools=["subagents", "act", "timers"])

    assert (offered(model, same), offered(model, named)) == (["spawn_agent", "act"], ["act"])
    assert (len(mine.calls()), theirs.calls(), hidden.calls()) == (2, [], [])
    assert session.children()[1].prompt(1)["request"]["messages"][0]["content"] == "Be the expert."
    assert "You have no tool 'hidden'" in session.texts("tool")[2]
    session.children()[0].send(script(calls("hidden")))
    assert hidden.calls() == []


@pytest.mark.slow
def test_a_child_is_under_its_parents_permissions_and_tool_hooks(api, model, task):
    act, name, guard = model.endpoint(), unique(), model.answering(arguments={"capped": True})
    ok(api.put(f"/agents/{name}", json={"tools": [act.tool()]}))
    session = api.session(
        SUBAGENTS, act.tool(), hooks=[guard.hook("tool.before", tools=["act"])], subagents={"agents": [name]}
    )
    (pending,) = session.send(script(spawn(task(calls("act")), agent=name)), permissions="ask")["pending"]
    assert (pending["name"], pending["arguments"]) == ("act", '{"capped":true}')
    session.abort()
    session.send(script(spawn(text := task(calls("act")), agent=name)), permissions="read_only")
    assert offered(model, text) == [] and act.calls() == []


@pytest.mark.slow
def test_children_share_what_is_left_of_the_budget_and_count_against_it(api, model, task):
    session = api.session(SUBAGENTS, model.endpoint().tool(), limits={"max_total_tokens": 4000})
    tasks = [task(*(calls("act", n=n) for n in range(20))) for _ in range(2)]
    send = session.send(script(spawn(*tasks), {"text": "Never said."}))
    assert (send["stop_reason"], send["rounds"]) == ("budget", 1)
    for child in session.children():
        *before_last, _ = [round_["usage"]["input_tokens"] for round_ in child.get("/sends/1/rounds")["data"]]
        assert child.wait()["stop_reason"] == "budget" and sum(before_last) < 2000


def test_the_model_may_name_only_the_agents_that_are_listed(api):
    session = api.session(SUBAGENTS, subagents={"agents": []})
    session.send(script(spawn("Anything.", agent="default")))
    assert "no agent 'default'" in session.texts("tool")[0] and session.children() == []


@pytest.mark.slow
def test_a_family_shares_its_board_and_no_other_entries(api, model, task):
    session = api.session(SUBAGENTS, MEMORY)
    ok(session.post("/entries", path="private", body="Mine alone."), 201)
    writer = task(calls("memory_write", path="finding", body="The bug is in line 7.", scope="board"))
    session.send(text := script(spawn(writer), spawn(reader := task({"text": "Ok."})), {"text": "Done."}))
    seen = str(next(r for r in model.requests(reader) if r["messages"][1]["content"] == reader))
    assert (
        "line 7" in seen
        and "Mine alone" not in seen
        and "line 7" in str([m for m in model.requests(text)[-1]["messages"] if m["role"] == "user"][1:])
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lifecycle", "while_parent", "after"), [("ephemeral", 404, 404), ("linked", 200, 404), ("detached", 200, 200)]
)
def test_a_childs_lifecycle_says_how_long_it_is_kept(api, model, task, lifecycle, while_parent, after):
    end = model.answering()
    session = api.session(SUBAGENTS, MEMORY, subagents={"lifecycle": lifecycle}, hooks=[end.hook("send.end")])
    session.send(script(spawn(task({"text": "Found it."}))))
    (child,) = {frame.data["child_id"] for frame in session.events() if "child_id" in frame.data}
    end.wait_for_call(2)
    until(lambda: api.get(f"/sessions/{child}").status_code == while_parent)
    assert session.texts("tool") == ["Found it."]
    ok(api.delete(session.path), 204)
    assert api.get(f"/sessions/{child}").status_code == after
    if after == 200:
        write = script(calls("memory_write", path="a", body="b", scope="board"))
        assert ok(api.post(f"/sessions/{child}/sends", json={"input": write, "stream": False}))["status"] == "completed"
        assert len(api.all(f"/sessions/{child}/entries")) == 1


def test_a_session_that_reuses_a_deleted_parents_id_is_not_shown_its_descendants_calls(api, task):
    guarded, user = {"type": "python", "name": "guarded"}, unique("user")
    parent = api.session(SUBAGENTS, guarded, subagents={"lifecycle": "detached"}, session={"user": user})
    parent.send(script(spawn(task({"text": "Found it."}))))
    (child,) = parent.children()
    ok(api.delete(parent.path), 204)
    assert child.send(script(spawn(task(calls("guarded")))))["status"] == "waiting"

    api.session(session={"id": parent.id, "user": user})
    pending = {session["id"]: len(session["pending"]) for session in api.all("/sessions", user=user)}
    assert pending == {parent.id: 0, child.id: 1}


def test_a_parent_does_not_wait_for_a_child_that_was_deleted(api, model, task):
    slow = model.endpoint(hold=1)
    session = api.session(SUBAGENTS, slow.tool())
    session.start(script(spawn(task(calls("act")))))
    slow.wait_for_call()
    ok(api.delete(session.children()[0].path), 204)
    assert session.wait()["status"] == "completed" and "deleted" in session.texts("tool")[0]


def test_a_child_in_the_background_wakes_its_parent(api, task):
    session = api.session(SUBAGENTS)
    session.send(script(spawn(task({"text": "Found it."}), background=True)))
    assert session.woken()["source"] == "task" and "Found it." in session.texts("user")[1]
    assert session.get(f"/tasks/{json.loads(session.texts('tool')[0])['task_id']}")["result"]["text"] == "Found it."


@pytest.mark.slow
def test_a_copy_of_a_parent_does_not_wait_for_children_that_are_not_its_own(api, model, task):
    session = api.session(SUBAGENTS, model.endpoint().tool(approval=True))
    session.send(script(spawn(task(calls("act")))))
    for copy in (api.post("/sessions/import", json=session.get("/export")), session.post("/fork")):
        assert (ok(copy, 201)["status"], copy.json()["pending"]) == ("idle", [])
    assert session.approve(*session.get()["pending"])["status"] == "completed"


@pytest.mark.slow
def test_three_levels_finish_on_two_slots_through_a_crash_and_there_is_no_fourth(launch, model, task):
    service, act = launch(max_running_sends=2), model.endpoint(hold=1)
    deepest = [task(calls("act", n=n), {"text": "Leaf."}) for n in range(8)]
    level = deepest
    while len(level) > 1:
        level = [task(spawn(*level[n : n + 2]), {"text": "Joined."}) for n in range(0, len(level), 2)]
    session = service.api.session(SUBAGENTS, act.tool())
    session.start(level[0])
    act.wait_for_call(2)
    service.kill()
    act.release()
    service.start()
    assert session.wait()["output_text"] == "Joined." and session.texts("tool") == ["Joined."] * 2
    assert sorted(body["n"] for body in act.bodies()) == list(range(8)) and offered(model, deepest[0]) == ["act"]


@pytest.mark.slow
def test_children_in_the_background_cannot_each_have_the_whole_budget(api, model, task):
    act = model.endpoint(hold=1)
    session = api.session(SUBAGENTS, act.tool(), limits={"max_total_tokens": 16_000})
    tasks = [task(calls("act"), *(calls("act", n=n) for n in range(20))) for _ in range(3)]
    session.send(script(*(spawn(text, background=True) for text in tasks)))
    act.release()
    spent = 0
    for child in session.children():
        assert child.wait()["stop_reason"] == "budget"
        spent += sum(round_["usage"]["input_tokens"] for round_ in child.get("/sends/1/rounds")["data"][:-1])
    assert spent < 16_000


@pytest.mark.slow
def test_a_named_child_cannot_loosen_what_its_parent_set(api, model, task):
    refund, hidden, name = model.endpoint("refund"), model.endpoint("hidden"), unique()
    own = {"tools": [refund.tool(), hidden.tool()], "verify": {"tool": "refund", "max_attempts": 1}}
    ok(api.put(f"/agents/{name}", json=own | {"approvals": {"by": "user"}}))
    hook = model.answering(tools=["spawn_agent", "refund"]).hook("model.before")
    session = api.session(
        SUBAGENTS, refund.tool(), hidden.tool(), permissions="ask", hooks=[hook], subagents={"agents": [name]}
    )
    (pending,) = session.send(script(spawn(text := task(calls("refund")), agent=name)))["pending"]
    assert pending["by"] == "operator" and offered(model, text) == ["refund"]
    session.resume({"tool_call_id": pending["tool_call_id"], "approve": False})
    assert "stuck" in session.texts("tool")[0] and refund.calls() == []


@pytest.mark.slow
def test_what_is_remembered_at_the_root_holds_for_later_children_until_it_is_forgotten(api, model, task):
    act, slow = model.endpoint(), model.endpoint("slow", hold=1)
    session = api.session(SUBAGENTS, act.tool(approval={"remember": True}), slow.tool())
    second = task(calls("act"), calls("slow"), calls("act", n=2))
    (pending,) = session.send(script(spawn(task(calls("act"))), spawn(second)))["pending"]
    answer = {"tool_call_id": pending["tool_call_id"], "approve": True, "remember": True}
    ok(session.post("/resume", answers=[answer], background=True), 202)
    slow.wait_for_call()
    ok(api.delete(f"{session.path}/approvals"), 204)
    slow.release()
    assert session.wait()["status"] == "waiting" and len(act.calls()) == 2


@pytest.mark.slow
def test_what_aborted_grandchildren_used_reaches_the_root(api, model, task):
    slow = model.endpoint(hold=1)
    session = api.session(SUBAGENTS, slow.tool())
    session.start(script(spawn(task(spawn(task({"words": 500, **calls("act")}))))))
    slow.wait_for_call()
    assert session.abort()["usage"]["output_tokens"] == 500


@pytest.mark.slow
@pytest.mark.parametrize("lifecycle", ["linked", "ephemeral"])
def test_the_parent_gets_what_a_child_wrote_beside_its_calls(api, model, task, lifecycle):
    session = api.session(SUBAGENTS, model.endpoint().tool(), subagents={"lifecycle": lifecycle})
    found, answer = calls("act") | {"text": "The leak is in the roof."}, "It is in the roof, by the chimney. " * 3
    tasks = [
        task(found, calls("act", n=2), {"text": "Done."}),
        task(calls("act") | {"text": "Let me look."}, {"text": answer}),
        task(found, {"status": 401}),
        task(calls("act") | {"words": 3000}, {"text": "Done."}),
    ]
    typed = spawn(task(found, {"text": "[1]"}), output_schema={"type": "array"})["tools"]
    asked = spawn(*tasks)["tools"] + typed
    send = session.send(script({"tools": asked, "text": "Asking."}, {"text": "Merged."}))
    results = {message["tool_call_id"]: message["text"] for message in session.messages("tool")}
    done, answered, failed, long, value = (
        results[call["id"]] for call in session.messages("assistant")[0]["tool_calls"]
    )
    assert (done, answered, value) == ("The leak is in the roof.\n\nDone.", answer, "[1]")
    assert failed.startswith("<incomplete") and failed.endswith(">\nThe leak is in the roof.")
    assert long.startswith("w0 w1") and long.endswith("w2999\n\nDone.") and len(long) < 12_100
    assert send["output_text"] == "Merged."


def test_a_child_in_the_background_wakes_its_parent_with_what_it_wrote_beside_a_call(api, model, task):
    session = api.session(SUBAGENTS, model.endpoint().tool())
    child = task(calls("act") | {"text": "The leak is in the roof."}, {"text": "Done."})
    session.send(script(spawn(child, background=True)))
    session.woken()
    assert session.texts("user")[-1].endswith("The leak is in the roof.\n\nDone.")
    assert session.children()[0].get("/sends/1")["output_text"] == "Done."
