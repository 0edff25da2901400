"""Workflows that are stored by name: their versions, their secrets, and the runs that pin them."""

import pytest

from tests.features.access.people import ADMIN_KEY, Tenant
from tests.support.client import ok, problem
from tests.support.model import unique
from tests.support.postgres import sql
from tests.support.waiting import until
from tests.tools.echo import running_echo
from tests.tools.openapi.documents import act as act_on
from tests.tools.openapi.documents import document, entry, parameter
from tests.tools.openapi.test_saving import serve
from tests.workflows.runs import Run, add, python, repeat, sequence, tool, wait


class Stored:
    def __init__(self, api):
        self.api, self.name = api, unique("flow")
        self.path = f"/workflows/{self.name}"

    def put(self, root):
        return self.api.put(self.path, json={"root": root})

    def run(self, pin="", input_=""):
        return Run(self.api, self.name + pin, input_)


@pytest.fixture
def stored(api):
    return Stored(api)


def pays(act, key, **fields):
    return tool(act.tool(headers={"Authorization": key}), **{"id": "pay"} | fields)


def keys_sent(act):
    return [call["headers"].get("authorization") for call in act.calls()]


def test_a_changed_spec_is_a_new_version_and_a_run_keeps_its_own(api, stored):
    first = ok(stored.put(sequence(wait(question="Go?"), add("{{input}}", 1))))
    assert (first["name"], first["version"]) == (stored.name, 1)
    assert ok(api.put(stored.path, json=first["spec"])) == first == ok(api.get(stored.path))
    old = stored.run(input_=1)
    second = ok(stored.put(add("{{input}}", 10)))
    assert api.all(f"{stored.path}/versions") == [first, second] and second in api.all("/workflows")

    latest, pinned = stored.run(input_=1), stored.run("@1", 2)
    for run in (old, pinned):
        run.answer(output="Yes.")
    ends = [run.end() for run in (old, latest, pinned)]
    assert [(end["workflow_version"], end["output"]) for end in ends] == [(1, 2), (2, 11), (1, 3)]
    assert [run["workflow"] for run in api.all("/workflows/runs") if run["id"] == old.id] == [stored.name]
    problem(api.post("/workflows/runs", json={"workflow": f"{stored.name}@3"}), 404, "workflow_not_found")


def test_values_that_python_takes_for_equal_or_absent_make_new_versions(stored):
    loops = [repeat(add(1, 1, id="n"), "n", 1, equals=equals) for equals in (True, 1)]
    asks = [wait(question="?", timeout_seconds=1, **given) for given in ({}, {"timeout_output": None})]
    assert [ok(stored.put(root))["version"] for root in (*loops, *asks)] == [1, 2, 3, 4]


def test_secrets_are_masked_kept_and_replaced_without_a_new_version(api, service, stored, model):
    act, key = model.endpoint(), unique("key")
    shown = ok(stored.put(sequence(wait(question="Go?"), pays(act, key))))
    assert key not in str(shown) and "********" in str(shown)
    assert ok(api.put(stored.path, json=shown["spec"])) == shown
    for table in ("workflow_versions", "agents", "agent_versions"):
        assert key not in str(sql(service.settings["database_url"], f"SELECT t::text FROM everloop.{table} t"))

    waiting = stored.run()
    assert ok(stored.put(pays(act, "********")))["version"] == 2
    ok(api.delete((first := stored.run()).end() and first.path), 204)
    assert stored.run().end()["status"] == "completed"
    assert ok(stored.put(pays(act, "new")))["version"] == 2
    waiting.answer(output="Yes.")
    assert waiting.end()["status"] == "completed" and keys_sent(act) == [key, key, "new"]


def test_deleting_a_workflow_takes_its_secrets_at_once_and_the_rest_with_its_last_run(api, service, stored, model):
    act = model.endpoint()

    def versions_of_its_agent():
        found = sql(service.settings["database_url"], "SELECT spec::text FROM everloop.agent_versions")
        return sum(act.id in spec for (spec,) in found)

    ok(stored.put(sequence(wait(question="Go?"), add(1, 1), pays(act, "key"))))
    run = stored.run()
    ok(api.delete(stored.path), 204)
    for gone in (api.get(stored.path), api.get(f"{stored.path}/versions"), api.delete(stored.path)):
        problem(gone, 404, "workflow_not_found")
    run.answer(output="Yes.")
    assert "Authorization" in run.end()["error"]["message"] and act.calls() == []
    assert run.statuses() == ["completed", "completed", "failed"] and versions_of_its_agent() == 1
    ok(api.delete(run.path), 204)
    assert versions_of_its_agent() == 0 and ok(stored.put(add(1, 1)))["version"] == 1


def test_a_refused_spec_leaves_nothing_behind(api, stored, model):
    ok(stored.put(add(1, 1, id="step")))
    refused = sequence(tool(python("whoami"), id="step"), pays(model.endpoint(), "key", id=None), wait())
    errors = problem(stored.put(refused), 422, "invalid_request")["errors"]
    assert {error["field"] for error in errors} == {"root.steps.1.id", "root.steps.2.seconds"}
    assert ok(stored.put(tool(python("echo"), {"value": 7}, id="step")))["version"] == 2
    assert stored.run().end()["output"] == 7
    problem((other := Stored(api)).put(wait()), 422, "invalid_request")
    problem(api.get(other.path), 404, "workflow_not_found")


def test_a_run_uses_a_named_agent_as_it_is_then(api, stored):
    name = unique()
    ok(api.put(f"/agents/{name}", json={"tools": [python("add")]}))
    ok(stored.put(add(1, 1, agent=name, id="sum")))
    ok(api.put(f"/agents/{name}", json={}))
    (error,) = problem(api.post("/workflows/runs", json={"workflow": stored.name}), 422, "invalid_request")["errors"]
    assert error["field"] == "workflow.root.tool" and "has no add" in error["message"]


def test_a_request_that_cannot_be_meant_is_refused(api, stored):
    spec = {"root": add(1, 1)}
    for name in ("runs", "schema", "a b"):
        problem(api.put(f"/workflows/{name}", json=spec), 422, "invalid_request")
    for body in ([], "text", None, {}):
        problem(api.put(stored.path, json=body), 422, "invalid_request")
    for body in ({}, {"spec": spec, "workflow": "a"}):
        assert "one of spec and workflow" in api.post("/workflows/runs", json=body).text


def test_an_openapi_document_is_read_once_for_a_spec_and_never_for_a_stored_workflows_run(api, stored):
    with running_echo() as echo:
        source = document({"/orders": {"get": act_on(parameter("n"))}})
        node = tool(entry(serve(echo, source), echo.url), {"n": "{{input}}"}, tool="api_act")
        assert Run(api, sequence(node, node), 1).end()["status"] == "completed"
        shown = ok(stored.put(node))
        assert ok(api.put(stored.path, json=shown["spec"])) == shown
        assert stored.run(input_=2).end()["status"] == "completed"
        assert echo.lines == ["GET /openapi.json", *["GET /orders?n=1"] * 2, "GET /openapi.json", "GET /orders?n=2"]
        refused = stored.put(tool(entry(serve(echo, source), echo.url, "absent"), id="look"))
    (error,) = problem(refused, 422, "invalid_request")["errors"]
    assert error["field"].startswith("root.agent.tools.0.") and "(in the node look)" in error["message"]


@pytest.mark.slow
def test_a_workflow_is_its_tenants_and_a_runs_user_cannot_answer_it_and_takes_it_when_erased(launch):
    service = launch(api_key=ADMIN_KEY)
    ours, theirs = Tenant(service), Tenant(service)
    ok((stored := Stored(ours.api)).put(wait(question="Refund?")))
    body = {"workflow": stored.name, "user": "ann"}
    for response in (theirs.api.get(stored.path), theirs.api.delete(stored.path)):
        problem(response, 404, "workflow_not_found")
    problem(theirs.api.post("/workflows/runs", json=body), 404, "workflow_not_found")
    assert theirs.api.all("/workflows") == []

    run_id = ok(ours.api.post("/workflows/runs", json=body), 202)["id"]
    (call,) = until(lambda: ok(ours.api.get(f"/workflows/runs/{run_id}"))["pending"])
    answers = {"answers": [{"tool_call_id": call["tool_call_id"], "output": "yes"}]}
    for caller in (theirs.api, ours.user("ann", agents=["default"])):
        for session_id in (run_id, call["child_id"]):
            problem(caller.post(f"/sessions/{session_id}/resume", json=answers), 404, "session_not_found")
    assert ours.api.delete("/users/ann").is_success
    assert ours.api.all("/pending") == [] == ours.api.all("/workflows/runs")
