"""Work that did not finish never looks like a success to an OpenAI client."""

import openai
import pytest

from tests.protocols.test_chats import Chat, chunks
from tests.protocols.test_users import said
from tests.support.client import ok, problem
from tests.support.model import calls, chunk, script, unique

pytestmark = pytest.mark.slow

AS_JSON = {
    "completion": {"response_format": {"type": "json_object"}},
    "response": {"text": {"format": {"type": "json_object"}}},
}
ADD = calls("add", a=1, b=2)


@pytest.fixture
def chat_with(api):
    def make(**spec):
        tools = [{"type": "python", "name": "add"}, {"type": "python", "name": "guarded"}]
        ok(api.put(f"/agents/{(name := unique())}", json={"tools": tools, **spec}))
        return Chat(api, name)

    return make


@pytest.fixture(params=["max_rounds", "budget", "hook"])
def stopping(request, chat_with, model):
    """A chat whose sends end early, and their stop reason."""
    spec = {
        "max_rounds": {"limits": {"max_rounds": 1}},
        "budget": {"limits": {"max_total_tokens": 1}},
        "hook": {"hooks": [model.answering(action="stop").hook("tool.before")]},
    }
    return chat_with(**spec[request.param]), request.param


def test_a_send_that_ended_early_is_cut_short(stopping):
    chat, reason = stopping
    finish, incomplete = ("content_filter",) * 2 if reason == "hook" else ("length", "max_output_tokens")
    message = said(script(ADD, {"text": "Half is left."}))
    for completion in (ok(chat.completion(message)), chunks(chat.completion(message, stream=True))[-1]):
        (choice,) = completion["choices"]
        assert (choice["finish_reason"], choice["stop_reason"]) == (finish, reason)
    last = chunks(chat.response(message, stream=True))[-1]
    assert last["type"] == "response.incomplete"
    for response in (ok(chat.response(message)), last["response"]):
        assert (response["status"], response["incomplete_details"]["reason"]) == ("incomplete", incomplete)


@pytest.mark.parametrize("protocol", AS_JSON)
def test_prose_never_takes_the_place_of_json(stopping, protocol):
    chat, reason = stopping
    ask, message = getattr(chat, protocol), said(script(ADD, {"text": "Half is left."}))
    assert reason in problem(ask(message, **AS_JSON[protocol]), 424, "stopped_early")["detail"]
    streamed = chunks(ask(message, stream=True, **AS_JSON[protocol]))
    assert "stopped_early" in str(streamed[-1]) and "Half" not in str(streamed)


@pytest.mark.parametrize("spec", [{}, {"output_schema": {"type": "object"}}])
def test_a_reply_that_waits_for_an_approval_is_cut_short(chat_with, spec):
    message = said(script(calls("guarded")))
    for completion in (
        ok(chat_with(**spec).completion(message)),
        chunks(chat_with(**spec).completion(message, stream=True))[-1],
    ):
        (choice,) = completion["choices"]
        assert (choice["finish_reason"], choice["stop_reason"]) == ("length", "waiting")


def test_a_waiting_approval_is_not_given_as_json(chat_with):
    refusal = chat_with().completion(said(script(calls("guarded"))), **AS_JSON["completion"])
    assert "guarded" in problem(refusal, 424, "session_waiting")["detail"]


@pytest.fixture
def follow(client):
    """Streams a reply in either API, and calls a function at its first text. Returns the text and the error."""

    def stream(protocol, chat, text, interfere):
        heard, error = "", None
        try:
            if protocol == "completion":
                events = client.chat.completions.create(
                    model=chat.agent, messages=[said(text)], stream=True, extra_headers={"Everloop-Session": chat.id}
                )
            else:
                events = client.responses.create(model=chat.agent, input=text, conversation=chat.id, stream=True)
            for event in events:
                kind = getattr(event, "type", None)
                delta = (
                    event.choices[0].delta.content if not kind else kind.endswith("output_text.delta") and event.delta
                )
                if delta and not heard:
                    interfere()
                heard += delta or ""
                if kind == "response.failed":
                    error = event.response.error.message.partition(":")[0]
        except openai.APIError as failure:
            error = failure.code
        return heard, error

    return stream


@pytest.mark.parametrize("protocol", AS_JSON)
def test_a_stream_whose_text_is_withdrawn_ends_in_an_error(chat_with, follow, model, protocol):
    chat, name = chat_with(), unique()
    step = {"text": "Do not take it.", "fail": [{"text": "Take two tablets", "hold": [name, 3], "cut": 0}]}
    assert follow(protocol, chat, script(step), lambda: model.release(name)) == ("Take two ", "reply_retracted")
    chat.wait()
    assert chat.texts("assistant") == ["Do not take it."]


@pytest.mark.parametrize("protocol", AS_JSON)
def test_an_aborted_reply_is_an_error(chat_with, follow, protocol):
    chat, step = chat_with(), {"text": "Take two tablets", "hold": [unique(), 3]}
    assert follow(protocol, chat, script(step), lambda: chat.post("/abort")) == ("Take two ", "aborted")


def test_text_that_turns_out_to_be_reasoning_is_no_error(chat_with, follow, model):
    name = unique()
    frames = [chunk({"content": "Let me think."}), chunk({"content": "\n</think>\n\nFour."}), chunk({}, "stop")]
    step = {"raw": frames, "hold": [name, 1]}
    heard, error = follow("completion", chat_with(), script(step), lambda: model.release(name))
    assert heard.endswith("\n\nFour.") and "cut off" in heard and error is None
