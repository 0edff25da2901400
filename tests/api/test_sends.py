from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import frames, kinds, ok, problem, replies, take_until
from tests.support.model import calls, own_tools, script, unique, untimed, words
from tests.support.postgres import sql

ADD = {"type": "python", "name": "add"}


def held(gate, count=3):
    """A reply that stops after two words until the gate is released."""
    return {"words": 6, "hold": [gate, count]}


def test_a_send_streams_its_reply_around_a_tool_call(api):
    session = api.session(ADD)
    with session.streaming(script({"text": "Adding.", **calls("add", a=2, b=3)}, {"text": "It is 5."})) as stream:
        heard = list(stream)
    assert kinds(heard) == [
        *("send.started", "message.created", "text.delta", "message.created"),
        *("tool.started", "message.created", "text.delta", "message.created", "send.completed"),
    ]
    assert replies(heard) == ["Adding.", "It is 5."]
    send = heard[-1].data["send"]
    assert (send["stop_reason"], send["output_text"], send["rounds"]) == ("end_turn", "It is 5.", 2)
    assert send["usage"]["output_tokens"] == 4 and send["usage"]["cost"] is None
    assert session.get()["usage"] == send["usage"]
    _, asked, result, _ = log = session.messages()
    assert [(m["seq"], m["round"], m["role"]) for m in log] == [
        *((1, 1, "user"), (2, 1, "assistant"), (3, 1, "tool"), (4, 2, "assistant"))
    ]
    assert asked["tool_calls"] == [{"id": result["tool_call_id"], "name": "add", "arguments": '{"a": 2, "b": 3}'}]
    assert result["content"] == [{"type": "text", "text": "5"}]


def test_a_reply_is_two_writes_and_a_tool_round_two_more(api, service):
    def writes(session):
        query = "SELECT revision FROM everloop.sessions WHERE public_id = $1"
        return sql(service.settings["database_url"], query, session.id)[0][0]

    session = api.session(ADD)
    session.send(script({"words": 200}))
    assert writes(session) == 2
    session.send(script(calls("add", a=1, b=1), {"words": 200}))
    assert writes(session) == 2 + 4


def test_a_background_send_answers_at_once_and_shows_where_it_runs(api, model):
    session, gate = api.session(), unique()
    assert session.start(script(held(gate)))["status"] == "running"
    running = session.get("/sends/1")
    assert running["phase"] == "model" and running["worker"] and running["last_progress_at"]
    model.release(gate)
    done = session.wait()
    assert (done["output_text"], done["worker"], done["phase"]) == (words(6), None, None)


def test_sends_posted_at_once_run_in_order_and_each_sees_those_before(api):
    session = api.session()
    with ThreadPoolExecutor(12) as pool:
        sends = list(pool.map(session.send, [f"input {n}" for n in range(12)]))
    assert sorted(send["index"] for send in sends) == list(range(1, 13))
    assert all(send["output_text"] == f"Plain reply to {2 * send['index'] - 1} messages." for send in sends)
    assert session.get()["status"] == "idle"


def test_a_queued_send_streams_only_its_own_events(api, model):
    session, gate = api.session(), unique()
    session.start(script(held(gate)))
    with session.streaming(script({"text": "Second."})) as stream:
        first = next(stream)
        assert session.get("/sends/2")["inbox"][0]["content"][0]["text"].startswith("@@")
        model.release(gate)
        heard = [first, *stream]
    assert kinds(heard)[:2] == ["send.queued", "send.started"]
    assert {frame.data["send_index"] for frame in heard} == {2}
    assert replies(heard) == ["Second."]


def test_reject_refuses_while_a_send_runs(api, model):
    session, gate = api.session(), unique()
    session.start(script(held(gate)))
    problem(session.post("/sends", input="no", on_busy="reject"), 409, "session_busy")
    model.release(gate)
    session.wait()
    assert session.send("yes", on_busy="reject")["index"] == 2


def test_interrupt_aborts_the_running_send_and_jumps_the_queue(api):
    session = api.session()
    with session.streaming(script(held(unique()))) as stream:
        take_until(stream, "text.delta")
        session.start("queued")
        assert session.send("urgent", on_busy="interrupt")["status"] == "completed"
        assert list(stream)[-1].type == "send.aborted"
    session.wait(2)
    assert session.texts("user")[1:] == ["urgent", "queued"]


def test_a_steer_joins_the_running_send_and_forces_a_round(api, model):
    session, gate = api.session(), unique()
    session.start(script(held(gate)))
    with session.streaming(script({"text": "Steered."}), on_busy="steer") as stream:
        model.release(gate)
        heard = list(stream)
    assert replies(heard) == [words(6), "Steered."]
    assert [(send["index"], send["rounds"]) for send in session.get("/sends")["data"]] == [(1, 2)]


def test_a_steer_waits_until_the_open_calls_are_closed(api, model):
    slow = model.endpoint(hold=1)
    session = api.session(slow.tool())
    session.start(script(calls("act")))
    slow.wait_for_call()
    assert session.start("Also this.", on_busy="steer")["index"] == 1
    slow.release()
    assert session.wait()["status"] == "completed"
    assert [m["role"] for m in session.messages()] == ["user", "assistant", "tool", "user", "assistant"]


def test_a_steer_that_was_never_delivered_becomes_a_send(api):
    session = api.session()
    with session.streaming(script(held(unique()))) as stream:
        take_until(stream, "text.delta")
    session.start("Do not lose me.", on_busy="steer", metadata={"mine": 1})
    session.abort()
    assert session.wait(2)["metadata"] == {"mine": 1}
    assert session.texts("user")[1:] == ["Do not lose me."]


@pytest.mark.slow
@pytest.mark.parametrize("on_busy", ["queue", "reject", "steer"])
def test_a_waiting_session_refuses_input_and_says_the_ways_out(api, on_busy):
    session = api.session({"type": "python", "name": "guarded"})
    waiting = session.send(script(calls("guarded")))
    refusal = problem(session.post("/sends", input="hello?", on_busy=on_busy), 409, "session_waiting")
    assert refusal["pending"] == waiting["pending"]
    assert all(way in refusal["detail"] for way in ("/resume", "/abort", "interrupt"))
    assert session.send("Never mind.", on_busy="interrupt")["status"] == "completed"
    assert session.get("/sends/1")["status"] == "aborted"


@pytest.mark.slow
def test_after_send_takes_later_sends_out_of_prompts_and_default_lists(api, model):
    session, edit = api.session(), unique()
    for text in ("one", "two", "three"):
        session.send(text)
    assert session.send(edit, after_send=1)["index"] == 4
    assert [m["content"] for m in untimed(model.requests(edit)[0]["messages"])[::2]] == ["one", edit]
    assert session.texts("user") == ["one", edit]
    assert [send["index"] for send in session.get("/sends")["data"]] == [1, 4]
    assert [m["superseded"] for m in session.messages("user", include_superseded=True)] == [False, True, True, False]
    assert session.send("afresh", after_send=0)["output_text"] == "Plain reply to 1 messages."
    problem(session.post("/sends", input="x", after_send=9), 422, "invalid_request")


@pytest.mark.slow
@pytest.mark.parametrize("first", [calls("guarded"), held("never")], ids=["waiting", "running"])
def test_an_edit_that_interrupts_supersedes_the_send_it_ends(api, first):
    session = api.session({"type": "python", "name": "guarded"})
    session.start(script(first))
    if "tools" in first:
        session.wait()
    else:
        session.start("queued")
        session.start("a steer", on_busy="steer")
    assert session.send("edited", after_send=0, on_busy="interrupt")["output_text"] == "Plain reply to 1 messages."
    assert len(session.get("/sends")["data"]) == 1
    assert session.get()["status"] == "idle"


def test_a_send_narrows_the_tools_and_the_model_cannot_get_round_it(api, model):
    act = model.endpoint()
    session = api.session(ADD, act.tool())
    session.send(text := script(calls("act")), tools=["add"])
    assert own_tools(model.requests(text)[0]) == ["add"]
    assert act.calls() == [] and session.messages("tool")[0]["is_error"]
    assert "nope" in problem(session.post("/sends", input="x", tools=["nope"]), 422, "invalid_request")["detail"]


def test_content_parts_reach_the_model_unchanged(api, model):
    parts = [
        {"type": "text", "text": unique()},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}},
    ]
    session = api.session()
    session.send(parts)
    assert model.requests(parts[0]["text"])[0]["messages"][1]["content"] == parts == session.messages()[0]["content"]


def test_media_that_no_model_answered_is_a_label_in_later_prompts(api, model):
    session, refused = api.session(), script({"fail": [{"status": 400, "body": "bad image"}]})
    session.send([{"type": "text", "text": refused}, {"type": "image_url", "image_url": {"url": "data:,"}}])
    session.assert_still_works()
    assert model.requests(refused)[-1]["messages"][1]["content"] == f"{refused} <image>"


def test_a_repeat_with_the_same_key_is_one_send_and_rejoins_its_stream(api, model):
    session, gate = api.session(), unique()
    request = {"json": {"input": script(held(gate)), "on_busy": "reject"}, "headers": {"Idempotency-Key": "k"}}

    def post(_):
        with api.stream("POST", f"{session.path}/sends", **request) as response:
            stream = frames(response)
            heard = take_until(stream, "text.delta")
            model.release(gate)
            return replies([*heard, *stream])

    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(post, range(5))) == [[words(6)]] * 5
    assert post("once it has ended") == [words(6)]
    assert len(session.get("/sends")["data"]) == len(model.requests(request["json"]["input"])) == 1
    problem(session.post("/sends", request["headers"], input="other"), 409, "idempotency_conflict")
    assert ok(api.session().post("/sends", request["headers"], input="elsewhere", stream=False))["index"] == 1


def test_a_refused_request_does_not_use_up_its_key(api, model):
    session, gate, key = api.session(), unique(), {"Idempotency-Key": "k"}
    session.start(script(held(gate)))
    problem(session.post("/sends", key, input="x", on_busy="reject", stream=False), 409, "session_busy")
    model.release(gate)
    session.wait()
    assert ok(session.post("/sends", key, input="x", on_busy="reject", stream=False))["index"] == 2


def test_a_withdrawn_steer_is_never_seen_and_its_send_goes_on(api, model):
    session = api.session((slow := model.endpoint(hold=1)).tool())
    session.start(script(calls("act"), {"text": "Done."}))
    slow.wait_for_call()
    session.start("Not this.", on_busy="steer")
    ok(api.delete(f"{session.path}/sends/1/inbox"), 204)
    problem(api.delete(f"{session.path}/sends/1/inbox"), 409, "nothing_to_withdraw")
    slow.release()
    assert session.wait()["output_text"] == "Done." and len(session.texts("user")) == 1
    withdrawn = session.get("/sends/2")
    assert (withdrawn["abort_reason"], withdrawn["inbox"][0]["content"][0]["text"]) == ("withdrawn", "Not this.")
    session.assert_still_works()


def test_a_send_takes_the_options_of_an_earlier_one_apart_from_those_given(api):
    session = api.session(ADD)
    session.send("Hello.", instructions="Be brief.", tools=[], metadata={"ticket": 7})
    again = session.send("Again.", after_send=0, options_of=1, instructions=None)
    assert again["metadata"] == {"ticket": 7} and session.sources(2) == ["current"]
    problem(session.post("/sends", input="Hello.", options_of=9), 404, "send_not_found")


def test_an_answer_can_be_tied_to_the_arguments_that_were_shown(api, model):
    session = api.session((pay := model.endpoint()).tool(approval=True))
    [call] = session.send(script(calls("act", amount=500), {"text": "Paid."}))["pending"]
    answer = {"tool_call_id": call["tool_call_id"], "approve": True}
    problem(session.post("/resume", answers=[answer | {"if_arguments": '{"amount":5}'}]), 409, "stale_answer")
    assert pay.calls() == []
    assert session.resume(answer | {"if_arguments": call["arguments"]})["output_text"] == "Paid."
