"""A field of an OpenAI request that changes the result is followed or refused."""

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from everloop.protocols.openai.completion_request import NewCompletion
from everloop.protocols.openai.response_request import NewResponse
from tests.protocols.test_chats import PIXEL, Chat
from tests.protocols.test_users import SAYS, said
from tests.support.client import ok, problem
from tests.support.model import calls, own_tools, script, unique

WITHOUT_EFFECT = {
    *("prediction", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "safety_identifier"),
    *("service_tier", "storage_routing", "stream_options"),
}
PICK, SAVE = ({"type": "function", "name": name} for name in ("pick", "save"))
ADD = calls("add", a=1, b=2)


@pytest.fixture
def chat(api, agent):
    return Chat(api, agent)


def result_of(response):
    return {"type": "function_call_output", "call_id": response["output"][-1]["call_id"], "output": "a"}


@pytest.mark.parametrize(
    ("of_sdk", "ours"), [(CompletionCreateParamsStreaming, NewCompletion), (ResponseCreateParamsStreaming, NewResponse)]
)
def test_every_field_that_the_sdk_knows_is_read_or_refused_or_has_no_effect(of_sdk, ours):
    refused = {"moderation", *(path.partition(".")[0] for path in ours.unsupported)}
    assert set(of_sdk.__annotations__) - set(ours.model_fields) - refused <= WITHOUT_EFFECT


def test_what_cannot_be_followed_is_refused_by_name(chat):
    for protocol, field, value in [
        ("completion", "logprobs", True),
        ("completion", "modalities", ["text", "audio"]),
        ("completion", "functions", [{"name": "pick"}]),
        ("completion", "web_search_options", {}),
        ("completion", "reasoning", {"effort": "high"}),
        ("completion", "text", {"format": {"type": "json_object"}}),
        ("response", "response_format", {"type": "json_object"}),
        ("response", "background", True),
        ("response", "include", ["message.output_text.logprobs"]),
        ("response", "prompt", {"id": "pmpt_1"}),
        ("response", "reasoning", {"mode": "pro"}),
        ("response", "truncation", "disabled"),
        ("response", "tool_choice", "required"),
        ("response", "tool_choice", {"type": "function", "name": "add"}),
    ]:
        refusal = problem(SAYS[protocol](chat, "Hello", **{field: value}), 422, "invalid_request")
        assert refusal["errors"][0]["field"].partition(".")[0] == field
    problem(chat.api.get(chat.path), 404, "session_not_found")
    ok(chat.completion(said("Hello"), logprobs=False, modalities=["text"], service_tier="auto"))
    ok(chat.response(said("Hello"), truncation="auto", include=["reasoning.encrypted_content"], top_logprobs=0))


def test_an_image_in_a_tools_result_is_refused_and_not_dropped(chat):
    result = result_of(ok(chat.response(said(script(calls("pick"))), tools=[PICK])))
    refusal = chat.response(result | {"output": [{"type": "input_image", "image_url": PIXEL}]})
    assert "user message" in problem(refusal, 422, "invalid_request")["detail"]


@pytest.mark.parametrize("protocol", SAYS)
def test_sampling_fields_reach_the_model(chat, model, protocol):
    ok(chat.api.put(f"/agents/{chat.agent}", json={"model_settings": {"temperature": 0.7, "top_p": 0.5, "seed": 3}}))
    SAYS[protocol](chat, text := unique(), temperature=0, top_p=1).raise_for_status()
    (request,) = model.requests(text)
    assert (request["temperature"], request["top_p"], request["seed"]) == (0, 1, 3)


def test_the_nested_settings_of_a_response_reach_the_model(chat, model):
    image = {"type": "input_image", "image_url": PIXEL, "detail": "low"}
    message = said([{"type": "input_text", "text": (text := unique())}, image])
    ok(chat.response(message, reasoning={"effort": "low"}, text={"verbosity": "high"}))
    (request,) = model.requests(text)
    assert (request["reasoning_effort"], request["verbosity"]) == ("low", "high")
    assert request["messages"][2]["content"][1]["image_url"]["detail"] == "low"


@pytest.mark.slow
def test_a_setting_that_the_model_would_not_get_is_refused_unless_it_is_the_usual_value(launch, tmp_path):
    (config := tmp_path / "everloop.toml").write_text(
        '[models.new]\nmodel = "scripted"\nprofile = {sampling = "never"}'
    )
    api = launch(config=config).api
    ok(api.put("/agents/a", json={"model": "new"}))
    refusal = problem(Chat(api, "a").completion(said("Hello"), temperature=0.2), 422, "invalid_request")
    assert refusal["errors"][0]["field"] == "temperature"
    ok(Chat(api, "a").completion(said("Hello"), temperature=1, presence_penalty=0))


def test_an_end_user_may_send_only_the_usual_settings(as_user, agent):
    chat = Chat(as_user("ann"), agent)
    problem(chat.completion(said("Hello"), reasoning_effort="max"), 403, "operators_only")
    ok(chat.completion(said("Hello"), temperature=1))


def test_a_required_call_may_follow_the_agents_own_tools_and_binds_only_its_request(chat, model):
    text = script(ADD, calls("pick"), {"text": "Done."})
    first = ok(chat.response(said(text), tools=[PICK], tool_choice="required"))
    assert [item["name"] for item in first["output"]] == ["add", "pick"]
    assert ok(chat.response(result_of(first), tools=[PICK]))["output"][0]["content"][0]["text"] == "Done."
    assert [request.get("tool_choice") for request in model.requests(text)] == ["required", "required", None]


def test_a_named_call_is_asked_for_again_if_the_model_does_something_else(chat, model):
    text, choice = script(calls("save"), calls("pick")), {"type": "function", "function": {"name": "pick"}}
    tools = [{"type": "function", "function": tool} for tool in (PICK, SAVE)]
    (reply,) = ok(chat.completion(said(text), tools=tools, tool_choice=choice))["choices"]
    assert [call["function"]["name"] for call in reply["message"]["tool_calls"]] == ["pick"]
    assert [(own_tools(r), r["tool_choice"]) for r in model.requests(text)] == [(["pick"], choice)] * 2


def test_prose_never_takes_the_place_of_a_forced_call(chat):
    late = ok(chat.response(said(script({"text": "Hm."}, calls("pick"))), tools=[PICK], tool_choice="required"))
    assert late["output"][-1]["name"] == "pick"
    problem(chat.response(said(script({"text": "No."})), tools=[PICK], tool_choice="required"), 502, "invalid_output")


def test_a_request_that_answers_a_call_with_other_tools_leaves_nothing_of_the_first(chat, model):
    text, as_json = script(calls("pick"), {"text": "Done."}), {"format": {"type": "json_object"}}
    first = ok(chat.response(said(text), tools=[PICK], instructions="Triage.", temperature=0, text=as_json))
    assert ok(chat.response(result_of(first), tools=[SAVE]))["output"][0]["content"][0]["text"] == "Done."
    last = model.requests(text)[-1]
    assert "save" in own_tools(last) and "pick" not in own_tools(last)
    assert "Triage." not in str(last) and "temperature" not in last
    assert "no longer applies" in str(last["messages"][-1])
    assert chat.prompt(1, 1)["exact"] and chat.prompt(1, 2)["exact"]


def test_a_result_that_comes_with_new_input_is_stored_and_costs_no_model_call(chat, model):
    first = ok(chat.response(said(text := script(calls("pick"), ADD)), tools=[PICK]))
    ok(chat.response(result_of(first), said(script({"text": "Next."})), tools=[PICK]))
    assert chat.texts("tool") == ["a"] and len(model.requests(text)) == 2
