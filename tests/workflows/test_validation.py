"""An invalid workflow spec is refused, with the path of each mistake."""

import json

import jsonschema
import pytest

from tests.support.client import ok, problem
from tests.workflows.runs import add, foreach, parallel, python, repeat, says, sequence, tool, wait


def faults(api, spec):
    refused = problem(api.post("/workflows/runs", json={"spec": spec}), 422, "invalid_request")
    return {fault["field"]: fault["message"] for fault in refused["errors"]}


def test_five_mistakes_come_back_together_each_with_its_path(api):
    root = sequence(
        says("x", id="a", retires=2),
        says("{{later}}", id="a"),
        foreach("a.list", says("{{item}}", agent="absent"), max_concurrency=0),
        says("x", id="later"),
    )
    assert set(faults(api, {"root": root})) == {
        "spec.root.steps.0.retires",
        "spec.root.steps.1.id",
        "spec.root.steps.1.input",
        "spec.root.steps.2.max_concurrency",
        "spec.root.steps.2.body.agent",
    }


A, USES_A = says("x", id="a"), says("{{a}}")


@pytest.mark.parametrize(
    ("root", "path", "named"),
    [
        (says("{{a}}", id="a"), "input", "may not have run"),
        (parallel(A, USES_A), "branches.1.input", "may not have run"),
        (sequence(parallel(A, on_error="continue"), USES_A), "steps.1.input", "may not have run"),
        (sequence(foreach([1], A), USES_A), "steps.1.input", "may not have run"),
        (sequence({"type": "branch", "on": "input", "cases": {"x": A}}, USES_A), "steps.1.input", "may not have run"),
        (sequence(foreach([1], A), says("{{item}}")), "steps.1.input", "no node or item"),
        (foreach([1], foreach([2], A)), "body.as", "taken"),
        (says("x", id="input"), "id", "taken"),
        ({"type": "foreach", "body": A}, "items", "one of items and items_from"),
        (foreach([0] * 4097, A), "items", "4096"),
        (foreach("a list", A), "items_from", "one reference"),
        (sequence({"type": "loop"}), "steps.0", "a node is an object"),
        (sequence(), "steps", "at least 1"),
        (says("x", output_schema={"type": "thing"}), "output_schema", "not a JSON Schema"),
        (says("x", tools=["absent"]), "tools", "has no absent"),
        (says("x", agent={"tools": [{"type": "http", "name": "a"}]}), "agent.tools.0.url", "required"),
        (says("x", agent={"tools": [{"type": "python", "name": "absent"}]}), "agent.tools.0.name", "no plugin"),
        ({"type": "tool", "tool": "absent", "id": "pay"}, "tool", "has no absent; it has: timers"),
        (add("{{later}}", 1, id="sum"), "arguments", "(in the node sum)"),
        (add("one", 1), "arguments", "$.a"),
        (tool(python("add"), {"a": "{{input}}"}), "arguments", "add needs b"),
        (tool(python("add"), {"a": "{{input}}", "b": 1, "c": 1}), "arguments", "takes no c"),
        (tool({"type": "builtin", "name": "memory"}), "tool", "is a set"),
        (tool({"type": "builtin", "name": "subagents"}, tool="spawn_agent"), "tool", "use an agent node"),
        (tool({"type": "builtin", "name": "timers"}, tool="list_wakeups"), "tool", "only in a conversation"),
        (
            tool(python("whoami"), agent={"tools": [python("whoami")], "permissions": "read_only"}),
            "tool",
            "not read-only",
        ),
        ({"type": "repeat", "body": A, "until": "a"}, "max_iterations", "required"),
        (repeat(A, "a is done", 2), "until", "one reference"),
        (repeat(foreach([1], A), "a", 2), "until", "may not have run"),
        (repeat(A, "a", 2, initial="{{previous}}"), "initial", "no node or item"),
        (repeat(A, "a", 2, equals={}), "equals", "give a text"),
        (repeat(repeat(A, "a", 2), "a", 2), "body.as", "taken"),
        (wait(), "seconds", "one of seconds, until and question"),
        (wait(seconds=1, question="?"), "question", "one of seconds, until and question"),
        (wait(seconds=True), "seconds", "number of seconds"),
        (wait(until="tomorrow"), "until", "RFC 3339"),
        (wait(seconds=1, timeout_seconds=1), "timeout_seconds", "only a wait with a question"),
        (wait(question="?", timeout_output="no"), "timeout_output", "timeout_seconds"),
    ],
)
def test_a_mistake_is_named(api, root, path, named):
    ((found, message),) = faults(api, {"root": root}).items()
    assert found == f"spec.root.{path}" and named in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"root": foreach([0] * 101, foreach([0] * 100, A, **{"as": "b"}))}, "10100 leaves"),
        (
            {"root": foreach("input", foreach("item", A, max_concurrency=40, **{"as": "b"}), max_concurrency=40)},
            "at once",
        ),
        ("text", "valid dictionary"),
    ],
)
def test_a_spec_past_a_limit_is_refused_whole(api, spec, named):
    assert named in faults(api, spec)["spec"]


@pytest.mark.slow
def test_the_published_schema_agrees_with_the_service(api):
    check = jsonschema.Draft202012Validator(ok(api.get("/workflows/schema")))
    good = json.loads(json.dumps({"root": sequence(parallel(A), foreach([1], USES_A, **{"as": "n"}))}))
    assert check.is_valid(good) and not check.is_valid({"root": A | {"retires": 2}})
    ok(api.post("/workflows/runs", json={"spec": good}), 202)
