"""Every way in reads a file alike."""

import pytest

from tests.protocols.test_chats import Chat
from tests.support.client import ok, problem
from tests.support.media import data_url, encoded, text_part
from tests.support.model import unique, untimed
from tests.support.waiting import until

TABLE = "名称,12\n"
# Windows calls a CSV file this.
EXCEL = "application/vnd.ms-excel"


def parts(data):
    return [{"type": "file", "file": {"filename": "a.csv", "file_data": data_url(data, EXCEL)}}]


def by_upload(chat, data):
    response = chat.api.post(f"{chat.path}/files", files={"file": ("a.csv", data, EXCEL)})
    if response.is_error:
        return response
    return chat.post("/sends", input=[{"type": "file", "file": {"file_id": response.json()["id"]}}])


def by_send(chat, data):
    return chat.post("/sends", input=parts(data))


def by_timer(chat, data):
    return chat.post("/timers", input=parts(data), delay_seconds=0.01)


def by_history(chat, data):
    messages = [{"role": "user", "content": parts(data)}, {"role": "assistant", "content": "Got it."}]
    response = chat.post("/messages", messages=messages)
    return response if response.is_error else chat.post("/sends", input="And?")


def by_use_chat(chat, data):
    part = {"type": "file", "mediaType": EXCEL, "filename": "a.csv", "url": data_url(data, EXCEL)}
    return chat.ai_sdk({"id": unique(), "role": "user", "parts": [part]})


def by_ag_ui(chat, data):
    source = {"type": "data", "mimeType": EXCEL, "value": encoded(data)}
    part = {"type": "document", "source": source, "metadata": {"filename": "a.csv"}}
    return chat.ag_ui({"id": unique(), "role": "user", "content": [part]})


def by_ag_ui_binary(chat, data):
    part = {"type": "binary", "mimeType": EXCEL, "data": encoded(data), "filename": "a.csv"}
    return chat.ag_ui({"id": unique(), "role": "user", "content": [part]})


def by_completion(chat, data):
    return chat.completion({"role": "user", "content": parts(data)})


def by_response(chat, data):
    return chat.response({"role": "user", "content": [{"type": "input_file", **parts(data)[0]["file"]}]})


every_way = pytest.mark.parametrize(
    "way",
    [by_upload, by_send, by_timer, by_history, by_use_chat, by_ag_ui, by_ag_ui_binary, by_completion, by_response],
)


@pytest.fixture
def chat(api, agent):
    chat = Chat(api, agent)
    ok(api.post("/sessions", json={"id": chat.id, "agent": agent}), 201)
    return chat


@pytest.mark.slow
@every_way
def test_a_text_file_reaches_the_model_as_text_without_its_byte_order_mark(chat, model, way):
    text = TABLE + (marker := unique())
    assert way(chat, text.encode("utf-8-sig")).is_success
    until(lambda: model.requests(marker))
    shown = f"a.csv:\n{text}"
    content = untimed(model.requests(marker)[0]["messages"])[1]["content"]
    assert (content if isinstance(content, str) else content[0]["text"]) == shown


@pytest.mark.slow
@every_way
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TABLE.encode("gbk"), "a.csv: a text file must be in UTF-8, and byte 0 is not"),
        (TABLE.encode("utf-16"), "a.csv: a text file must be in UTF-8, and byte 0 is not"),
        ("a,12".encode("utf-16-le"), "a.csv: a text file must be in UTF-8, and this is full of control bytes"),
        (b"", "the file is empty"),
    ],
    ids=["gbk", "utf-16", "utf-16 with no mark", "empty"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(chat, way, data, cause):
    assert cause in problem(way(chat, data), 422, "invalid_request")["detail"]
    assert chat.messages() == []


def test_file_data_that_is_not_base64_is_refused(chat):
    part = {"type": "file", "file": {"file_data": "Hello, world!"}}
    assert "not base64" in problem(chat.post("/sends", input=[part]), 422, "invalid_request")["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("point", ["send.start", "round.start"])
def test_a_file_from_a_hook_is_read_as_any_other(api, model, point):
    def send(data):
        return api.session(hooks=[model.answering(input=parts(data)).hook(point)]).send("Hello.")

    send((marker := unique()).encode())
    assert model.requests(marker)[0]["messages"][1]["content"] == [text_part(f"a.csv:\n{marker}")]
    error = send(TABLE.encode("gbk"))["error"]
    assert error["code"] == "hook_failed" and "must be in UTF-8" in error["message"]
