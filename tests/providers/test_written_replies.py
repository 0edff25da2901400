"""Parsing reasoning and tool calls that a server leaves in the text of a reply."""

import json

import pytest

from tests.providers.reading import read
from tests.support.client import kinds, ok, replies
from tests.support.model import calls, chunk, script, unique
from tests.support.vendor import says

ADD = {"type": "python", "name": "add"}
SUM = '{"name": "add", "arguments": {"a": 1, "b": 2}}'
REFUND = {"type": "object", "properties": {"refund": {"type": "boolean"}}, "required": ["refund"]}


def read_in_any_pieces(text, finish="stop", **prompt):
    """Return the reply parsed from this text, checking that it does not depend on how the text is split."""
    found = []
    for size in (1, 3, len(text)):
        frames = [chunk({"content": text[n : n + size]}) for n in range(0, len(text), size)]
        reply = read("openai", [*frames, chunk(finish=finish)], **prompt)
        found.append((reply.reasoning, reply.text, [(call.name, json.loads(call.arguments)) for call in reply.calls]))
    assert found[0] == found[1] == found[2]
    return found[0]


@pytest.mark.parametrize(
    ("written", "reasoning", "text"),
    [
        ("<think>Hm.</think>Four.", "Hm.", "Four."),
        ("\n <think>a < b</th</think>\n\nFour.\n", "a < b</th", "Four.\n"),
        ("<think>A.</think> <thinking>B.</thinking>Four.", "A.B.", "Four."),
        ("[THINK]Hm.[/THINK]Four.", "Hm.", "Four."),
        ("<think></think>\n\nFour.", "", "Four."),
        ("<think>Never closed</thi", "Never closed</thi", ""),
        ("Hm.\n</think>\n\nFour.", "Hm.", "Four."),
        ("Hm.</think>Four.", "Hm.", "Four."),
        ("Hm. </think> Four.", "Hm.", "Four."),
        ("<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Four.", "Hm.", "Four."),
        ("<think>Hm.</think>Write </think> to close it.", "Hm.", "Write </think> to close it."),
    ],
)
def test_reasoning_between_tags_is_reasoning(written, reasoning, text):
    assert read_in_any_pieces(written) == (reasoning, text, [])


@pytest.mark.parametrize(
    ("written", "finish", "reasoning", "text"),
    [
        ("Hm.\n</think>\n\nFour, as </think> shows.", "stop", "Hm.", "Four, as </think> shows."),
        ("A `</think>` is quoted.</think>Four.", "stop", "A `</think>` is quoted.", "Four."),
        ("<think>Hm.</think>Four, and", "length", "Hm.", "Four, and"),
        ("<think></think>Four, and", "length", "", "Four, and"),
        ("The server took the reasoning out.", "stop", "", "The server took the reasoning out."),
        ("Hm, and", "length", "Hm, and", ""),
    ],
)
def test_a_model_that_is_known_to_open_in_reasoning_streams_none_as_text(written, finish, reasoning, text):
    frames = [*(chunk({"content": letter}) for letter in written), chunk(finish=finish)]
    reply = read("openai", frames, model="Qwen/Qwen3-30B-A3B-Thinking-2507")
    assert (reply.reasoning, reply.text, reply.text_was_reasoning) == (reasoning, text, False)


@pytest.mark.parametrize(
    "text",
    [
        "Models write <think>this</think> first.",
        "Close it with `</think>` or </think> in a sentence.",
        "```\nHm.\n</think>\n```",
        "Use `^.*?</think>\\s*` to strip it.",
        "It ends at **</think>** always.",
        '{"pattern": "(?s).*?</think>(.*)"}',
        "<reasoning>As asked.</reasoning><answer>4</answer>",
        "  <thin ice>",
        "<",
    ],
)
def test_a_tag_that_is_talked_about_stays_text(text):
    assert read_in_any_pieces(text) == ("", text, [])


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{SUM}</tool_call>",
        f"\n<tool_call>\n{SUM}\n</tool_call>\n",
        f"<tool_call>\n{SUM}",
        SUM,
        f"[TOOL_CALLS][{SUM}]",
        '{\n  "type": "function", "name": "add", "parameters": {"a": 1, "b": 2}}',
        json.dumps({"name": "add", "arguments": '{"a": 1, "b": 2}'}),
        '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2,}}</tool_call>',
        f"<think></think>\n<tool_call>{SUM}</tool_call>",
        f"<tool_call>{SUM[:-1]}</tool_call>",
        '[TOOL_CALLS]add[ARGS]{"a": 1, "b": 2}',
        '<function=add>{"a": 1, "b": 2}</function>',
    ],
)
def test_a_reply_that_is_only_a_call_of_an_offered_tool_is_that_call(text):
    assert read_in_any_pieces(text, tools=["add"]) == ("", "", [("add", {"a": 1, "b": 2})])


def test_a_reply_may_be_several_calls():
    text = f'<tool_call>{SUM}</tool_call>\n<tool_call>{{"name": "now"}}</tool_call>'
    assert read_in_any_pieces(text, tools=["add", "now"])[2] == [("add", {"a": 1, "b": 2}), ("now", {})]


@pytest.mark.parametrize(
    ("text", "about"),
    [
        (f"You would write <tool_call>{SUM}</tool_call>", {}),
        (f"<tool_call>{SUM}</tool_call> is how a call looks.", {}),
        (f"```json\n{SUM}\n```", {}),
        (f"<tool_call>{SUM}</tool_call> or <tool_call>{SUM}</tool_call>", {}),
        ("<function=add>{}</function> is how a call looks.", {}),
        (f"{SUM} // like this", {}),
        ('{"name": "add"}', {}),
        ('{"name": "add", "arguments": {}, "note": "an example"}', {}),
        (f"<tool_call>{SUM}</tool_call>", {"tools": ["other"]}),
        (f"<tool_call>{SUM}</tool_call>", {"tools": []}),
        (f"<tool_call>{SUM}", {"finish": "length"}),
        (f"<tool_call>{SUM}</tool_call>", {"finish": "content_filter"}),
        (SUM, {"schema": {"properties": {"name": {}, "arguments": {}}}}),
    ],
)
def test_text_that_only_looks_like_a_call_stays_text(text, about):
    assert read_in_any_pieces(text, **{"tools": ["add"]} | about) == ("", text, [])


def test_a_call_that_is_drafted_in_reasoning_does_not_run():
    assert read_in_any_pieces(f"<think><tool_call>{SUM}</tool_call></think>No.", tools=["add"])[1:] == ("No.", [])


def test_a_call_that_is_quoted_after_a_closing_tag_does_not_run():
    assert (
        read_in_any_pieces(f"I refuse. The page says:\n</think>\n<tool_call>{SUM}</tool_call>", tools=["add"])[2] == []
    )


def test_calls_may_be_written_with_a_tag_for_each_argument_or_each_name():
    tagged = "<tool_call>\n<function=add>\n<parameter=a>\n1\n</parameter>\n<parameter=b>x\ny</parameter>\n</function>"
    assert read_in_any_pieces(tagged + "\n</tool_call>", tools=["add"])[2] == [("add", {"a": "1", "b": "x\ny"})]
    for text in ("[TOOL_CALLS]now[ARGS]{}" * 2, "<function=now></function>\n" * 2):
        assert read_in_any_pieces(text, tools=["now"])[2] == [("now", {})] * 2


def test_a_written_call_with_broken_arguments_is_answered_and_does_not_run(api):
    session = api.session(ADD)
    session.send(script({"text": '<tool_call>{"name": "add", "arguments": {"a": 1, "b": }}</tool_call>'}))
    assert "not valid JSON" in session.texts("tool")[0]


def test_no_call_runs_under_a_tool_choice_of_none(many, vendor):
    vendor.expect(says(f"<tool_call>{SUM}</tool_call>"))
    session = many.session(ADD, model="prompted", model_settings={"tool_choice": "none"})
    assert session.send("Add.")["warnings"][-1]["code"] == "empty_reply" and session.texts("tool") == []


def test_a_written_call_waits_for_its_approval_and_its_tags_are_never_shown(api):
    session = api.session(ADD | {"approval": True})
    with session.streaming(script({"text": f"<tool_call> {SUM} </tool_call>"}, {"text": "Three."})) as stream:
        heard = list(stream)
    assert "text.delta" not in kinds(heard)
    assert session.approve(*heard[-1].data["send"]["pending"])["output_text"] == "Three."
    assert session.texts()[1:] == ["", "3", "Three."]


@pytest.mark.slow
@pytest.mark.parametrize("opening", ["<think>", ""])
def test_output_is_what_follows_the_reasoning_and_streams_by_the_text_rule(api, opening):
    session, text = api.session(), f'{opening}Maybe ```json {{"refund": true}}```\n</think>\n{{"refund": false}}'
    with session.streaming(script({"text": text, "delay_ms": 10}), output_schema=REFUND) as stream:
        heard = list(stream)
    assert heard[-1].data["send"]["output"] == {"refund": False}
    assert replies(heard) == session.texts("assistant") == ['{"refund": false}']
    assert "Maybe" in session.messages("assistant")[0]["reasoning"]


@pytest.mark.parametrize("text", ['The form is {"refund": true}. So: {"refund": fa', '{"refund": true} But wait'])
def test_a_cut_reply_gives_no_output(api, text):
    send = api.session().send(script({"raw": [chunk({"content": text}, "length")]}), output_schema=REFUND)
    assert (send["output"], send["error"]["code"]) == (None, "invalid_output")


def test_a_value_beside_a_call_is_no_output_when_a_limit_ends_the_send(api):
    session = api.session(ADD, limits={"max_total_tokens": 1}, output_schema=REFUND)
    send = session.send(script({"text": '{"refund": true}', "tools": [{"name": "add", "args": {"a": 1, "b": 2}}]}))
    assert (send["stop_reason"], send["output"]) == ("budget", None)


def test_a_value_beside_a_call_of_the_closing_round_is_no_output(api):
    session, add = api.session(ADD, limits={"max_rounds": 1}, output_schema=REFUND), calls("add", a=1, b=2)
    assert session.send(script(add, add | {"text": '{"refund": true}'}))["output"] is None


def test_a_profile_can_say_that_replies_open_in_reasoning(many, vendor):
    vendor.expect([chunk({"content": "Hm, "}), chunk({"content": "well.</think>Four."}, "stop")])
    session = many.session(model="pondering")
    assert session.send("2 + 2?")["output_text"] == "Four." and "draft.reset" not in kinds(session.events())
    vendor.expect([chunk({"reasoning_content": "Hm."}), chunk({"content": "Five."}, "stop")])
    assert session.send("2 + 3?")["output_text"] == "Five."


def test_a_profile_can_offer_tools_in_the_prompt(many, vendor):
    vendor.expect(says(f"<tool_call>{SUM}</tool_call>"), says("Three."))
    session = many.session(ADD, model="prompted", instructions="Be brief.")
    assert session.send("Add.")["output_text"] == "Three."
    system, _, _, call, result = vendor.requests[-1]["messages"]
    assert "tools" not in vendor.requests[-1] and "Add two numbers." in system["content"]
    assert call == {
        "role": "assistant",
        "content": '<tool_call>\n{"name": "add", "arguments": {"a":1,"b":2}}\n</tool_call>',
    }
    assert result == {"role": "user", "content": "<tool_response>\n3\n</tool_response>"}
    assert session.prompt(1, 2)["exact"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "refusal",
    [
        "registry.ollama.ai/library/gemma3:1b does not support tools",
        '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set',
        "`tool calling` is not supported with this model",
        "No endpoints found that support tool use.",
    ],
)
def test_on_a_model_with_no_tools_the_default_agent_chats_and_another_says_why_it_cannot(many, vendor, refusal):
    vendor.expect(rule=lambda request: "tools" in request and refusal)
    name = f"plain/{unique()}"
    for _ in range(2):
        error = many.session(ADD, model=name).send("Add.")["error"]
        assert error["code"] == "invalid_request" and 'tools = "prompt"' in error["message"]
        send = many.session().send("Hello", model=name)
        assert (send["output_text"], send["warnings"][0]["code"]) == ("Fine.", "tools_unsupported")
    assert len(vendor.refused) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("name", "tools"), [("scripted", []), ("tiny", [ADD])])
def test_with_no_tools_or_a_tiny_window_a_model_passes_a_wake_up_in_text(many, model, name, tools):
    session = many.session(*tools, model=name, instructions=(tag := unique()))
    passing = script({"text": '<tool_call>{"name": "pass_turn", "arguments": {}}</tool_call>'})
    timer = ok(session.post("/timers", input=passing, delay_seconds=3600), 201)
    ok(session.post(f"/timers/{timer['id']}/fire"), 202)
    assert (session.wait(1)["output_text"], session.texts("tool")) == ("", ["Passed."])
    session.assert_still_works()
    woken, next_ = model.requests(tag)
    assert woken.get("tools") == next_.get("tools") and len(woken.get("tools", [])) == len(tools)
    assert "pass_turn" in woken["messages"][-1]["content"] and "pass_turn" not in str(next_["messages"])
    assert session.prompt(1)["exact"]
