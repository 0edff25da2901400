"""Approvals, questions and client tools."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from everloop_client import (
    AsyncEverloop,
    Everloop,
    InvalidArgument,
    InvalidRequest,
    SendAborted,
    Unreachable,
    answer,
    approve,
    deny,
)
from tests.loop.children.test_deferral import deferred
from tests.support.model import calls, script
from tests.support.waiting import until

DONE = {"text": "Done."}
LOCATE = {"type": "client", "name": "locate"}
AMOUNT = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}


@pytest.fixture
def pay(model):
    return model.endpoint("pay")


@pytest.fixture
def shop(api, pay):
    return api.session(pay.tool(approval=True, parameters=AMOUNT), LOCATE, {"type": "builtin", "name": "ask_user"})


def test_a_call_with_no_handler_is_left_waiting_and_a_resume_streams_only_what_follows(client, shop, pay):
    send = client.send(shop.id, script({"text": "Paying.", **calls("pay", amount=5)}, DONE))
    assert send["status"] == "waiting" and not pay.calls()
    shown = list(client.stream_resume(shop.id, answers=[approve(send["pending"][0])]).texts())
    assert shown[-1] == "Done." and "Paying." not in shown and len(pay.calls()) == 1


@pytest.mark.parametrize(
    ("decide", "status", "paid"),
    [
        (lambda call: True, "completed", 1),
        (lambda call: False, "completed", 0),
        (lambda call: deny(call, "Too dear."), "completed", 0),
        (lambda call: None, "waiting", 0),
    ],
)
def test_on_approval_decides(client, shop, pay, decide, status, paid):
    send = client.send(shop.id, script(calls("pay", amount=5), DONE), on_approval=decide)
    assert (send["status"], len(pay.calls())) == (status, paid)


def test_only_a_real_yes_approves(client, shop, pay):
    with pytest.raises(InvalidArgument):
        client.send(shop.id, script(calls("pay", amount=5), DONE), on_approval=lambda call: "no")
    assert shop.get()["status"] == "waiting" and not pay.calls()


def test_an_approver_edits_the_arguments_and_a_misfit_raises(client, shop, pay):
    with pytest.raises(InvalidRequest):
        client.send(shop.id, script(calls("pay", amount=5), DONE), on_approval=lambda c: approve(c, arguments={}))
    client.stream_send(shop.id, 1, on_approval=lambda call: approve(call, arguments={"amount": 2})).wait()
    assert pay.bodies() == [{"amount": 2}]


def test_a_handler_is_not_asked_about_the_repeat_of_a_call_that_may_have_taken_effect(client, api, model):
    pay = model.endpoint("pay", drop=1)
    send = client.send(api.session(pay.tool()).id, script(calls("pay"), calls("pay"), DONE), on_approval=lambda _: True)
    assert send["pending"][0]["repeats"] and len(pay.calls()) == 1


def test_an_approval_that_expires_while_the_handler_thinks_is_no_error(client, api, pay):
    session = api.session(pay.tool(approval={"expires_seconds": 0.3}))

    def dither(call):
        session.wait(status=["completed"])
        return True

    assert client.send(session.id, script(calls("pay"), DONE), on_approval=dither)["output_text"] == "Done."
    assert not pay.calls()


def test_handlers_answer_what_they_can_and_leave_the_rest(client, shop):
    step = {
        "tools": [
            *calls("pay", amount=1)["tools"],
            *calls("ask_user", question="Which?")["tools"],
            *calls("locate")["tools"],
        ]
    }
    send = client.send(shop.id, script(step, DONE), on_question=lambda call: "The red one.", on_approval=lambda _: True)
    (left,) = send["pending"]
    assert client.resume(shop.id, answers=[answer(left["tool_call_id"], "Oslo")])["output_text"] == "Done."
    assert {"The red one.", "Oslo"} <= set(shop.texts("tool"))


def test_client_tools_run_with_their_arguments_in_every_round(client, shop):
    def locate(city):
        if city == "Atlantis":
            raise LookupError("no such city")
        return results[city]

    results = {
        "Oslo": {"since": date(1040, 1, 2)},
        "Rome": None,
        "Ur": {date(2020, 1, 2): {float("nan")}},
        "Troy": {1: "a", "1": "b"},
        "Babel": [object()],
    }
    rounds = [calls("locate", city=city) for city in (*results, "Atlantis")]
    assert client.send(shop.id, script(*rounds, DONE), client_tools=[locate])["output_text"] == "Done."
    assert [(message["text"], message["is_error"]) for message in shop.messages("tool")] == [
        ('{"since":"1040-01-02"}', False),
        ("null", False),
        ('{"2020-01-02":["NaN"]}', False),
        ('[[1,"a"],["1","b"]]', False),
        ("The tool ran, but its result cannot be sent: object has no JSON form", False),
        ("LookupError: no such city", True),
    ]


def test_a_client_tool_that_needs_an_approval_runs_once_it_has_one(client, api):
    session = api.session(LOCATE | {"approval": True})
    handlers = {"on_approval": lambda _: True, "client_tools": {"locate": lambda: "Oslo"}}
    assert client.send(session.id, script(calls("locate"), DONE), **handlers)["status"] == "completed"
    assert session.texts("tool") == ["Oslo"]


@pytest.mark.slow
def test_an_end_users_handler_is_not_asked_about_a_call_that_is_hidden_from_them(connect, launch, pay):
    client = connect(launch(api_key=(key := "sesame-0123456789"), outbound_allow="127.0.0.1").url, api_key=key)
    client.put_agent("shop", {"tools": [pay.tool(approval=True)]})
    ann = client.with_options(api_key=client.create_token(user="ann", agents=["shop"])["token"])
    send = ann.send(ann.create_session(agent="shop"), script(calls("pay"), DONE), on_approval=lambda _: True)
    assert send["status"] == "waiting" and not pay.calls()


def test_a_sub_agents_calls_are_answered_through_its_parent(client, api, pay):
    session = api.session(pay.tool(approval=True), {"type": "builtin", "name": "subagents"})
    task = script(calls("pay"), DONE)
    send = client.send(
        session.id, script(calls("spawn_agent", task=task), {"text": "Over."}), on_approval=lambda _: True
    )
    assert (send["output_text"], len(pay.calls())) == ("Over.", 1)


def test_a_resume_of_background_work_follows_that_work(client, api, pay):
    session = api.session(pay.tool(approval={"background": True}))
    client.send(session.id, script(calls("pay"), DONE))
    (call,) = until(lambda: session.get()["pending"])
    send = client.resume(session.id, answers=[approve(call)])
    assert (send["session_id"], send["status"], len(pay.calls())) == (call["child_id"], "completed", 1)


@pytest.mark.slow
def test_a_resume_of_a_deferred_call_returns_the_models_reply(client, shop, pay):
    (call,) = deferred(shop, calls("pay", amount=5))
    send = client.resume(shop.id, answers=[approve(call)])
    assert (send["session_id"], send["index"], len(pay.calls())) == (shop.id, 3, 1)
    assert send["output_text"] == shop.texts("assistant")[-1]


@pytest.mark.slow
def test_a_tool_runs_once_although_its_result_cannot_be_delivered_at_first(connect, network, shop):
    client, runs = connect(network.address, timeout=0.5, patience=0), []

    def locate():
        runs.append(1)
        network.is_black_hole = True
        network.silence()
        return "Oslo"

    with pytest.raises(Unreachable) as raised:
        client.send(shop.id, question := script(calls("locate"), DONE), client_tools=[locate])
    network.is_black_hole = False
    again = {"client_tools": [locate], "idempotency_key": raised.value.idempotency_key}
    assert client.with_options(patience=30).send(shop.id, question, **again)["status"] == "completed"
    assert runs == [1] and shop.texts("tool") == ["Oslo"]


def test_a_tool_runs_once_although_several_replies_follow_its_send(client, shop):
    runs = []
    shop.send(script(calls("locate"), DONE))
    replies = [client.stream_send(shop.id, 1, client_tools={"locate": lambda: runs.append(1)}) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert {send["status"] for send in threads.map(lambda reply: reply.wait(), replies)} == {"completed"}
    assert runs == [1]


def test_a_tool_does_not_run_for_a_send_that_was_aborted_while_its_reader_was_slow(client, shop):
    runs = []
    with pytest.raises(SendAborted):
        for event in client.stream(
            shop.id, script(calls("locate"), DONE), client_tools={"locate": lambda: runs.append(1)}
        ):
            if event["type"] == "send.waiting":
                shop.abort()
    assert not runs


def test_an_async_tool_that_is_cancelled_is_reported_and_not_run_again(service, shop):
    runs = []

    async def locate():
        runs.append(1)
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    async def main():
        async with AsyncEverloop(service.url) as client:
            reply = client.stream(shop.id, script(calls("locate"), DONE), client_tools=[locate])
            await asyncio.wait([asyncio.create_task(reply.wait())])
            return await reply.wait()

    assert asyncio.run(main())["status"] == "completed"
    assert runs == [1] and "may have taken effect" in json.dumps(shop.texts("tool"))


@pytest.mark.parametrize(
    "options",
    [
        {"client_tools": [asyncio.sleep]},
        {"client_tools": [lambda: 1]},
        {"client_tools": [json.dumps, json.dumps]},
        {"client_tools": json.dumps},
        {"client_tools": {"locate": lambda: (yield)}},
        {"on_approval": True},
        {"on_approval": print, "background": True},
    ],
)
def test_a_handler_that_could_not_work_is_refused_before_anything_is_sent(canned, options):
    with Everloop(canned.url) as client, pytest.raises(InvalidArgument):
        client.send("s", "Hello", **options)
    assert not canned.requests
