"""What assistant-ui and CopilotKit put in a request is obeyed or refused."""

import pytest

from tests.protocols.test_chats import PIXEL, Chat, chunks, ui
from tests.protocols.test_users import said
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
