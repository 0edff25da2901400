"""Appending logs from elsewhere: their times, and OpenAI's older form of tool calls."""

from datetime import datetime

import pytest
from openai.types.chat import ChatCompletionFunctionMessageParam, ChatCompletionMessage
from openai.types.chat.chat_completion_message import FunctionCall

from tests.support.client import ok, problem
from tests.support.model import unique

MOMENT = datetime.fromisoformat("2024-03-04T23:30:00Z")


def said(at, role="user"):
    return {"role": role, "content": "Hello.", "created_at": at}


def times(session):
    return [datetime.fromisoformat(message["created_at"]) for message in session.messages()]


def function_call(name, arguments="{}"):
    call = FunctionCall(name=name, arguments=arguments)
    return ChatCompletionMessage(role="assistant", function_call=call).model_dump()


def function_result(name, content):
    return ChatCompletionFunctionMessageParam(role="function", name=name, content=content)


def test_a_time_is_read_in_every_form_that_logs_have(api):
    forms = [
        *("2024-03-04T23:30:00Z", "2024-03-05T08:30:00.000+09:00", " 2024-03-04 23:30:00+0000", "2024-03-04t23:30:00z"),
        *("2024-03-04 23:30:00+00", "2024-03-04 18:30:00.000000-05", "2024-03-05 05:00:00 +0530"),
        *("2024-03-04 23:30:00 UTC", "2024-03-04 23:30:00.000 UTC"),
        *(1709595000, 1709595000.0, "1709595000", 1709595000000),
    ]
    session = api.session()
    session.add_history(*map(said, forms))
    assert times(session) == [MOMENT] * len(forms)


def test_a_send_has_the_times_of_its_messages(api):
    session, later = api.session(), datetime.fromisoformat("2024-03-04T23:31:00Z")
    session.add_history(said(MOMENT.isoformat()), said(later.isoformat(), "assistant"))
    send = session.get("/sends/1")
    shown = [datetime.fromisoformat(send[name]) for name in ("created_at", "started_at", "ended_at")]
    assert shown == [MOMENT, MOMENT, later]


def test_the_order_is_kept_and_a_message_with_no_time_takes_one_from_its_own_send(api):
    session, earlier = api.session(), datetime.fromisoformat("2020-01-01T00:00:00Z")
    session.add_history(
        said(None), said(MOMENT.isoformat(), "assistant"), said(earlier.isoformat()), said("", "assistant"), said(None)
    )
    assert times(session)[:4] == [MOMENT, MOMENT, earlier, earlier]
    session.send("Go on.")
    told = [m["content"][20:-9] for m in session.prompt(4)["request"]["messages"][:-2] if "<notice" in m["content"]]
    assert told == ["Monday 2024-03-04 23:30 UTC", "Wednesday 2020-01-01 00:00 UTC"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("2024-03-04T23:30:00", "names no time zone"),
        ("2024-03-04", "names no time zone"),
        ("8024-03-04T23:30:00Z", "is in the future"),
        ("9999-12-31T23:59:59-23:00", "is in the future"),
        ("0001-01-01T00:00:00+09:00", "before 1990"),
        (20240304, "before 1990"),
        (0, "before 1990"),
        (1709595000000000, "valid datetime"),
        ("03/04/2024", "valid datetime"),
        (True, "valid datetime"),
    ],
)
def test_a_bad_time_is_refused_with_its_place_and_nothing_is_stored(api, value, cause):
    session = api.session()
    [error] = problem(session.post("/messages", messages=[said(None), said(value)]), 422, "invalid_request")["errors"]
    assert error["field"] == "messages.1.created_at" and cause in error["message"]
    assert session.messages() == []


def test_function_calls_become_tool_calls_and_each_result_finds_its_call(api):
    session = api.session()
    session.add_history(
        *(said(None), function_call("weather", '{"city": "Oslo"}'), function_result("weather", "Rain.")),
        *(function_call("weather"), said(None), function_result("weather", None)),
        *(function_call("unanswered"), function_call("book"), function_result("book", "Booked.")),
    )
    names = {
        call["id"]: (call["name"], call["arguments"]) for m in session.messages() for call in m["tool_calls"] or ()
    }
    assert [(*names[result["tool_call_id"]], result["text"]) for result in session.messages("tool")] == [
        ("weather", '{"city": "Oslo"}', "Rain."),
        ("weather", "{}", ""),
        ("book", "{}", "Booked."),
    ]
    session.assert_still_works()


def test_a_chat_completion_may_bring_function_calls_in_its_history(api, model):
    last = {"role": "user", "content": unique()}
    log = [said(None), function_call("weather"), function_result("weather", "Rain."), said(None, "assistant"), last]
    ok(api.post("/chat/completions", json={"model": "default", "messages": log}))
    _, call, result, *_ = (m for m in model.requests(last["content"])[0]["messages"] if m["role"] != "system")
    assert (result["tool_call_id"], result["content"]) == (call["tool_calls"][0]["id"], "Rain.")
