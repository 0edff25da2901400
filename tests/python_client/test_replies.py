"""Sending, streaming and rejoining."""

import asyncio
import threading

import pytest

from everloop_client import (
    AsyncEverloop,
    Everloop,
    NotFound,
    SendAborted,
    SendFailed,
    ServerError,
    Unreachable,
    approve,
)
from tests.support.client import Session
from tests.support.model import calls, chunk, script, unique, words
from tests.support.waiting import until

REFUSED = {"fail": [{"status": 401, "body": {"error": {"message": "Bad key."}}}], "text": "Mended."}


def five_sync_lines(url, question, show):
    client = Everloop(url)
    session = client.create_session(agent="shop")
    for text in client.stream(session, question).texts():
        show(text)


async def five_async_lines(url, question, show):
    async with AsyncEverloop(url) as client:
        session = await client.create_session(agent="shop")
        async for text in client.stream(session, question).texts():
            show(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    "program", [five_sync_lines, lambda *given: asyncio.run(five_async_lines(*given))], ids=["sync", "async"]
)
def test_a_reply_is_streamed_through_a_kill_and_a_restart(program, launch, model):
    service, refund, hold, shown = launch(), model.endpoint("refund"), unique(), []
    service.api.put("/agents/shop", json={"tools": [refund.tool()]}).raise_for_status()
    service.command[-1] = service.url.rpartition(":")[2]
    restart = threading.Thread(target=lambda: (service.start(), model.release(hold)))

    def show(text):
        shown.append(text)
        if text.startswith(words(3)) and not restart.ident:
            service.kill()
            restart.start()

    program(service.url, script(calls("refund"), {"words": 20, "hold": [hold, 6]}), show)
    restart.join()
    (session,) = service.api.all("/sessions")
    assert shown[-1] == words(20) == Session(service.api, session["id"]).texts("assistant")[-1]
    assert all(words(20).startswith(text) for text in shown) and "" in shown
    assert len(refund.calls()) == session["last_send"]["index"] == 1


def test_send_returns_the_completed_send(client):
    send = client.send(client.create_session(), script({"text": "Hello there."}), metadata={"a": 1})
    assert (send["status"], send["output_text"], send["metadata"]) == ("completed", "Hello there.", {"a": 1})


def test_the_text_is_each_reply_in_turn_and_drops_a_withdrawn_draft(client, api, model):
    lookup = model.endpoint("lookup")
    steps = {"text": "Let me look.", **calls("lookup")}, {"text": "We have tea.", "fail": [{"cut": 3}], "delay_ms": 20}
    reply = client.stream(api.session(lookup.tool()).id, script(*steps))
    shown = list(reply.texts())
    assert "Let me look." in shown and "" in shown and shown[-1] == reply.send["output_text"] == "We have tea."
    assert all("Let me look.".startswith(text) or "We have tea.".startswith(text) for text in shown)


def test_a_tools_progress_and_every_kind_of_line_end_arrive_whole(client, api):
    text = "🦊 one\u2028two\x85three\x0c\r\n\ndata: four"
    session = api.session({"type": "python", "name": "count_up"})
    events = list(client.stream(session.id, script(calls("count_up"), {"text": text})))
    assert [event["data"] for event in events if event["type"] == "tool.progress"] == [{"done": 1}, {"done": 2}]
    assert "".join(event["text"] for event in events if event["type"] == "text.delta") == text


def test_reasoning_is_kept_apart_from_the_text(client):
    frames = [chunk({"reasoning": "Hm."}), chunk({"content": "Yes."}), chunk(finish="stop")]
    reply = client.stream(client.create_session(), script({"raw": frames}))
    reply.wait()
    assert (reply.reasoning, reply.text) == ("Hm.", "Yes.")


def test_a_failed_send_raises_however_it_is_read_and_can_be_resumed(client):
    session, question = client.create_session(), script(REFUSED)
    with pytest.raises(SendFailed) as raised:
        client.send(session, question, idempotency_key="k")
    assert (raised.value.code, raised.value.retryable, raised.value.send["index"]) == ("auth", False, 1)
    reply = client.stream_send(session, 1)
    for read in (
        lambda: list(reply.texts()),
        reply.wait,
        lambda: list(client.stream_send(session, 1, after=reply.cursor)),
        lambda: client.stream_send(session, 1, after="now").wait(),
        lambda: client.send(session, question, idempotency_key="k"),
    ):
        with pytest.raises(SendFailed):
            read()
    assert client.resume(session)["output_text"] == "Mended."


def test_an_aborted_send_raises_and_keeps_its_partial_text(client):
    session = client.create_session()
    reply = client.stream(session, script({"words": 9, "hold": [unique(), 4]}))
    with pytest.raises(SendAborted, match="Enough") as raised:
        for event in reply:
            if event["type"] == "text.delta":
                client.abort(session, reason="Enough.")
    assert raised.value.code == "aborted" and reply.text == raised.value.send["output_text"] != ""


def test_a_deleted_session_ends_its_reply_with_an_error(client):
    session = client.create_session()
    reply = client.stream(session, script({"words": 9, "hold": [unique(), 4]}))
    with pytest.raises((NotFound, SendAborted)):
        for event in reply:
            if event["type"] == "send.started":
                client.delete_session(session)


def test_a_loop_that_was_left_continues_without_sending_again(client):
    session = client.create_session()
    reply, text = client.stream(session, script({"words": 30, "delay_ms": 2})), ""
    for event in reply:
        if text := event.get("text"):
            break
    text += "".join(event.get("text", "") for event in reply)
    assert text == words(30) and reply.wait()["index"] == len(client.list_session_sends(session).all()) == 1


@pytest.mark.slow
def test_a_silent_stream_is_rejoined(connect, network, model):
    hold, retries, text = unique(), [], ""
    client = connect(network.address, stream_timeout=0.5, on_retry=lambda error, _: retries.append(error))
    for event in client.stream(client.create_session(), script({"words": 20, "hold": [hold, 5]})):
        if event["type"] == "text.delta":
            if not text:
                network.silence()
                model.release(hold)
            text += event["text"]
    assert text == words(20) and isinstance(retries[0], Unreachable)


@pytest.mark.slow
def test_a_send_and_a_resume_whose_responses_are_lost_happen_once(connect, network, api, model):
    client, pay = connect(network.address, stream_timeout=0.5, timeout=0.5), model.endpoint("pay")
    session = api.session(pay.tool(approval=True))
    network.silence_at(b'"input"')
    waiting = client.send(session.id, script(calls("pay"), {"text": "Paid."}))
    assert network.has_met_marker
    network.silence_at(b'"answers"')
    assert client.resume(session.id, answers=[approve(waiting["pending"][0])])["output_text"] == "Paid."
    assert network.has_met_marker and len(pay.calls()) == session.get()["last_send"]["index"] == 1


def test_a_sessions_stream_from_now_loses_nothing_while_it_reconnects(connect, network, api):
    session = api.session()
    session.send("Before.")
    client = connect(network.address, stream_timeout=0.3, on_retry=lambda *_: session.start("Meanwhile."))
    assert next(iter(client.stream_session(session.id, after="now")))["send_index"] == 2


def test_a_stream_that_does_not_follow_ends_when_it_has_caught_up(client, api):
    session = api.session()
    session.send("One.")
    stream = client.stream_session(session.id, follow=False)
    assert list(stream) == [frame.data for frame in session.events()]
    session.send("Two.")
    assert {event["send_index"] for event in stream} == {2}


def test_a_workflow_runs_stream_ends_with_the_run_and_raises_if_it_failed(client):
    run = client.create_run(spec={"root": {"type": "agent", "input": script({"text": "Done."})}})
    assert list(client.stream_run(run))[-1]["type"] == "send.completed"
    assert list(client.stream_run(run, after="now")) == []
    run = client.create_run(spec={"root": {"type": "agent", "input": script(REFUSED)}})
    with pytest.raises(SendFailed):
        list(client.stream_run(run))


def test_a_send_in_the_background_returns_at_once_and_can_be_followed(client, model):
    session, hold = client.create_session(), unique()
    send = client.send(session, question := script({"words": 3, "hold": [hold, 1]}), background=True)
    assert not send["ended_at"]
    until(lambda: model.requests(question))
    model.release(hold)
    assert list(client.stream_send(session, send["index"]).texts())[-1] == words(3)


def test_the_events_and_fields_of_a_newer_service_pass_through(connect, canned, api):
    send = api.session().send(script({"text": "Hi"})) | {"mood": "calm"}
    canned.add_events(a={"type": "text.delta", "text": "H", "font": "serif"}, b={"type": "send.teleported", "send": 7})
    canned.add_events(c={"type": "video.delta", "text": "no"}, d={"type": "send.completed", "send": send})
    reply = connect(canned.url).stream("s", "Hello")
    assert [(event["type"], reply.text) for event in reply] == [
        ("text.delta", "H"),
        ("send.teleported", "H"),
        ("video.delta", "H"),
        ("send.completed", "Hi"),
    ]
    assert reply.send == send
    assert (canned.requests[1].path, canned.requests[1].headers["Last-Event-ID"]) == (
        "/v1/sessions/s/sends/1/events",
        "b",
    )


def test_an_error_in_the_middle_of_a_reply_has_the_key_that_began_it(connect, canned):
    canned.add_events(a={"type": "text.delta", "text": "H"})
    canned.add_problem(500, "internal")
    with pytest.raises(ServerError) as raised:
        connect(canned.url).send("s", "Hello")
    assert raised.value.idempotency_key == canned.requests[0].headers["Idempotency-Key"]


def test_a_stream_that_always_closes_at_once_is_given_up(connect, canned):
    canned.add_events()
    with pytest.raises(Unreachable) as raised:
        connect(canned.url, patience=0.3).send("s", "Hello")
    assert {request.headers["Idempotency-Key"] for request in canned.requests} == {raised.value.idempotency_key}
    assert 1 < len(canned.requests) < 8


def test_a_users_stream_rejoins_from_now_and_outlasts_a_send(connect, network, api):
    session = api.session(session={"user": (user := unique("a/user"))})
    session.send("Before.")
    sent = []
    client = connect(network.address, stream_timeout=0.3, on_retry=lambda *_: sent or sent.append(session.send("Hi.")))
    events = iter(client.stream_user(user, after="now"))
    completed = next(event for event in events if event["type"] == "send.completed")
    assert (completed["session_id"], completed["send_index"]) == (session.id, 2)
    assert next(events)["session"]["unread"] == 2
