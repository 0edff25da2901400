"""A steer loses none of its options, and keeps its place among the inputs."""

import pytest

from tests.support.client import ok, take_until
from tests.support.model import calls, script, unique
from tests.support.waiting import until


def start_held(session, **body):
    """Start a send whose reply is held back, and return the name that releases it."""
    with session.streaming(script({"words": 9, "hold": [gate := unique(), 4]}), **body) as stream:
        take_until(stream, "text.delta")
    return gate


@pytest.mark.parametrize("limit", [{"permissions": "read_only"}, {"tools": []}, {"model": "demo"}], ids=str)
def test_a_steer_that_asks_for_a_limit_is_queued_and_keeps_it(api, model, limit):
    session = api.session((act := model.endpoint()).tool())
    gate = start_held(session)
    steer = session.start(script(calls("act")), on_busy="steer", **limit)
    model.release(gate)
    assert (steer["index"], steer["status"], session.wait(2)["status"]) == (2, "queued", "completed")
    assert act.calls() == []


@pytest.mark.parametrize(
    "option",
    [
        {"instructions": "Be brief."},
        {"model_settings": {"max_tokens": 5}},
        {"output_schema": {"type": "object"}},
        {"permissions": "ask"},
    ],
    ids=str,
)
def test_a_steer_joins_only_a_send_that_has_its_options(api, option):
    for running, index in (({}, 2), (option, 1)):
        start_held(session := api.session(), **running)
        assert session.start("Also this.", on_busy="steer", **option)["index"] == index
        session.abort(queued=True)


def test_inputs_keep_their_order_when_an_abort_turns_steers_into_sends(api):
    start_held(session := api.session())
    inputs = {"1 Paris": "steer", "2 Rome": "queue", "3 Oslo": "steer", "4 Bern": "steer", "5 Riga": "queue"}
    for text, on_busy in inputs.items():
        session.start(text, on_busy=on_busy)
    assert session.post("/sends/1/abort").is_success
    until(lambda: session.get()["status"] == "idle")
    assert session.texts("user")[1:] == list(inputs)


def test_a_steer_does_not_overtake_one_that_was_queued(api, model):
    gate = start_held(session := api.session())
    session.start("First.", on_busy="steer", permissions="read_only")
    session.start("Second.", on_busy="steer")
    model.release(gate)
    until(lambda: session.get()["status"] == "idle")
    assert session.texts("user")[1:] == ["First.", "Second."]


def test_inputs_that_came_before_a_wake_up_asked_for_an_approval_run_in_order(api, model):
    session, gate = api.session(model.endpoint().tool(approval=True)), unique()
    timer = ok(session.post("/timers", input=script({**calls("act"), "hold": [gate, 1]}), delay_seconds=9000), 201)
    assert session.post(f"/timers/{timer['id']}/fire").is_success
    session.start("First.", on_busy="steer")
    session.start("Second.")
    model.release(gate)
    until(lambda: session.get()["status"] == "idle")
    assert len(session.get()["pending"]) == 1
    assert session.texts("user")[1:] == ["First.", "Second."]
