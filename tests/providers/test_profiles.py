"""Providers have conflicting rules for requests. Profiles follow the known rules and learn the others from errors."""

import json
import re
from itertools import pairwise

import pytest

from tests.support.client import ok
from tests.support.model import chunk, unique
from tests.support.vendor import events, text_block

ADD = {"type": "python", "name": "add"}
CALL = {"index": 0, "id": "x" * 60, "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}


def with_calls(request):
    return [message for message in request["messages"] if message.get("tool_calls")]


def wants_reasoning(request):
    if any(message.get("reasoning_content") != "Hm." for message in with_calls(request)):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."


def refuses_reasoning(request):
    if "reasoning" in json.dumps(request):
        return "'messages.1': property 'reasoning_content' is unsupported"


def like_mistral(request):
    for field in {"stream_options", "max_completion_tokens"} & set(request):
        return f"{field}: Extra inputs are not permitted"
    if not all(re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]) for m in with_calls(request) for call in m["tool_calls"]):
        return "Tool call id was x but must be a-z, A-Z, 0-9, with a length of 9."
    if ("tool", "user") in pairwise(message["role"] for message in request["messages"]):
        return "Unexpected role 'user' after role 'tool'"


def like_openai(request):
    if "max_tokens" in request:
        return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."


def takes_turns(request):
    if any(a == b for a, b in pairwise(message["role"] for message in request["messages"])):
        return "Conversation roles must alternate user/assistant/user/assistant"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rule", "cap"),
    [
        ("deepseek/m", wants_reasoning, "max_tokens"),
        ("groq/m", refuses_reasoning, "max_tokens"),
        ("mistral/m", like_mistral, "max_completion_tokens"),
        ("strict", like_openai, "max_tokens"),
        ("vllm/m", lambda r: any(m.get("reasoning") != "Hm." for m in with_calls(r)) and "no reasoning", "max_tokens"),
        *(("plain/", rule, "max_completion_tokens") for rule in (wants_reasoning, like_mistral, takes_turns)),
        ("plain/", like_openai, "max_tokens"),
        ("deepseek/", refuses_reasoning, "max_tokens"),
    ],
)
def test_a_known_providers_rules_are_kept_and_an_unknown_ones_are_learned_once(many, vendor, name, rule, cap):
    learns = name.endswith("/")
    spec = {"model": name + unique() * learns, "model_settings": {cap: 99}}
    for attempt in ("first", "second"):
        asks = [chunk({"reasoning_content": "Hm.", "tool_calls": [CALL]}, "tool_calls")]
        vendor.expect(asks, asks, rule=rule)
        session = many.session(ADD, limits={"max_rounds": 1}, **spec)
        ok(session.post("/entries", path="p", body="At the tail."), 201)
        # The first send ends on a tool's result, so the second puts a user's message straight after one.
        assert [session.send(text)["error"] for text in ("Add.", "Thanks.")] == [None, None]
        assert bool(vendor.refused) == (learns and attempt == "first")
        assert session.prompt(2)["request"] == vendor.requests[-1] and "At the tail." not in str(session.messages())


@pytest.mark.slow
def test_signatures_go_back_unchanged_and_only_to_their_provider(many, vendor):
    def switch(name, *answers):
        vendor.expect(*answers)
        ok(many.patch(session.path, json={"agent": {"model": name, "tools": [ADD]}}))
        assert session.send("Add.")["error"] is None and vendor.refused == []
        return json.dumps(vendor.requests[-1])

    session, signature = many.session(), {"google": {"thought_signature": "SIG-G"}}
    details = [
        {"type": "reasoning.text", "index": 0, **part} for part in ({"text": "a"}, {"text": "b", "signature": "SIG-O"})
    ]
    thinking = {"type": "thinking", "thinking": ""}, {"thinking": "Hm."}, {"signature": "SIG-A"}
    use = {"type": "tool_use", "id": "t", "name": "add", "input": {}}, {"partial_json": '{"a":1,"b":2}'}
    turns = {
        "gemini/m": ("SIG-G", [chunk({"tool_calls": [CALL | {"extra_content": signature}]}, "stop")]),
        "openrouter/x/y:free": (
            "SIG-O",
            [*(chunk({"reasoning_details": [d]}) for d in details), chunk({"tool_calls": [CALL]}, "stop")],
        ),
        "claude": ("SIG-A", events(thinking, use, stop="tool_use")),
    }
    for name, (own, answer) in turns.items():
        assert re.findall(r"SIG-.", switch(name, answer)) == [own]
    assert (
        re.findall(r"SIG-.", switch("openrouter/x/y:free")) == ["SIG-O"] and vendor.requests[-1]["model"] == "x/y:free"
    )
    assert with_calls(vendor.requests[-1])[1]["reasoning_details"] == [details[1] | {"text": "ab"}]
    assert "Hm." not in switch("deepseek/m")
    switch("gemini/m")
    own, *foreign = (message["tool_calls"][0]["extra_content"] for message in with_calls(vendor.requests[-1]))
    assert own == signature and "skip_thought_signature_validator" in str(foreign[0])


@pytest.mark.slow
def test_anthropic_gets_thinking_in_its_place_and_breakpoints_before_the_tail(many, vendor):
    thinking = {"type": "thinking", "thinking": "", "signature": ""}, {"thinking": "Hm."}, {"signature": "s"}
    hidden, use = (
        {"type": "redacted_thinking", "data": "d"},
        {"type": "tool_use", "id": "t", "name": "add", "input": {}},
    )
    usage = {"input_tokens": 3, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 4, "output_tokens": 1}
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    blocks = (
        thinking,
        text_block("Adding."),
        (hidden,),
        (use, {"partial_json": '{"a": 1,'}, {"partial_json": '"b": 2}'}),
    )
    vendor.expect([*events(text_block("Ha"))[:4], overloaded], events(*blocks, stop="tool_use", usage=usage))
    hooked = {"hooks": [{"name": "weather"}], "hook_audit": "full"}
    session = many.session(ADD, model="claude", instructions="Be kind.", model_settings={"stop": "END"}, **hooked)
    session.add_history({"role": "assistant", "content": "Welcome."}, {"role": "assistant", "content": " "})
    assert session.send("Add.")["output_text"] == "Fine." and vendor.refused == []

    request = vendor.requests[-1]
    assert (request["model"], request["max_tokens"], request["stop_sequences"]) == ("claude-x", 2000, ["END"])
    assert "sk-ant-secret" in str(vendor.headers) and vendor.headers["anthropic-version"]
    asked, (result, tail) = (turn["content"] for turn in request["messages"][-2:])
    assert [block["type"] for block in asked] == ["thinking", "text", "redacted_thinking", "tool_use"]
    assert (asked[0], asked[2], asked[3]["input"]) == (
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        hidden,
        {"a": 1, "b": 2},
    )
    assert ["cache_control" in block for block in (request["system"][0], result, tail)] == [True, True, False]
    first = session.get("/sends/2/rounds")["data"][0]["usage"]
    assert (first["input_tokens"], first["cached_tokens"], first["cost"]) == (17, 10, 3 + 1 + 5 + 14)
    assert session.prompt(2, 2)["request"] == request and session.messages()[3]["reasoning"] == "Hm."


def test_anthropic_cut_off_in_its_thinking_leaves_nothing_that_it_would_refuse(many, vendor):
    vendor.expect(events(({"type": "thinking", "thinking": ""}, {"thinking": "Hm"}), stop="max_tokens"))
    session = many.session(model="claude")
    assert session.send("Think.")["stop_reason"] == "length"
    assert session.send("Again.")["error"] is None and "thinking" not in str(vendor.requests[-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "refusal",
    [
        "Conversation roles must alternate user/assistant/user/assistant/...",
        "A conversation must alternate between user and assistant roles.",
        "deepseek-reasoner does not support successive user or assistant messages",
        "After the (optional) system message(s), user or tool message(s) should alternate with assistant message(s).",
        "After the (optional) system message(s), user and assistant roles should be alternating.",
        "Please ensure that multiturn requests alternate between user and model.",
        "model only supports 'system', 'user' and 'assistant' roles, starting with 'system', then 'user' and "
        "alternating (u/a/u/a/u...)",
    ],
)
def test_the_time_is_joined_to_its_input_where_roles_must_alternate(many, vendor, refusal):
    vendor.expect(rule=lambda request: takes_turns(request) and refusal)
    session = many.session(model=f"plain/{unique()}")
    assert [session.send(text)["error"] for text in ("One.", "Two.")] == [None, None]
    before, after = (request["messages"] for request in vendor.requests[-2:])
    assert after[:1] == before and re.fullmatch(r'<notice name="time">[^<]+</notice>\n\nTwo\.', after[2]["content"])


@pytest.mark.slow
@pytest.mark.parametrize("in_stream", [False, True])
def test_a_chat_templates_refusal_of_two_user_messages_is_corrected(many, vendor, in_stream):
    # llama.cpp answers 500, and some servers that embed it report the same text in a stream that has begun.
    message = (
        "\n------------\nWhile executing CallExpression at line 46, column 32 in source:\n"
        "Error: Jinja Exception: After the optional system message, conversation roles must alternate user and "
        "assistant roles except for tool calls and results."
    )
    error = {"error": {"code": "server_error" if in_stream else 500, "message": message, "type": "server_error"}}
    vendor.expect([error] if in_stream else (500, error))
    assert many.session(model=f"plain/{unique()}").send("One.")["output_text"] == "Fine."
    assert [len(request["messages"]) for request in vendor.requests] == [2, 1]
