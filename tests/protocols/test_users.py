"""A chat's session is continued only for its own user."""

import pytest

from tests.protocols.test_chats import Chat, ui
from tests.support.client import ok, problem
from tests.support.model import calls, script, unique


def said(text):
    return {"role": "user", "content": text}


SAYS = {
    "completion": lambda chat, text, /, **body: chat.completion(said(text), **body),
    "response": lambda chat, text, /, **body: chat.response(said(text), **body),
    "ai_sdk": lambda chat, text, /, **body: chat.ai_sdk(ui("user", text), **body),
    "ag_ui": lambda chat, text, /, **body: chat.ag_ui(said(text), forwardedProps=body),
}


@pytest.fixture
def open_webui(api, agent):
    """Posts as Open WebUI does, and returns the id of the session that answered."""

    def post(chat_id, user, text):
        headers = {"X-OpenWebUI-Chat-Id": chat_id} | ({"X-OpenWebUI-User-Id": user} if user else {})
        response = api.post("/chat/completions", json={"model": agent, "messages": [said(text)]}, headers=headers)
        return ok(response) and response.headers["everloop-session"]

    return post


@pytest.mark.parametrize("chat_id", ["local", "local:undefined", "temporary:Zq3x", "channel:7"])
def test_a_temporary_chat_of_open_webui_names_no_session(open_webui, model, chat_id):
    first, second = unique(), unique()
    assert open_webui(chat_id, None, first) != open_webui(chat_id, None, second)
    assert first not in str(model.requests(second))


def test_each_user_of_open_webui_keeps_their_own_session_under_one_chat_id(open_webui, api):
    chat_id = unique()
    ann, bob = (open_webui(chat_id, user, "Hello") for user in ("ann", "bob"))
    assert [open_webui(chat_id, user, "Again") for user in ("ann", "bob")] == [chat_id, bob]
    assert [ok(api.get(f"/sessions/{id_}"))["user"] for id_ in (ann, bob)] == ["ann", "bob"]


@pytest.mark.parametrize("protocol", SAYS)
def test_a_session_is_never_continued_for_another_user_or_for_none(api, agent, protocol):
    say, anns, nobodys = SAYS[protocol], Chat(api, agent), Chat(api, agent)
    say(anns, "one", user="ann").raise_for_status()
    say(nobodys, "one").raise_for_status()
    for chat, body in ((anns, {"user": "bob"}), (anns, {}), (nobodys, {"user": "ann"})):
        problem(say(chat, "intruder", **body), 409, "user_mismatch")
    say(anns, "two", user="ann").raise_for_status()
    assert (anns.texts("user"), nobodys.texts("user")) == (["one", "two"], ["one"])


def test_no_other_way_to_find_a_session_crosses_users(api, agent):
    def respond(user, input_, headers=None, **body):
        return api.post("/responses", json={"model": agent, "user": user, "input": input_, **body}, headers=headers)

    text, key, tools = script(calls("pick")), {"Idempotency-Key": unique()}, [{"type": "function", "name": "pick"}]
    first = ok(respond("ann", text, key, tools=tools))
    result = {"type": "function_call_output", "call_id": first["output"][0]["call_id"], "output": "a"}
    thread = {"threadId": first["conversation"]["id"], "runId": "1", "user": "bob"}
    for response in (
        respond("bob", "Hello", previous_response_id=first["id"]),
        respond("bob", [result]),
        api.post(f"/ag-ui/{agent}", json=thread),
    ):
        problem(response, 409, "user_mismatch")
    assert respond("bob", text, key, tools=tools).status_code == 409
    assert ok(respond("ann", [result]))["status"] == "completed"


def test_history_is_not_brought_into_another_users_empty_session(api, agent):
    chat = Chat(api, agent)
    api.session(session={"id": chat.id, "agent": agent, "user": "ann"})
    history = said("Mine"), {"role": "assistant", "content": "Yes"}, said("Again")
    problem(chat.completion(*history, user="bob"), 409, "user_mismatch")
    assert chat.texts() == []
