"""A workflow run continues after its process is killed."""

from collections import Counter

import pytest

from tests.support.client import ok
from tests.support.model import calls, script, unique
from tests.support.waiting import until
from tests.workflows.runs import Run, add, does, foreach, repeat, sequence, tool, wait

pytestmark = pytest.mark.slow


def test_after_kill_9_no_finished_leaf_runs_again_and_a_detached_run_wakes_its_session_once(launch, model):
    service, tag, gate, act = launch(), unique(), unique(), model.endpoint(hold=1)
    # Items from 100 on are held, so the kill comes half way.
    items = [{"n": n, "gate": gate if n >= 100 else tag} for n in range(200)]
    model.release(tag)
    run = Run(service.api, foreach(items, does({"text": f"{tag}-{{{{item.n}}}}", "hold": ["{{item.gate}}", 0]})))
    session = service.api.session({"type": "builtin", "name": "workflows"}, act.tool(read_only=True))
    detached = calls("run_workflow", spec={"root": does(calls("act"), {"text": "Found it."})}, detached=True)
    assert session.send(script(detached))["status"] == "completed"
    act.wait_for_call()
    until(lambda: run.statuses().count("completed") == 100, 120)
    service.kill()
    model.release(gate)
    act.release()
    service.start()

    assert run.wait()["output"] == [f"{tag}-{n}" for n in range(200)]
    asked = Counter(request["messages"][1]["content"] for request in model.requests(tag))
    assert len(asked) == 200 and all(count == 1 for text, count in asked.items() if gate not in text)
    assert session.woken()["source"] == "task" and "Found it." in session.texts("user")[1]

    # The same again with a second worker, which must also find nothing more to wake the session for.
    # Each process keeps one place for people, which leaves three for a workflow.
    launch("worker", max_running_sends=4)
    service.kill()
    service.start(max_running_sends=4)
    shared = Run(service.api, foreach(list(range(6)), does({"text": "x", "hold": [unique(), 0]}), max_concurrency=6))

    def workers():
        sends = [ok(service.api.get(f"/sessions/{leaf['session_id']}/sends/1")) for leaf in shared.leaves()]
        return Counter(send["worker"] for send in sends if send["worker"])

    until(lambda: list(workers().values()) == [3, 3])
    assert len(session.get("/sends")["data"]) == 2


def test_after_kill_9_each_tool_step_follows_its_on_crash_and_loops_and_waits_go_on(launch, model):
    service, before = launch(), model.endpoint()
    held = {policy: model.endpoint(hold=1, reply="Done.") for policy in ("report", "pause", "retry")}
    steps = {
        policy: Run(service.api, sequence(tool(before.tool(), {"for": policy}), tool(act.tool(on_crash=policy))))
        for policy, act in held.items()
    }
    tick = model.endpoint()
    body = sequence(add("{{previous}}", 1, id="n"), tool(tick.tool(), {"n": "{{n}}"}), wait(question="More?", id="ask"))
    loop = Run(service.api, repeat(body, "ask", 5, equals="no", initial=0, output="{{n}}"))
    loop.answer(output="yes")
    tick.wait_for_call(2)
    loop.pending()
    for act in held.values():
        act.wait_for_call()
    nap = Run(service.api, sequence(wait(seconds=2), add(1, 1)))
    nap.pending()
    service.kill()
    for act in held.values():
        act.release()
    service.start()

    assert steps["report"].end()["error"]["code"] == "outcome_unknown"
    ok(steps["report"].post("/resume"))
    assert steps["report"].pending()[0]["repeats"]
    assert steps["pause"].pending()[0]["kind"] == "interrupted"
    steps["pause"].answer(output={"found": "paid"})
    assert steps["pause"].end()["output"] == {"found": "paid"}
    assert steps["retry"].end()["output"] == "Done."
    keys = {policy: [call["headers"]["idempotency-key"] for call in act.calls()] for policy, act in held.items()}
    assert [len(keys[policy]) for policy in held] == [1, 1, 2] and len(set(keys["retry"])) == 1
    assert len(before.calls()) == 3

    loop.answer(output="no")
    assert loop.end()["output"] == 2 and tick.bodies() == [{"n": 1}, {"n": 2}]
    assert nap.end()["output"] == 2
