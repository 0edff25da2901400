"""A chat client's message does not end a wake-up's wait, and the client can answer a call that has been deferred."""

import pytest

from tests.loop.children.test_deferral import ASK_USER, fire, let_time_pass, new_timer, pending_ids, wake
from tests.loop.children.test_tasks import told
from tests.protocols.test_chats import Chat, chunks, text, ui
from tests.support.client import ok
from tests.support.model import calls, script, unique

pytestmark = pytest.mark.slow

SAY = {
    "ai_sdk": lambda chat, said: text(chat.ai_sdk(ui("user", said))),
    "ag_ui": lambda chat, said: text(chat.ag_ui({"id": unique(), "role": "user", "content": said})),
    "completion": lambda chat, said: str(ok(chat.completion({"role": "user", "content": said}))),
    "response": lambda chat, said: str(ok(chat.response({"role": "user", "content": said}))),
}


def chat_with(api, *tools):
    chat = Chat(api, "default")
    api.session(*tools, session={"id": chat.id})
    return chat


def make_way(service, chat):
    index = fire(chat, new_timer(chat))
    let_time_pass(service, chat, 300)
    chat.wait(index)


@pytest.mark.parametrize("protocol", SAY)
@pytest.mark.parametrize("call", [calls("act"), calls("ask_user", question="Now?")], ids=["approval", "question"])
def test_a_message_is_answered_and_leaves_a_wake_ups_call_pending(api, model, protocol, call):
    chat = chat_with(api, model.endpoint().tool(approval=True), ASK_USER)
    (asked,) = wake(chat, call)["pending"]
    assert "Morning." in SAY[protocol](chat, script({"text": "Morning."}))
    assert pending_ids(chat) == [asked["tool_call_id"]]


def test_regenerating_keeps_a_wake_ups_reply_and_its_approval(api, model):
    chat, asking = chat_with(api, model.endpoint().tool(approval=True)), ui("user", "Hello.")
    chunks(chat.ai_sdk(asking))
    (asked,) = wake(chat, {"text": "Shall I pay?", **calls("act")})["pending"]
    chunks(chat.ai_sdk(asking, trigger="regenerate-message"))
    assert [message["metadata"]["sendIndex"] for message in chat.ui_messages()] == [2, 3, 3]
    assert chat.texts("assistant")[0] == "Shall I pay?" and pending_ids(chat) == [asked["tool_call_id"]]


def test_use_chat_approves_a_deferred_call_and_gets_the_reply_even_twice(api, model, service):
    act = model.endpoint()
    chat = chat_with(api, act.tool(approval=True))
    chunks(chat.ai_sdk(ui("user", script(calls("act")))))
    messages = chat.ui_messages()
    make_way(service, chat)
    part = messages[-1]["parts"][-1]
    part |= {"state": "approval-responded", "approval": part["approval"] | {"approved": True}}
    first, second = chat.ai_sdk(*messages), chat.ai_sdk(*messages)
    assert text(first) == text(second) == chat.get("/sends/3")["output_text"] != ""
    assert [c["toolCallId"] for c in chunks(first) if c["type"] == "tool-output-available"] == [part["toolCallId"]]
    assert len(act.calls()) == 1


def test_ag_ui_resumes_a_deferred_interrupt(api, model, service):
    act = model.endpoint()
    chat, asking = (
        chat_with(api, act.tool(approval=True)),
        {"id": "u1", "role": "user", "content": script(calls("act"))},
    )
    (interrupt,) = chunks(chat.ag_ui(asking))[-1]["outcome"]["interrupts"]
    make_way(service, chat)
    answer = {"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}
    assert text(chat.ag_ui(asking, {"role": "assistant"}, resume=[answer])) == chat.get("/sends/3")["output_text"] != ""
    assert len(act.calls()) == 1


def test_an_openai_client_returns_the_result_of_its_own_tool_after_the_send_was_deferred(api, service):
    chat, asking = Chat(api, "default"), {"role": "user", "content": script(calls("locate"))}
    tools = [{"type": "function", "function": {"name": "locate", "parameters": {"type": "object"}}}]
    called = ok(chat.completion(asking, tools=tools))["choices"][0]["message"]
    make_way(service, chat)
    result = {"role": "tool", "tool_call_id": called["tool_calls"][0]["id"], "content": "In Lyon."}
    reply = ok(chat.completion(asking, called, result, tools=tools))["choices"][0]
    assert reply["message"]["content"] == chat.get("/sends/3")["output_text"] and told(chat)[0].endswith("In Lyon.")
