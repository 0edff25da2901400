"""OpenAI's Conversations API, through its Python package."""

import openai
import pytest
from openai.types.conversations import ConversationItemList

from tests.protocols.test_users import said
from tests.support.client import Session, problem
from tests.support.model import calls, script, unique


def shown(items):
    return [item.content[0].text if item.type == "message" else item.type for item in items]


def test_items_are_stored_listed_in_pages_and_deleted(client):
    id_, items = client.conversations.create(items=[said("a")], metadata={"n": "1"}).id, client.conversations.items
    added = items.create(id_, items=[{"role": "assistant", "content": "b"}, said("c")])
    ConversationItemList.model_validate(added.to_dict())
    assert shown(items.list(id_, limit=2)) == ["c", "b", "a"]
    assert items.retrieve(added.first_id, conversation_id=id_) == added.data[0]
    items.delete(added.first_id, conversation_id=id_)
    assert shown(items.list(id_, limit=1, order="asc")) == ["a", "c"]
    client.conversations.update(id_, metadata={"n": "2"})
    assert client.conversations.retrieve(id_).metadata == {"n": "2"}
    assert client.conversations.delete(id_).deleted
    with pytest.raises(openai.NotFoundError) as refusal:
        items.list(id_)
    assert refusal.value.code == "conversation_not_found"


def test_a_response_starts_from_the_items_and_the_conversation_then_shows_its_session(client, agent, api, model):
    rule, items = {"role": "developer", "content": "Use French."}, client.conversations.items
    id_ = client.conversations.create(items=[rule, said("Old"), {"role": "assistant", "content": "Yes."}]).id
    text = script({"text": "Adding.", **calls("add", a=1, b=2)}, {"text": "Done."})
    client.responses.create(model=agent, conversation=id_, input=text)
    client.responses.create(model=agent, conversation=id_, input=(last := unique()))
    assert "Use French." in model.requests(last)[0]["messages"][0]["content"]
    listed = list(items.list(id_, order="asc", limit=1))
    assert shown(listed)[:-1] == [
        "Old",
        "Yes.",
        text,
        "Adding.",
        "function_call",
        "function_call_output",
        "Done.",
        last,
    ]
    assert list(items.list(id_, limit=2)) == listed[::-1]
    assert items.retrieve(listed[4].id, conversation_id=id_) == listed[4]
    with pytest.raises(openai.ConflictError, match="next response's input"):
        items.create(id_, items=[said("Unseen")])
    client.conversations.delete(id_)
    problem(api.get(f"/sessions/{id_}"), 404, "session_not_found")


@pytest.mark.parametrize("item", [{"type": "web_search_call"}, {"role": "nobody"}, said("a") | {"id": 7}, {"id": "a"}])
def test_a_batch_with_a_bad_item_is_refused_whole(client, api, item):
    path = f"/conversations/{client.conversations.create().id}/items"
    refusal = problem(api.post(path, json={"items": [said("Fine"), item]}), 422, "invalid_request")
    assert refusal["errors"][0]["field"].startswith("items.1") and api.get(path).json()["data"] == []


def test_an_event_is_not_listed_as_the_users_message(client, agent, api):
    id_ = client.conversations.create().id
    client.responses.create(model=agent, conversation=id_, input=(asked := script({"text": "Not yet."})))
    Session(api, id_).send(script({"text": "It has shipped."}), source="event")
    listed = client.conversations.items.list(id_, order="asc", limit=1)
    assert shown(listed) == [asked, "Not yet.", "It has shipped."]
