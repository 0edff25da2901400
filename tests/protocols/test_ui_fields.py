"""What assistant-ui and CopilotKit put in a request is obeyed or refused."""

import pytest

from tests.protocols.test_chats import PIXEL, Chat, chunks, ui
from tests.protocols.test_users import SAYS, said
from tests.support.client import Api, ok, problem
from tests.support.model import calls, script, unique

PICK = [{"name": "pick"}]
PIXEL_DATA = PIXEL.partition(",")[2]
BINARY = {"type": "binary", "mimeType": "image/png"}
IMAGE = {"type": "image", "source": {"type": "data", "mimeType": "image/png", "value": PIXEL_DATA}}


@pytest.fixture
def chat(api, agent):
    return Chat(api, agent)


@pytest.fixture
def users_chat(api, service, agent):
    return Chat(Api(service.url, ok(api.post("/tokens", json={"user": "ann", "agents": [agent]}), 201)["token"]), agent)


def instructions(model, text):
    return model.requests(text)[0]["messages"][0]["content"]


def test_assistant_uis_system_is_added_to_the_instructions(chat, users_chat, model):
    chunks(chat.ai_sdk(ui("user", text := unique()), system="Speak French.", tools={}))
    assert "Be brief.\n\nSpeak French." in instructions(model, text)
    problem(users_chat.ai_sdk(ui("user", "Hello"), system="Speak French."), 403, "operators_only")


def test_ag_uis_state_is_added_to_the_instructions_unless_it_is_empty(chat, users_chat, model):
    chunks(chat.ag_ui(said(text := unique()), state={"cart": ["oolong"]}))
    assert "oolong" in instructions(model, text)
    problem(users_chat.ag_ui(said("Hello"), state={"cart": ["oolong"]}), 403, "operators_only")
    chunks(users_chat.ag_ui(said("Hello"), state={}))


@pytest.mark.parametrize(
    ("parts", "url"),
    [
        ([BINARY | {"data": PIXEL_DATA}], PIXEL),
        ([BINARY | {"url": PIXEL}], PIXEL),
        ([BINARY | {"url": "https://shop.example/a.png"}], "https://shop.example/a.png"),
        ([IMAGE, BINARY | {"data": PIXEL_DATA}], PIXEL),
    ],
)
def test_an_image_in_a_binary_part_reaches_the_model_once(chat, model, parts, url):
    chunks(chat.ag_ui(said([{"type": "text", "text": (text := unique())}, *parts])))
    content = model.requests(text)[0]["messages"][-1]["content"]
    assert [part["image_url"]["url"] for part in content if part["type"] == "image_url"] == [url]


def test_a_binary_parts_id_names_an_upload(api, chat, model):
    ok(api.post("/sessions", json={"id": chat.id, "agent": chat.agent}), 201)
    upload = ok(api.post(f"{chat.path}/files", files={"file": ("a.txt", text := unique(), "text/plain")}), 201)
    chunks(chat.ag_ui(said([{"type": "binary", "mimeType": "text/plain", "id": upload["id"]}])))
    assert model.requests(text)
    assert "data, a url or an id" in problem(chat.ag_ui(said([BINARY])), 422, "invalid_request")["detail"]


def test_no_part_of_a_front_end_tools_result_is_dropped(chat):
    events = chunks(chat.ag_ui(said(script(calls("pick"), {"text": "Done."})), tools=PICK))
    result = {"id": "r", "role": "tool", "toolCallId": next(e["toolCallId"] for e in events if "toolCallId" in e)}
    assert "only text" in problem(chat.ag_ui(result | {"content": [IMAGE]}), 422, "invalid_request")["detail"]
    chunks(chat.ag_ui(result | {"content": "a.txt", "error": "The second file is locked."}, tools=PICK))
    assert chat.texts("tool") == ["a.txt\n\nThe second file is locked."]


@pytest.mark.parametrize(
    ("protocol", "fields"),
    [
        ("ai_sdk", {"config": {"modelName": "other-8k"}, "callSettings": {"temperature": 0, "topP": 0.5}}),
        ("ai_sdk", {"model": "other-8k", "temperature": 0, "top_p": 0.5}),
        ("ag_ui", {"model": "other-8k", "temperature": 0, "topP": 0.5}),
    ],
)
def test_a_front_end_chooses_the_model_and_its_settings(chat, model, protocol, fields):
    chunks(SAYS[protocol](chat, text := unique(), **fields))
    (request,) = model.requests(text)
    assert (request["model"], request["temperature"], request["top_p"]) == ("other-8k", 0, 0.5)


@pytest.mark.parametrize("protocol", ["ai_sdk", "ag_ui"])
def test_an_end_user_chooses_only_a_model_that_the_agent_lists(api, users_chat, model, protocol):
    ok(api.put(f"/agents/{users_chat.agent}", json={"models": ["other-8k"]}))
    assert SAYS[protocol](users_chat, "Hello", model="dear-8k").status_code == 403
    problem(SAYS[protocol](users_chat, "Hello", temperature=2), 403, "operators_only")
    chunks(SAYS[protocol](users_chat, text := unique(), model="other-8k"))
    assert model.requests(text)[0]["model"] == "other-8k"


def test_a_choice_of_provider_is_refused(chat):
    for fields in ({"providerOptions": {"openai": {}}}, {"config": {"baseUrl": "https://llm.example"}}, {"model": {}}):
        problem(chat.ai_sdk(ui("user", "Hello"), **fields), 422, "invalid_request")
