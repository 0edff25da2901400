"""The `context` set, with which the model sees how full its context is, and the batches of a long send."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest

from everloop.context import layout, tokens
from everloop.context.planner import Planner
from everloop.context.window import Window
from everloop.domain.context import ContextPolicy, Plan
from everloop.domain.message import Message, ToolCall
from tests.support.client import Session, ok
from tests.support.model import calls, script

CONTEXT = {"type": "builtin", "name": "context"}
DONE = {"text": "Done."}


def shorten(*numbers):
    return calls("shorten_results", results=numbers)


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def gauges(request):
    return [int(percent) for percent in re.findall(r"Your context is (\d+) to", str(request["messages"]))]


def only_grew(before, after):
    return after["messages"][: len(before["messages"])] == before["messages"] and after["tools"] == before["tools"]


def is_shortened(session, seq=3):
    """Return whether the session's next prompt shows only a digest of this result."""
    request = session.prompt(session.send("Next.")["index"])["request"]
    return f"[recall_message {seq}]" in results(request)[0]


@pytest.fixture
def read(model):
    return model.endpoint("read", bytes=12_000).tool()


def test_a_result_is_shortened_by_its_number_and_can_be_recalled(api, model, read):
    session = api.session(read, CONTEXT)
    session.send(text := script(calls("read"), shorten(3), calls("recall_message", seq=3), DONE))
    requests = model.requests(text)
    assert results(requests[1])[0] == f"[result 3]\n{session.texts('tool')[0]}"
    digest, _, recalled = results(requests[3])
    assert len(digest) < 400 and digest.endswith("[recall_message 3]") and "x" * 5000 in recalled
    assert [only_grew(*pair) for pair in pairwise(requests)] == [True, False, True]
    assert gauges(requests[2]) == [0, 10, 0]
    assert len(session.texts("tool")[0]) > 12_000
    assert all(session.prompt(1, number)["exact"] for number in range(1, 5))


def test_a_request_waits_while_it_would_cost_more_than_it_saves(api, model, read):
    session = api.session(read, CONTEXT)
    session.send(text := script(calls("read", n=1), calls("read", n=2), shorten(3), shorten(5), DONE))
    requests = model.requests(text)
    assert [only_grew(*pair) for pair in pairwise(requests)] == [True, True, True, False]
    assert all(len(result) < 400 for result in results(requests[-1]))


def test_a_full_context_loses_what_the_model_chose_before_anything_else(api, model, read):
    session = api.session(read, CONTEXT, context={"budget_tokens": 9000})
    session.send(text := script(calls("read", n=1), calls("read", n=2), shorten(3), calls("read", n=3), DONE))
    assert [len(result) > 12_000 for result in results(model.requests(text)[-1])] == [False, True, False, True]


def test_a_number_that_is_no_large_result_shortens_nothing(api, model, read):
    session = api.session(read, CONTEXT)
    session.send(text := script(calls("read"), shorten(1, 3, 99), DONE))
    whole, refusal = results(model.requests(text)[-1])
    assert len(whole) > 12_000 and refusal.endswith("are not: 1, 99.")


def test_copies_keep_a_shortening_and_an_edit_undoes_it(api, model, read):
    session = api.session(read, CONTEXT)
    session.send(script(calls("read"), DONE))
    # The long reply would keep a request that had not taken effect from doing so.
    session.send(script(shorten(3), {"words": 2000}))
    fork = Session(api, ok(session.post("/fork"), 201)["id"])
    imported = Session(api, ok(api.post("/sessions/import", json=session.get("/export")), 201)["id"])
    assert all(is_shortened(each) and each.prompt(2, 2)["exact"] for each in (session, fork, imported))
    session.send("Instead.", after_send=1)
    assert not is_shortened(session)


def test_an_agent_without_the_set_sees_no_numbers_and_no_gauge(api, model, read):
    session = api.session(read)
    session.send(text := script(calls("read"), DONE))
    request = model.requests(text)[-1]
    assert (results(request), gauges(request)) == (session.texts("tool"), [])


@pytest.mark.slow
def test_a_shortening_survives_a_crash(launch, model, read):
    service, gate = launch(), model.endpoint("gate", hold=1)
    session = service.api.session(read, gate.tool(), CONTEXT)
    session.start(text := script(calls("read"), shorten(3), calls("gate"), DONE))
    gate.wait_for_call()
    service.kill()
    assert session.through(launch()).wait()["output_text"] == "Done."
    *_, before, after = model.requests(text)
    assert only_grew(before, after) and len(results(after)[0]) < 400


@pytest.mark.parametrize(("budget", "fewest_rounds"), [(8000, 4), (24_000, 12)])
def test_a_long_send_is_shortened_in_rare_large_steps(budget, fewest_rounds):
    window, plan, before, batches = Window(1), Plan(0), [], []
    window.messages.append(Message("user", "user", "Fix it.", seq=1, send_index=1, round=1))
    for number in range(1, 201):
        planner = Planner(window, ContextPolicy(), replace(plan, spill_chars=16_000), budget, budget)
        assert planner.fit() is None
        plan, shown = planner.plan, layout.messages(planner.blocks)
        assert tokens.of_messages(shown) <= budget
        texts = [message.text for message in shown]
        batches += [number] if texts[: len(before)] != before else []
        before, call = texts, ToolCall("read", f'{{"path": "{number}.py"}}')
        reply = Message("assistant", "model", "", tool_calls=[call], seq=2 * number)
        result = Message("tool", "tool", "a line of code\n" * 120, tool_call_id=call.id, seq=2 * number + 1)
        window.messages += [replace(message, send_index=1, round=number) for message in (reply, result)]
    assert min(later - earlier for earlier, later in pairwise(batches)) >= fewest_rounds
