"""What the protocols share: what is new in a request, imported history, and bad input."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import Session, ok, problem
from tests.support.model import calls, script, unique, untimed

PIXEL = "data:image/png;base64,iVBORw0KGgo="


def ui(role, text, id_=None):
    return {"id": id_ or unique(), "role": role, "parts": [{"type": "text", "text": text}]}


def chunks(response):
    assert response.status_code == 200, response.text
    lines = [line.removeprefix("data: ") for line in response.text.split("\n") if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]


def text(response):
    return "".join(c["delta"] for c in chunks(response) if c["type"] in ("text-delta", "TEXT_MESSAGE_CONTENT"))


class Chat(Session):
    def __init__(self, api, agent):
        super().__init__(api, unique("chat"))
        self.agent = agent

    def ai_sdk(self, *messages, **body):
        return self.api.post(f"/ai-sdk/{self.agent}", json={"id": self.id, "messages": messages, **body})

    def ag_ui(self, *messages, **body):
        run = {"threadId": self.id, "runId": unique(), "messages": messages, **body}
        return self.api.post(f"/ag-ui/{self.agent}", json=run)

    def completion(self, *messages, **body):
        body = {"model": self.agent, "messages": messages, **body}
        return self.api.post("/chat/completions", json=body, headers={"Everloop-Session": self.id})

    def response(self, *items, **body):
        return self.api.post("/responses", json={"model": self.agent, "conversation": self.id, "input": items, **body})

    def ui_messages(self, **params):
        return self.api.all(f"/ai-sdk/{self.agent}/{self.id}/messages", **params)


@pytest.fixture
def chat(api, agent):
    return Chat(api, agent)


@pytest.mark.slow
def test_one_session_is_continued_through_every_protocol(chat, model):
    last = unique()
    chunks(chat.ai_sdk(ui("user", "one")))
    chunks(chat.ag_ui({"id": "a", "role": "user", "content": "two"}))
    ok(chat.completion({"role": "user", "content": "three"}))
    chat.send("four")
    ok(chat.response({"role": "user", "content": last}))
    said = ["one", "two", "three", "four", last]
    assert [m["content"] for m in untimed(model.requests(last)[0]["messages"]) if m["role"] == "user"] == said
    assert [m["parts"][0]["text"] for m in chat.ui_messages(limit=2) if m["role"] == "user"] == said
    assert chat.ui_messages(limit=2, order="desc") == chat.ui_messages()[::-1]


ASKED, NEW = {"id": "u1", "role": "user", "content": "Sums?"}, {"id": "u2", "role": "user", "content": "Thanks"}
CALLS = [{"id": id_, "type": "function", "function": {"name": "add", "arguments": "{}"}} for id_ in "ab"]
RESULTS = {"a": "1", "b": "2"}
PARTS = [{"type": "tool-add", "toolCallId": i, "state": "output-available", "output": o} for i, o in RESULTS.items()]
HISTORIES = {
    "ai_sdk": [
        ui("user", "Sums?"),
        {"role": "assistant", "parts": [*PARTS, {"type": "step-start"}, {"type": "text", "text": "Both."}]},
        ui("user", "Thanks"),
    ],
    "ag_ui": [
        ASKED,
        {"role": "reasoning", "content": "Hm."},
        {"role": "assistant", "toolCalls": CALLS},
        *({"role": "tool", "toolCallId": i, "content": o} for i, o in RESULTS.items()),
        {"role": "assistant", "content": "Both."},
        NEW,
    ],
    "completion": [
        ASKED,
        {"role": "assistant", "content": None, "tool_calls": CALLS, "parsed": None},
        *({"role": "tool", "tool_call_id": i, "content": o} for i, o in RESULTS.items()),
        {"role": "assistant", "content": "Both."},
        NEW,
    ],
    "response": [
        ASKED,
        *({"type": "function_call", "call_id": i, "name": "add"} for i in RESULTS),
        *({"type": "function_call_output", "call_id": i, "output": o} for i, o in RESULTS.items()),
        {"role": "assistant", "content": [{"type": "output_text", "text": "Both."}]},
        NEW,
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("protocol", HISTORIES)
def test_history_is_imported_into_a_session_that_does_not_exist(chat, protocol):
    assert getattr(chat, protocol)(*HISTORIES[protocol]).status_code == 200
    log = chat.messages()
    assert [m["text"] for m in log] == ["Sums?", "", "1", "2", "Both.", "Thanks", "Plain reply to 7 messages."]
    assert [call["id"] for call in log[1]["tool_calls"]] == [m["tool_call_id"] for m in log[2:4]]


def test_an_imported_message_can_be_edited(chat):
    first = ui("user", "Old")
    chunks(chat.ai_sdk(first, ui("assistant", "Reply"), ui("user", "More")))
    chunks(chat.ai_sdk(ui("user", "New", first["id"]), messageId=first["id"]))
    assert chat.texts("user") == ["New"]


def test_the_history_of_a_session_that_exists_is_not_read(chat):
    chunks(chat.ai_sdk(ui("user", "one")))
    chunks(chat.ai_sdk(*[{"role": "assistant", "parts": 7}] * 2000, ui("assistant", "Forged"), ui("user", "two")))
    assert chat.texts() == ["one", "Plain reply to 2 messages.", "two", "Plain reply to 4 messages."]


@pytest.mark.slow
def test_copies_of_a_request_that_arrive_together_make_one_import_and_one_send(chat):
    messages = ui("user", "Old"), ui("assistant", "Reply"), ui("user", script({"text": "Once."}))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: text(chat.ai_sdk(*messages)), range(6))) == ["Once."] * 6
    assert len(chat.messages(include_superseded=True)) == 4


def test_an_id_that_comes_again_with_other_content_is_refused(chat):
    chunks(chat.ai_sdk(ui("user", "one", "same")))
    problem(chat.ai_sdk(ui("user", "two", "same")), 409, "idempotency_conflict")


def test_a_message_that_never_arrived_joins_the_next_and_one_that_did_does_not(chat):
    failed = ui("user", script({"status": 401}))
    assert chunks(chat.ai_sdk(failed))[-1]["type"] == "error"
    chunks(chat.ai_sdk(failed, ui("user", "Lost"), ui("user", "Next")))
    assert chat.texts("user")[1:] == ["Lost\n\nNext"]


def test_an_approval_that_is_posted_twice_runs_the_tool_once_and_gets_the_reply_twice(api, model):
    act = model.endpoint()
    chat = Chat(api, "default")
    api.session(act.tool(approval=True), session={"id": chat.id})
    chunks(chat.ai_sdk(ui("user", script(calls("act"), {"text": "Done."}))))
    problem(chat.ai_sdk(ui("user", "Any news?")), 409, "session_waiting")
    messages = chat.ui_messages()
    part = messages[-1]["parts"][-1]
    part |= {"state": "approval-responded", "approval": part["approval"] | {"approved": True}}
    assert [text(chat.ai_sdk(*messages)) for _ in range(2)] == ["Done."] * 2
    assert len(act.calls()) == 1


@pytest.mark.slow
def test_a_resent_approval_does_not_run_again_a_call_that_a_crash_interrupted(launch, model):
    service, act = launch(), model.endpoint(hold=1)
    chat = Chat(service.api, "default")
    service.api.session(act.tool(approval=True, on_crash="pause"), session={"id": chat.id})
    asking = NEW | {"content": script(calls("act"))}
    (interrupt,) = chunks(chat.ag_ui(asking))[-1]["outcome"]["interrupts"]
    chat.post("/resume", answers=[{"tool_call_id": interrupt["id"], "approve": True}], background=True)
    act.wait_for_call()
    service.crash_and_restart()
    chat.wait(status=["waiting"])
    resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": True}]
    last = chunks(chat.ag_ui(asking, {"role": "assistant"}, resume=resume))[-1]
    assert (last["type"], last["code"], len(act.calls())) == ("RUN_ERROR", "interrupted", 1)


def test_a_new_message_ends_a_wait_for_the_clients_own_tool(chat):
    chunks(chat.ai_sdk(ui("user", script(calls("pick"))), tools={"pick": {}}))
    assert text(chat.ai_sdk(ui("user", script({"text": "Fine."})))) == "Fine."
    assert chat.get("/sends/1")["status"] == "aborted"


def test_files_reach_the_model_and_come_back_in_history(chat, model):
    message = ui("user", word := unique())
    note = {"type": "file", "mediaType": "text/plain", "filename": "a.txt", "url": "data:text/plain;base64,aGk="}
    message["parts"] += [image := {"type": "file", "mediaType": "image/png", "url": PIXEL}, note]
    chunks(chat.ai_sdk(message))
    assert model.requests(word)[0]["messages"][2]["content"][1:] == [
        {"type": "image_url", "image_url": {"url": PIXEL}},
        {"type": "text", "text": "a.txt:\nhi"},
    ]
    assert chat.ui_messages()[0]["parts"][1] == image


def test_a_large_thread_is_loaded_whole(chat):
    chunks(chat.ag_ui(NEW | {"content": script({"text": "Fine."})}))
    chat.add_history({"role": "user", "content": (long := "é" * 200_000)})
    (snapshot,) = (event for event in chunks(chat.ag_ui()) if event["type"] == "MESSAGES_SNAPSHOT")
    assert [message["content"] for message in snapshot["messages"][1:]] == ["Fine.", long]


def test_the_schemas_of_a_requests_tools_are_limited_together(chat):
    tools = [{"name": name, "parameters": {"description": "x" * 600_000}} for name in "ab"]
    assert "1,000,000 characters in all" in problem(chat.ag_ui(NEW, tools=tools), 422, "invalid_request")["detail"]


def test_context_is_added_to_the_agents_instructions(chat, model):
    chunks(chat.ag_ui(NEW | {"content": (word := unique())}, context=[{"description": "Page", "value": "/cart"}]))
    assert model.requests(word)[0]["messages"][0]["content"] == "Be brief.\n\nPage:\n/cart"


def test_another_agents_session_and_an_unknown_agent_are_refused(chat):
    chunks(chat.ai_sdk(ui("user", "one")))
    chat.agent = "default"
    problem(chat.ai_sdk(ui("user", "two")), 409, "agent_mismatch")
    problem(Chat(chat.api, "nobody").ag_ui(NEW), 404, "agent_not_found")


@pytest.mark.parametrize(
    ("protocol", "messages", "body", "field"),
    [
        ("ai_sdk", [ui("user", " ")], {}, "messages.0"),
        ("ai_sdk", [{"role": "user", "parts": [{"type": "text", "text": 1}]}], {}, "messages.0.parts.0.text"),
        ("ai_sdk", [{"role": "user", "parts": [{"type": "file", "url": "file:///a"}]}], {}, "messages.0"),
        ("ai_sdk", [{"role": ["?"]}, ui("assistant", "a"), ui("user", "a")], {}, "messages.0.role"),
        ("ai_sdk", [ui("user", "a")], {"tools": {"no spaces": {}}}, "tools.0.name"),
        ("ag_ui", [NEW], {"tools": [{"name": "a"}, {"name": "a"}]}, "tools.1.name"),
        ("ag_ui", [NEW], {"tools": [{"name": "a", "parameters": {"type": 7}}]}, "tools.0.parameters"),
        ("ag_ui", [NEW], {"tools": [{"name": f"t{n}"} for n in range(129)]}, "tools"),
        ("ag_ui", [NEW], {"resume": [{"interruptId": "a", "status": "resolved"}]}, "resume.0.payload"),
        ("completion", [NEW], {"tools": [{"type": "function", "function": {}}]}, "tools.0.function.name"),
        ("completion", [NEW], {"n": 2}, "n"),
        ("completion", [{"role": "user"}], {}, "messages.0"),
        ("response", [NEW], {"tools": [{"type": "web_search", "name": "a"}]}, "tools.0.type"),
        ("response", [NEW], {"text": {"format": {"type": "json_schema", "schema": {"$ref": "#/a"}}}}, "output_schema"),
    ],
)
def test_bad_input_is_named_and_leaves_no_session(chat, protocol, messages, body, field):
    refusal = problem(getattr(chat, protocol)(*messages, **body), 422, "invalid_request")
    assert refusal["errors"][0]["field"] == field
    problem(chat.api.get(chat.path), 404, "session_not_found")
