"""What end users, chat clients and webhooks get of silent wake-ups."""

import pytest

from tests.features.silence.wake_ups import PASS, start_wake_up, tell, wake
from tests.loop.outages.failures import DOWN_FOR_LONG, parked
from tests.support.client import frames, kinds, ok, problem, replies, take_until
from tests.support.model import calls, script, unique
from tests.support.waiting import until

TYPES_OF_A_REPLY = ["send.started", "text.delta", "message.created", "send.completed"]


def indexes(items):
    return sorted({item["send_index"] for item in items})


def indexes_of(events):
    return indexes(frame.data for frame in events)


def test_the_users_history_has_no_silent_wake_up_and_the_operators_has_all(both_sides):
    operators, users = both_sides()
    users.send("Hello.")
    wake(operators)
    wake(operators, {"text": "Good morning."})
    before = users.get()
    wake(operators), tell(operators)
    assert users.get() | {"usage": None} == before | {"usage": None}
    assert [send["index"] for send in users.get("/sends")["data"]] == [1, 3]
    assert indexes(users.messages()) == indexes_of(users.events()) == [1, 3]
    assert indexes(operators.messages()) == indexes_of(operators.events()) == [1, 2, 3, 4, 5]
    assert indexes(operators.messages(include_silent=False)) == [1, 3] and operators.get()["last_send"]["silent"]
    problem(users.api.get(f"{users.path}/sends", params={"include_silent": True}), 403, "operators_only")


@pytest.mark.slow
@pytest.mark.parametrize("order", ["asc", "desc"])
def test_pages_of_any_size_hold_the_same_messages(both_sides, order):
    operators, users = both_sides({"type": "python", "name": "add"})
    for rounds in (0, 3, 1):
        tell(operators), users.send(script(*[calls("add", a=n, b=1) for n in range(rounds)], {"text": "So."}))
    tell(operators), users.send("Another thing.", after_send=4), tell(operators)
    for superseded in (False, True):
        query = {"order": order, "include_superseded": superseded}
        expected = [m["seq"] for m in operators.messages(**query) if m["send_index"] % 2 == 0]
        assert len(expected) == 12 + 4 * superseded
        for limit in (1, 2, 3, 100):
            assert [m["seq"] for m in users.messages(limit=limit, **query)] == expected


def test_a_live_stream_holds_a_wake_up_back_until_it_speaks(both_sides, model):
    look = model.endpoint("look")
    operators, users = both_sides(look.tool(read_only=True, public=True))
    with users.listening() as stream:
        wake(operators, calls("look"), PASS)
        start_wake_up(operators, calls("look"), {"text": "It has come today.", "hold": [gate := unique(), 3]})
        events = take_until(stream, "text.delta")
        model.release(gate)
        events += take_until(stream, "send.completed")
    assert indexes_of(events) == [2] and replies(events) == ["", "It has come today."]
    assert kinds(events)[:4] == ["send.started", "message.created", "message.created", "tool.started"]
    for position, frame in enumerate(events):
        assert replies(events[: position + 1] + users.events(after=frame.id)) == replies(events)


@pytest.mark.slow
@pytest.mark.parametrize(("last_step", "shown"), [(PASS, [2]), ({"text": "News."}, [1, 2])])
def test_a_history_that_is_read_during_a_wake_up_joins_its_stream_exactly(both_sides, model, last_step, shown):
    look = model.endpoint("look", hold=1)
    operators, users = both_sides(look.tool(read_only=True))
    start_wake_up(operators, calls("look"), last_step)
    look.wait_for_call()
    page = users.get("/messages")
    assert page["data"] == users.events() == users.get("/sends")["data"] == []
    with users.listening(after=page["event_cursor"]) as joined, users.listening(after="now") as from_now:
        users.start("Hello.")
        tell_index = operators.start(script(PASS), source="event")["index"]
        look.release()
        operators.wait(tell_index)
        for stream in (joined, from_now):
            events = [frame for _ in shown for frame in take_until(stream, "send.completed")]
            assert indexes_of(events) == shown and kinds(events).count("send.queued") == 1
            created = [frame.data["message"]["seq"] for frame in events if frame.type == "message.created"]
            assert created == [message["seq"] for message in users.messages()]
            assert kinds(events) == kinds(users.events())


@pytest.mark.slow
@pytest.mark.parametrize("is_parked_first", [True, False])
def test_a_user_who_writes_behind_a_parked_wake_up_hears_of_it_at_once(both_sides, model, is_parked_first):
    look = model.endpoint("look", hold=1)
    operators, users = both_sides(look.tool(read_only=True))
    with users.listening() as stream:
        start_wake_up(operators, calls("look"), PASS | {"fail": [DOWN_FOR_LONG]})
        look.wait_for_call()
        if is_parked_first:
            look.release()
            parked(operators)
            assert users.events() == []
        users.start("Hello.")
        look.release()
        heard = take_until(stream, "send.parked" if is_parked_first else "send.queued")
        heard += take_until(stream, "send.queued" if is_parked_first else "send.parked")
    assert indexes_of(heard) == [1, 2]
    operators.resume()
    assert not operators.wait(1)["silent"] and operators.wait(2)["status"] == "completed"


@pytest.mark.slow
def test_a_parked_wake_up_that_holds_up_only_other_wake_ups_stays_silent(both_sides):
    operators, users = both_sides()
    start_wake_up(operators, PASS | {"fail": [DOWN_FOR_LONG]})
    parked(operators)
    start_wake_up(operators, PASS)
    operators.resume()
    assert operators.wait(1)["silent"] and operators.wait(2)["silent"] and users.events() == []


@pytest.mark.slow
def test_a_task_that_ends_during_a_silent_wake_up_is_still_reported(both_sides, model):
    look, report = model.endpoint("look", hold=1), model.endpoint("report", hold=1)
    operators, users = both_sides(look.tool(read_only=True), report.tool(background=True))
    users.send(script(calls("report"), {"text": "Started."}))
    start_wake_up(operators, calls("look"), PASS)
    look.wait_for_call()
    report.release()
    until(lambda: operators.get()["queued"])
    look.release()
    operators.wait(3)
    assert operators.get("/sends/2")["silent"]
    assert [frame.type for frame in users.events() if frame.data["send_index"] == 2] == ["child.ended"]


@pytest.mark.slow
def test_a_stream_in_another_process_holds_back_and_lets_go_too(launch, model):
    first, second = launch(), launch()
    ok(first.api.put("/agents/a", json={}))
    session = first.api.session(session={"agent": "a", "user": "ann"})
    token = ok(first.api.post("/tokens", json={"user": "ann", "agents": ["a"]}), 201)["token"]
    with second.api.stream("GET", f"{session.path}/events", headers={"Authorization": f"Bearer {token}"}) as response:
        tell(session), tell(session, {"text": "It has come."})
        events = take_until(frames(response), "send.completed")
    assert indexes_of(events) == [2] and kinds(events) == TYPES_OF_A_REPLY


@pytest.mark.slow
def test_only_a_wake_up_that_speaks_gives_a_session_its_title(api):
    wake(session := api.session())
    assert (session.get()["title"], session.get()["preview"]) == (None, None)
    wake(session, {"text": "Hello."})
    assert "Hello." in session.get()["title"] and session.get()["preview"] == "Hello."


@pytest.mark.slow
def test_a_chat_client_repeats_regenerates_and_edits_the_right_send_after_silent_ones(both_sides):
    operators, users = both_sides()
    route = f"/ai-sdk/{operators.get()['agent']}"

    def post(text, **body):
        message = {"id": "m1", "role": "user", "parts": [{"type": "text", "text": text}]}
        users.api.post(route, json={"id": users.id, "messages": [message], **body}).raise_for_status()
        histories = [ok(side.api.get(f"{route}/{users.id}/messages"))["data"] for side in (users, operators)]
        assert [[m["role"] for m in history] for history in histories] == [["user", "assistant"]] * 2
        return histories[0][0]["metadata"]["sendIndex"]

    assert post("Hello.") == 1
    for _ in range(21):
        tell(operators)
    assert post("Hello.") == 1
    assert post("Hello.", trigger="regenerate-message") == 23
    tell(operators)
    assert post("Goodbye.", trigger="submit-message", messageId="m1") == 25


@pytest.mark.slow
def test_a_webhook_hears_of_silent_wake_ups_only_if_it_asks(launch, model):
    api = launch().api
    plain, asking = (
        ok(api.post("/webhooks", json={"url": model.endpoint().url, **options}), 201)
        for options in ({}, {"include_silent": True})
    )
    session = api.session(model.endpoint("act").tool())
    wake(session), wake(session, calls("act"), PASS)
    assert indexes(api.all(f"/webhooks/{plain['id']}/deliveries")) == [2]
    assert indexes(api.all(f"/webhooks/{asking['id']}/deliveries")) == [1, 2] and asking["include_silent"]


def test_a_chat_client_rejoins_a_wake_up_that_is_speaking_and_not_one_that_passes(both_sides, model):
    operators, users = both_sides()
    route = f"/ai-sdk/{operators.get()['agent']}/{users.id}/stream"
    start_wake_up(operators, PASS | {"delay_ms": 100})
    assert users.api.get(route).status_code == 204
    assert operators.wait(1)["silent"]
    start_wake_up(operators, {"text": "Time is up.", "hold": [gate := unique(), 3]})
    with users.listening() as events:
        take_until(events, "text.delta")
    with users.api.stream("GET", route) as response:
        assert response.status_code == 200
        model.release(gate)
        assert "up." in response.read().decode()
