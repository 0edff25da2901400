"""`repeat` nodes: their condition, their bound, and what one iteration sees of the last."""

import pytest

from tests.support.client import ok
from tests.workflows.runs import Run, add, foreach, parallel, python, repeat, says, sequence, tool, wait

NOTHING = {"type": "branch", "on": "input", "cases": {"never": says("x")}}
"""A node that ends at once, with no session."""


def test_an_iteration_sees_the_last_ones_output_and_later_nodes_see_the_last_iteration(api):
    body = sequence(add("{{previous}}", 0, id="old"), add("{{previous}}", "{{previous}}", id="new"))
    loop = repeat(body, "new", 10, equals=[8.0, 99], initial="{{input}}", id="loop")
    run = Run(api, sequence(loop, tool(python("echo"), {"value": ["{{loop}}", "{{old}}"]})), 1)
    assert run.end()["output"] == [8, 4] and len(run.leaves()) == 7


@pytest.mark.slow
def test_a_models_verdict_ends_the_loop_and_output_chooses_what_is_kept(api):
    verdict = {"type": "branch", "on": "draft", "cases": {"xxx": says("Approved.")}, "default": says("No.")}
    body = sequence(says("{{last.text}}x", id="draft"), verdict | {"id": "review"})
    loop = repeat(body, "review", 5, equals="approved", initial={"text": ""}, output={"text": "{{draft}}"})
    assert Run(api, loop | {"as": "last"}).end()["output"] == {"text": "xxx"}


def test_reaching_the_bound_fails_unless_the_node_says_otherwise(api):
    loop = repeat(add("{{previous}}", 1, id="n"), "n", 2, equals=5, initial=0, id="count")
    run = Run(api, loop)
    error = {"code": "max_iterations", "message": "count: after iteration 2, n is 2, and not 5"}
    assert run.end()["error"] == error == ok(run.post("/resume"))["error"] and len(run.leaves()) == 2
    assert Run(api, loop | {"on_limit": "complete"}).end()["output"] == 2


def test_a_resume_goes_on_in_the_iteration_that_failed(api, model):
    act = model.endpoint()
    run = Run(api, repeat(sequence(tool(act.tool(), {"last": "{{previous}}"}), wait(question="?", id="ok")), "ok", 5))
    run.answer(output="No")
    run.answer(approve=False)
    assert run.end()["error"]["code"] == "declined"
    ok(run.post("/resume"))
    run.answer(output=True)
    assert run.end()["output"] is True and act.bodies() == [{"last": ""}, {"last": "No"}]


@pytest.mark.slow
def test_nested_loops_keep_their_own_values(api):
    inner = repeat(add("{{b}}", "{{item}}", id="step"), "input", 2, initial="{{a}}", on_limit="complete", **{"as": "b"})
    outer = repeat(sequence(inner, add("{{step}}", 100)), "input", 2, initial=0, on_limit="complete", **{"as": "a"})
    assert Run(api, foreach([1, 10], outer)).end()["output"] == [204, 240]


def test_a_failure_elsewhere_stops_the_iteration_that_runs(api):
    run = Run(api, parallel(repeat(wait(seconds=9000), "input", 5), add("{{input}}", 1)), "one")
    assert run.end()["error"]["code"] == "tool_failed" and sorted(run.statuses()) == ["aborted", "failed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loop", "named"),
    [
        (
            repeat(repeat(NOTHING, "input", 10_000, on_limit="complete", **{"as": "b"}), "input", 10_000),
            "50000 nodes",
        ),
        (repeat(NOTHING, "input", 100, initial="x", output="{{previous}}{{previous}}"), "4,000,000 characters"),
        (repeat(NOTHING, "input", 100, output=["{{previous}}"]), "nested at most"),
    ],
)
def test_a_loop_that_grows_without_end_fails_the_run(api, loop, named):
    error = Run(api, parallel(loop, on_error="continue")).end()["error"]
    assert error["code"] == "too_large" and named in error["message"]


def test_the_value_that_ends_a_loop_may_be_a_reference(api):
    loop = repeat(add("{{previous}}", 1, id="page"), "page", 5, equals="{{input.pages}}", initial=0)
    assert Run(api, loop, {"pages": 2}).end()["output"] == 2
    assert Run(api, loop, {"pages": {"count": 2}}).end()["error"]["code"] == "max_iterations"
