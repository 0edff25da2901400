"""Tests that every dispatcher must pass."""

from contextlib import ExitStack

import pytest

from tests.support.client import Session, ok, problem
from tests.support.model import calls, script, unique
from tests.support.postgres import Connection, sql
from tests.support.service import Service
from tests.support.waiting import until
from tests.workflows.runs import Run, does, repeat, sequence, tool, wait

pytestmark = pytest.mark.slow

WHERE = {"type": "python", "name": "where"}
SUBAGENTS = {"type": "builtin", "name": "subagents"}
ROOM = 2


@pytest.fixture(scope="module", params=["postgres", "temporal"])
def settings(request, postgres, usual_settings):
    engine = request.getfixturevalue("temporal").settings if request.param == "temporal" else {}
    own = {"database_url": postgres.new_database(), "plugins": "tests.fleet.plugin", "tool_retry_seconds": 0.1}
    return usual_settings | engine | own


@pytest.fixture(scope="module")
def api(settings):
    """A service that runs the default pool, beside a worker of small capacity that runs two other pools."""
    with ExitStack() as stack:
        processes = [Service(**settings), Service("worker", pools="sandbox,gpu", max_running_sends=ROOM, **settings)]
        for process in processes:
            stack.callback(process.close)
        yield [process.ready() for process in processes][0].api  # noqa: RUF015
        for process in processes:
            assert process.stop() == 0 and "Traceback" not in process.output, process.output


def agent(api, *tools, name=None, **spec):
    ok(api.put(f"/agents/{(name := name or unique())}", json={"tools": [WHERE, *tools], **spec}))
    return name


def on(api, name):
    return api.session(session={"agent": name})


def places(session):
    return [text for text in session.texts("tool") if text in ("default", "sandbox,gpu")]


def test_a_send_runs_only_in_its_agents_pool_though_the_api_has_room(api):
    for pool, place in {None: "default", "sandbox": "sandbox,gpu", "GPU": "sandbox,gpu"}.items():
        session = api.session(WHERE, pool=pool)
        assert session.send(script(calls("where")))["status"] == "completed"
        assert places(session) == [place]


def test_a_parked_send_is_tried_again_in_its_pool(api):
    session = api.session(WHERE, pool="gpu")
    session.start(script(calls("where") | {"fail": [{"status": 503}] * 4}))
    assert session.wait()["status"] == "completed" and places(session) == ["sandbox,gpu"]
    assert "send.parked" in [frame.type for frame in session.events()]


def test_a_queued_send_leaves_the_process_of_the_send_before_it_if_its_pool_differs(api, model):
    hold = model.endpoint(hold=1)
    session = on(api, name := agent(api, hold.tool()))
    session.start(script(calls("act"), calls("where")))
    session.start(script(calls("where")))
    hold.wait_for_call()
    agent(api, name=name, pool="sandbox")
    hold.release()
    assert session.wait(2)["status"] == "completed"
    assert places(session) == ["default", "sandbox,gpu"]


def test_a_send_keeps_its_pool_through_an_approval_an_export_and_a_failure(api, model):
    session = on(api, name := agent(api, model.endpoint().tool(approval=True), pool="sandbox"))
    failing = {**calls("where"), "fail": [{"status": 401, "body": {"error": {"message": "no"}}}]}
    [pending] = session.send(script(calls("act"), calls("where"), failing))["pending"]
    copy = Session(api, ok(api.post("/sessions/import", json=session.get("/export")), 201)["id"])
    agent(api, name=name, pool="unserved")
    assert session.approve(pending)["status"] == "failed"
    session.start("This moves the session to the other pool.")
    ok(session.post("/sends/2/abort"))
    assert session.resume()["status"] == "completed"
    assert places(session) == ["sandbox,gpu"] * 2
    copy.approve(*copy.get()["pending"])
    assert set(places(copy)) == {"sandbox,gpu"}


def test_a_timers_send_runs_in_the_pool(api):
    session = api.session(WHERE, pool="gpu")
    ok(session.post("/timers", input=script(calls("where")), delay_seconds=0), 201)
    until(lambda: session.get()["last_send"])
    assert session.wait()["status"] == "completed" and places(session) == ["sandbox,gpu"]


@pytest.mark.parametrize(
    ("parents", "childs", "place"),
    [(None, "sandbox", "sandbox,gpu"), ("sandbox", None, "sandbox,gpu"), ("sandbox", "default", "default")],
)
def test_a_child_runs_in_its_own_agents_pool_or_else_in_its_parents(api, parents, childs, place):
    helper = agent(api, pool=childs)
    session = api.session(WHERE, SUBAGENTS, pool=parents, subagents={"agents": [helper]})
    spawn = calls("spawn_agent", task=script(calls("where")), agent=helper)
    assert session.send(script(spawn, calls("where")))["status"] == "completed"
    assert [places(child) for child in session.children()] == [[place]]
    assert places(session) == ["sandbox,gpu" if parents else "default"]


def test_each_leaf_of_a_workflow_runs_in_its_agents_pool(api):
    leaves = [does(calls("where"), agent={"tools": [WHERE], "pool": pool}) for pool in ("gpu", None, "sandbox")]
    run = Run(api, sequence(*leaves))
    assert run.wait()["status"] == "completed"
    found = [place for child in Session(api, run.id).children() for place in places(child)]
    assert sorted(found) == ["default", "sandbox,gpu", "sandbox,gpu"]


def test_a_workflows_tools_retries_and_waits_are_dispatched(api, model):
    down = model.endpoint(status=503)
    body = sequence(wait(seconds=0.1), tool(WHERE, agent={"tools": [WHERE], "pool": "gpu"}, id="place"))
    steps = repeat(body, "place", 2, on_limit="complete"), wait(question="Go?"), tool(down.tool(), retries=1)
    run = Run(api, sequence(*steps))
    until(lambda: [call["kind"] for call in run.get()["pending"]] == ["question"])
    run.answer(output="Yes.")
    assert run.end()["error"]["code"] == "tool_failed" and len(down.calls()) == 2
    assert [leaf["output"] for leaf in run.leaves() if leaf["id"] == "place"] == ["sandbox,gpu"] * 2


def test_a_worker_takes_only_what_it_has_room_for_and_the_rest_when_it_can(api, model):
    hold = model.endpoint(hold=1)
    sessions = [api.session(hold.tool(), pool=pool) for pool in ["sandbox", "gpu"] * 4]
    for session in sessions:
        session.start(script(calls("act")))
    hold.wait_for_call(ROOM)
    api.session().assert_still_works()
    assert sorted(s.get("/sends/1")["status"] for s in sessions) == ["queued"] * 6 + ["running"] * ROOM
    hold.release()
    assert {session.wait()["status"] for session in sessions} == {"completed"}
    assert len(hold.calls()) == len(sessions)


def test_sends_of_a_pool_that_nobody_serves_hold_up_no_other_and_move_when_the_agent_is_mended(api):
    name = agent(api, pool="snadbox")
    stranded = [on(api, name) for _ in range(3)]
    for session in stranded:
        session.start(script(calls("where")))
    api.session(pool="sandbox").assert_still_works()
    assert {session.get("/sends/1")["status"] for session in stranded} == {"queued"}
    agent(api, name=name, pool="sandbox")
    assert [(session.wait()["status"], places(session)) for session in stranded] == [("completed", ["sandbox,gpu"])] * 3


def test_a_held_send_runs_in_the_pool_that_its_agent_has_when_unpaused(api):
    session = on(api, name := agent(api, pool="unserved"))
    session.start("This moves the session to that pool.")
    ok(session.post("/sends/1/abort"))
    ok(api.post(f"/agents/{name}/pause"))
    session.start(script(calls("where")))
    agent(api, name=name, pool="sandbox")
    assert session.get("/sends/2")["status"] == "queued"
    ok(api.post(f"/agents/{name}/unpause"))
    assert session.wait(2)["status"] == "completed" and places(session) == ["sandbox,gpu"]


def test_a_held_child_waits_in_its_own_pool_since_nobody_may_serve_the_default_one(api, settings):
    ok(api.post(f"/agents/{(name := agent(api, pool='gpu'))}/pause"))
    session = api.session(WHERE, SUBAGENTS, pool="sandbox", subagents={"agents": [name]})
    session.start(script(calls("spawn_agent", task=script(calls("where")), agent=name)))
    [child] = until(session.children)
    row = "SELECT held, pool FROM everloop.sessions WHERE public_id = $1"
    assert sql(settings["database_url"], row, child.id) == [(True, "gpu")]
    ok(api.post(f"/agents/{name}/unpause"))
    session.wait(status=["completed"])
    assert places(child) == ["sandbox,gpu"]


def test_unpausing_does_not_make_a_session_due_that_has_nothing_left_to_run(api, settings):
    session = on(api, name := agent(api, pool="unserved"))
    session.start("This moves the session to that pool.")
    ok(session.post("/sends/1/abort"))
    ok(api.post(f"/agents/{name}/pause"))
    session.start("Held.")
    ok(session.post("/sends/2/abort"))
    ok(api.post(f"/agents/{name}/unpause"))
    row = "SELECT held, due_at FROM everloop.sessions WHERE public_id = $1"
    assert sql(settings["database_url"], row, session.id) == [(False, None)]


def test_an_approval_expires_with_nobody_announcing_it(api, model):
    session = api.session(model.endpoint().tool(approval={"expires_seconds": 0.3}), pool="sandbox")
    session.start(script(calls("act")))
    session.wait(status=["completed"])
    assert "in time" in session.texts("tool")[0]


def test_a_session_that_is_locked_when_it_falls_due_is_taken_once_it_is_free(api, settings, model):
    session = api.session(model.endpoint().tool(approval={"expires_seconds": 1}), pool="sandbox")
    session.send(script(calls("act")))
    row = "FROM everloop.sessions WHERE public_id = $1"
    with Connection(settings["database_url"]) as run:
        run("BEGIN")
        run(f"SELECT 1 {row} FOR UPDATE", session.id)
        overdue = f"SELECT due_at IS NULL OR due_at < now() - interval '1 second' {row}"
        until(lambda: sql(settings["database_url"], overdue, session.id) == [(True,)])
    session.wait(status=["completed"])


def test_a_dead_workers_send_goes_to_another_of_its_pool_and_repeats_no_call(api, settings, model):
    hold = model.endpoint(hold=1)
    session = api.session(hold.tool(), WHERE, pool="mortal")
    session.start(script(calls("act"), calls("where")))
    with Service("worker", pools="mortal", lease_seconds=2, **settings) as worker:
        hold.wait_for_call()
        worker.crash_and_restart()
        assert session.wait()["status"] == "completed"
    assert len(hold.calls()) == 1 and session.texts("tool")[1] == "mortal"


def test_a_pool_with_a_bad_name_is_refused(api):
    assert "pool" in problem(api.put("/agents/bad", json={"pool": "a b"}), 422, "invalid_request")["detail"]
