"""The files of a reply, as OpenAI's SDK reads them. `clients/` checks `useChat` and AG-UI with their own packages."""

import json
import re

import httpx
import openai
import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import ResponseOutputText

from tests.features.files.reports import REPORT, TABLE, asks_for_report, names
from tests.support.client import Session, ok
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until

ODD_NAME = "Zoë's [draft](x)_1.csv"
SCHEMA = {"type": "object", "properties": {"total": {"type": "integer"}}}


def opened(url):
    return httpx.get(url, trust_env=False, timeout=40).content


def respond(client, streams, **request):
    if not streams:
        return client.responses.create(**request)
    with client.responses.stream(**request) as stream:
        added = [event.annotation for event in stream if event.type == "response.output_text.annotation.added"]
        response = stream.get_final_response()
    assert [each.to_dict() for each in added] == [each.to_dict() for each in last_text(response).annotations]
    return response


def last_text(response):
    return ResponseOutputText.model_validate(response.output[-1].content[0].to_dict())


@pytest.mark.parametrize("streams", [False, True])
def test_a_response_cites_a_file_that_the_sdk_downloads_and_the_conversation_goes_on(client, agent, streams):
    history = [{"role": "user", "content": asks_for_report(name=ODD_NAME)}]
    response = respond(client, streams, model=agent, input=history)
    text = last_text(response)
    [cited] = text.annotations
    link = re.fullmatch(r"\[Zoë's \\\[draft\\]\(x\)\\_1\.csv]\((.+)\)", text.text[cited.start_index : cited.end_index])
    assert (cited.type, cited.filename) == ("container_file_citation", ODD_NAME)
    assert response.output_text == f"Here it is.\n\n{link[0]}"
    content = client.containers.files.content.retrieve(cited.file_id, container_id=cited.container_id)
    assert content.read() == opened(link[1]) == TABLE
    with pytest.raises(openai.NotFoundError):
        client.containers.files.content.retrieve("file_0", container_id=cited.container_id)

    history += [*(item.to_dict() for item in response.output), {"role": "user", "content": "Thanks."}]
    assert client.responses.create(model=agent, input=history).conversation.id == response.conversation.id


def test_a_conversations_item_cites_its_file(client, agent):
    conversation = client.conversations.create().id
    [cited] = last_text(
        client.responses.create(model=agent, input=asks_for_report(), conversation=conversation)
    ).annotations
    [listed] = client.conversations.items.list(conversation).data[0].content[0].annotations
    assert (listed.container_id, listed.file_id) == (cited.container_id, cited.file_id)


@pytest.mark.parametrize("streams", [False, True])
def test_a_completion_links_to_its_files_and_the_conversation_goes_on(client, api, agent, streams):
    steps = {"text": "Making them.", **calls("make_report", count=2)}, {"text": "Here."}
    history = [{"role": "user", "content": script(*steps)}]
    if streams:
        with client.chat.completions.stream(model=agent, messages=history) as stream:
            completion = stream.get_final_completion()
    else:
        completion = client.chat.completions.create(model=agent, messages=history)
    message = ChatCompletion.model_validate(completion.to_dict()).choices[0].message
    cited = [annotation.url_citation for annotation in message.annotations]
    links = [f"[report.csv]({each.url})" for each in cited]
    assert message.content == "\n\n".join(["Making them.", "Here.", *links])
    assert [message.content[each.start_index : each.end_index] for each in cited] == links
    assert [opened(each.url) for each in cited] == [TABLE, TABLE]

    history += [message.to_dict(), {"role": "user", "content": "Thanks."}]
    following = client.chat.completions.with_raw_response.create(model=agent, messages=history)
    assert completion.id.endswith(following.headers["everloop-session"])


def test_structured_output_gets_annotations_and_no_links_in_its_text(client, agent):
    asked, shape = script(calls("make_report"), {"text": '{"total": 3}'}), {"name": "total", "schema": SCHEMA}
    response = respond(client, True, model=agent, input=asked, text={"format": {"type": "json_schema", **shape}})
    assert (json.loads(response.output_text), last_text(response).annotations[0].filename) == (
        {"total": 3},
        "report.csv",
    )
    request = {"messages": [{"role": "user", "content": asked}], "response_format": {"type": "json_object"}}
    message = client.chat.completions.create(model=agent, **request).choices[0].message
    assert (json.loads(message.content), opened(message.annotations[0].url_citation.url)) == ({"total": 3}, TABLE)


def test_a_failed_replys_file_is_still_shown_to_use_chat(api, agent):
    chat, asked = unique("chat"), script(calls("make_report"), {"fail": [{"status": 401}]})
    message = {"id": "m-1", "role": "user", "parts": [{"type": "text", "text": asked}]}
    assert '"type":"file"' in api.post(f"/ai-sdk/{agent}", json={"id": chat, "messages": [message]}).text
    assert opened(api.all(f"/ai-sdk/{agent}/{chat}/messages")[-1]["parts"][-1]["url"]) == TABLE


def add_reply_with_no_text(api, response):
    """Wake the response's session, so that it attaches a file and passes. Return the session."""
    session = Session(api, response.headers["everloop-session"])
    session.send(script(calls("make_report"), calls("pass_turn")), source="event")
    last = session.messages()[-1]
    assert (last["role"], last["text"], names(last)) == ("assistant", "", ["report.csv"])
    return session


def assert_goes_on(model, session, response, asked):
    assert response.is_success and response.headers["everloop-session"] == session.id
    assert (session.get("/sends/3")["status"], session.get("/sends/2")["superseded"]) == ("completed", False)
    [request] = model.requests(asked)
    assert all(message.get("content") or message.get("tool_calls") for message in request["messages"])


def test_use_chat_shows_a_reply_with_only_a_file_and_sends_it_back(api, model, agent):
    def post(history, text):
        message = {"id": unique("m"), "role": "user", "parts": [{"type": "text", "text": text}]}
        return api.post(f"/ai-sdk/{agent}", json={"id": chat, "messages": [*history, message]})

    chat, asked = unique("chat"), script({"text": "Welcome."})
    session = add_reply_with_no_text(api, post([], "Hello."))
    history = api.all(f"/ai-sdk/{agent}/{chat}/messages")
    assert opened(history[-1]["parts"][-1]["url"]) == TABLE
    assert_goes_on(model, session, post(history, asked), asked)


def test_ag_ui_shows_a_reply_with_only_a_file_and_sends_it_back(api, model, agent):
    def post(history, text):
        messages = [*history, {"id": unique("m"), "role": "user", "content": text}]
        return api.post(f"/ag-ui/{agent}", json={"threadId": thread, "runId": unique("run"), "messages": messages})

    thread, asked = unique("thread"), script({"text": "Welcome."})
    session = add_reply_with_no_text(api, post([], "Hello."))
    loaded = api.post(f"/ag-ui/{agent}", json={"threadId": thread, "runId": "load", "messages": []})
    events = [json.loads(line.removeprefix("data: ")) for line in loaded.iter_lines() if line.startswith("data: ")]
    [history] = [event["messages"] for event in events if event["type"] == "MESSAGES_SNAPSHOT"]
    assert opened(history[-1]["metadata"]["files"][0]["url"]) == TABLE
    assert_goes_on(model, session, post(history, asked), asked)


def test_a_conversation_lists_a_reply_with_only_a_file_and_goes_on(client, api, model, agent):
    def post(text):
        return api.post("/responses", json={"model": agent, "input": text, "conversation": conversation})

    conversation, asked = client.conversations.create().id, script({"text": "Welcome."})
    session = add_reply_with_no_text(api, post("Hello."))
    [text] = client.conversations.items.list(conversation).data[0].content
    assert (text.text, text.annotations[0].filename) == ("", "report.csv")
    assert_goes_on(model, session, post(asked), asked)


@pytest.mark.slow
def test_a_conversation_that_is_not_stored_lasts_as_long_as_its_links(launch, database):
    api = launch().api
    ok(api.put("/agents/clerk", json={"tools": [REPORT]}))
    with_file, without = (
        api.post("/responses", json={"model": "clerk", "input": asked, "store": False}).headers["everloop-session"]
        for asked in (asks_for_report(), "Hello.")
    )
    sql(database, "UPDATE everloop.sessions SET active_at = active_at - interval '10 minutes'")
    until(lambda: api.get(f"/sessions/{without}").status_code == 404)
    ok(api.get(f"/sessions/{with_file}"))
    sql(database, "UPDATE everloop.sessions SET active_at = active_at - interval '1 hour'")
    until(lambda: api.get(f"/sessions/{with_file}").status_code == 404)
