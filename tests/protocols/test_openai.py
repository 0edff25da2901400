"""Through OpenAI's Python package."""

import openai
import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response
from pydantic import BaseModel

from tests.support.client import Session, ok
from tests.support.model import calls, script, unique

PICK = {"name": "pick", "parameters": {"type": "object"}}


@pytest.fixture
def session(api):
    return Session(api, unique())


@pytest.fixture
def complete(client, agent, session):
    """Takes texts, which are the user's and the assistant's in turn."""

    def ask(*texts, headers=None):
        messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
        headers = {"X-OpenWebUI-Chat-Id": session.id, **(headers or {})}
        return (
            client.chat.completions.create(model=agent, messages=messages, extra_headers=headers)
            .choices[0]
            .message.content
        )

    return ask


@pytest.mark.slow
def test_agents_are_models(client, agent):
    assert {agent, "default"} <= {model.id for model in client.models.list()}
    assert client.models.retrieve(agent).id == agent
    with pytest.raises(openai.NotFoundError, match="There is no agent 'gpt") as refusal:
        client.chat.completions.create(model="gpt-4.1", messages=[{"role": "user", "content": "Hi"}])
    assert refusal.value.code == "agent_not_found"


def test_a_client_that_names_no_session_gets_its_tool_result_to_the_right_one(client, agent, api):
    steps = {"text": "Adding.", **calls("add", a=1, b=2)}, calls("pick"), {"text": "Done."}
    messages, tools = [{"role": "user", "content": script(*steps)}], [{"type": "function", "function": PICK}]
    first = client.chat.completions.create(model=agent, messages=messages, tools=tools)
    ChatCompletion.model_validate(first.to_dict())
    (call,) = first.choices[0].message.tool_calls
    messages += [first.choices[0].message, {"role": "tool", "tool_call_id": call.id, "content": "a.txt"}]
    raw = client.chat.completions.with_raw_response.create(model=agent, messages=messages, tools=tools)
    session = Session(api, raw.headers["everloop-session"])
    assert session.texts()[1:] == ["Adding.", "3", "", "a.txt", "Done."]
    assert raw.parse().choices[0].message.content == "Done."
    assert first.usage.prompt_tokens + raw.parse().usage.prompt_tokens == session.get()["usage"]["input_tokens"]


@pytest.mark.slow
def test_resent_history_regenerates_and_edits_but_the_sdks_own_retry_does_not(complete, session):
    reply = complete("one")
    complete("one", reply, "two")
    complete("one", reply, "two", headers={"X-Stainless-Retry-Count": "1"})
    assert session.get()["last_send"]["index"] == 2
    complete("one", reply, "two")
    assert session.get()["last_send"]["index"] == 3
    complete("one", reply, "edited")
    assert session.texts("user") == ["one", "edited"]


@pytest.mark.slow
def test_a_lone_message_is_always_new_unless_its_key_repeats(complete, session):
    for text in ["yes", *map(str, range(21)), "yes", "yes"]:
        complete(text)
    assert session.texts("user").count("yes") == 3
    keyed = {"Idempotency-Key": "k"}
    assert complete("once", headers=keyed) == complete("once", headers=keyed)
    with pytest.raises(openai.ConflictError):
        complete("other", headers=keyed)
    assert session.texts("user")[-2:] == ["yes", "once"]


def test_a_question_and_an_approval_are_said_in_text(complete, session):
    asking = calls("ask_user", question="Drink?", options=["Tea", "Coffee"])
    assert complete(script(asking, calls("guarded"))) == "Drink?\n- Tea\n- Coffee"
    assert complete("Tea") == "[Waiting for approval to run guarded.]"
    with pytest.raises(openai.ConflictError, match="approval for guarded"):
        complete("Yes, do it")
    assert session.texts("tool") == ["Tea"]


@pytest.mark.parametrize("has_key", [False, True])
def test_an_answer_that_is_sent_again_does_not_answer_the_next_question(complete, session, has_key):
    opening = script(calls("ask_user", question="Tea?"), calls("ask_user", question="Delete it?"), {"text": "Kept."})
    history, headers = [opening, complete(opening), "Yes"], {"Idempotency-Key": unique()} if has_key else {}
    assert [complete(*history, headers=headers) for _ in range(2)] == ["Delete it?"] * 2
    assert complete(*history, "Delete it?", "No") == "Kept."
    assert session.texts("tool") == ["Yes", "No"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_send_raises_and_the_sdk_does_not_send_it_again(client, agent, model, stream):
    messages = [{"role": "user", "content": (text := script({"status": 401}))}]
    with pytest.raises(openai.APIError) as failure:
        list(client.chat.completions.create(model=agent, messages=messages, stream=stream))
    assert failure.value.code == "auth" and len(model.requests(text)) == 1


def test_a_whole_answer_has_no_trace_of_a_retry(complete):
    assert (
        complete(script({"text": "Right.", "delay_ms": 20, "fail": [{"text": "Wrong so far", "cut": 3}]})) == "Right."
    )


class Answer(BaseModel):
    total: int


@pytest.mark.slow
def test_structured_output_is_only_the_value_that_passed(client, agent, api):
    steps = {"text": "Adding.", **calls("add", a=1, b=2)}, {"text": '```json\n{"total": 3}\n```'}
    with client.responses.stream(model=agent, input=script(*steps), text_format=Answer) as stream:
        assert stream.get_final_response().output_parsed == Answer(total=3)
    ok(api.put(f"/agents/{agent}", json={"output_schema": Answer.model_json_schema()}))
    messages = [{"role": "user", "content": script(steps[1])}]
    assert client.chat.completions.create(model=agent, messages=messages).choices[0].message.content == '{"total":3}'


@pytest.mark.slow
def test_responses_chain_by_id_through_a_function_and_a_denial(client, agent):
    text = script(calls("add", a=1, b=2), calls("pick"), calls("guarded"), {"text": "Done."})
    first = client.responses.create(model=agent, input=text, tools=[{"type": "function", **PICK}])
    Response.model_validate(first.to_dict())
    result = {"type": "function_call_output", "call_id": first.output[1].call_id, "output": "a.txt"}
    second = client.responses.create(model=agent, previous_response_id=first.id, input=[result])
    denial = {"type": "mcp_approval_response", "approval_request_id": second.output[0].id, "approve": False}
    with client.responses.stream(model=agent, previous_response_id=second.id, input=[denial]) as stream:
        last = stream.get_final_response()
    assert (last.output[0].status, last.output_text) == ("failed", "Done.")
    assert len({first.id, second.id, last.id}) == 3


@pytest.mark.slow
def test_a_second_reply_to_one_response_is_a_fork_and_both_branches_go_on(client, agent, api):
    def reply(text, to=None):
        return client.responses.create(model=agent, input=text, previous_response_id=to and to.id)

    root = reply("root")
    left, right = reply("left", root), reply("right", root)
    ends = reply("more", left), reply("more", right)
    assert [Session(api, end.conversation.id).texts("user") for end in ends] == [
        ["root", "left", "more"],
        ["root", "right", "more"],
    ]
