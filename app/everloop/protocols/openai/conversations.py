"""The routes of OpenAI's Conversations API."""

import re
from contextlib import nullcontext, suppress
from typing import Annotated, Literal

from fastapi import Path, Query
from pydantic import Field

from everloop.api.dependencies import CallerDep, IdempotencyKeyDep, IsRepeatDep, service
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.schemas.requests import SessionId
from everloop.api.schemas.views import View
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.jsontext import Json
from everloop.domain.page import Paging
from everloop.features.conversations.queries import Conversation
from everloop.features.conversations.service import ConversationService
from everloop.protocols.openai.items import as_chat
from everloop.protocols.openai.routing import openai_router
from everloop.protocols.reading import ExternalModel, Transcript

_MAX_ID = 256

ConversationsDep = Annotated[ConversationService, service(ConversationService)]
ItemId = Annotated[str, Path(pattern=r"^[!-~]+$", max_length=_MAX_ID)]
Items = Annotated[list[Json], Field(max_length=20)]
# Items are always whole, so there is nothing more to include.
Include = Annotated[list[str] | None, Query(alias="include[]", include_in_schema=False)]

router = openai_router()
_EXAMPLE = {"items": [{"role": "user", "content": "Hello"}]}


class NewConversation(ExternalModel):
    items: Items | None = None
    metadata: Json | None = None


class ConversationUpdate(ExternalModel):
    metadata: Json | None


class NewConversationItems(ExternalModel):
    items: Items


class ConversationView(View):
    id: str
    object: Literal["conversation"] = "conversation"
    created_at: int
    metadata: Json


class DeletedConversationView(View):
    id: str
    object: Literal["conversation.deleted"] = "conversation.deleted"
    deleted: bool = True


class ConversationItemsView(View):
    object: Literal["list"] = "list"
    data: list[Json]
    first_id: str | None
    last_id: str | None
    has_more: bool


@router.post("/conversations", responses=documented(Conflict), openapi_extra=example_body(_EXAMPLE))
async def create_conversation(
    caller: CallerDep, conversations: ConversationsDep, key: IdempotencyKeyDep, body: NewConversation
) -> ConversationView:
    """Create a conversation. The first response that names it starts a session with its id and its items."""
    return _view(await conversations.create(caller, body.metadata or {}, _completed(body.items or []), key))


@router.get("/conversations/{conversation_id}", responses=documented(NotFound))
async def get_conversation(
    caller: CallerDep, conversations: ConversationsDep, conversation_id: SessionId
) -> ConversationView:
    """Get a conversation."""
    return _view(await conversations.get(caller, conversation_id))


@router.post(
    "/conversations/{conversation_id}",
    responses=documented(NotFound),
    openapi_extra=example_body({"metadata": {"topic": "billing"}}),
)
async def update_conversation(
    caller: CallerDep,
    conversations: ConversationsDep,
    conversation_id: SessionId,
    body: ConversationUpdate,
    is_repeat: IsRepeatDep,
) -> ConversationView:
    """Replace a conversation's metadata."""
    if is_repeat:
        return _view(await conversations.get(caller, conversation_id))
    return _view(await conversations.set_metadata(caller, conversation_id, body.metadata or {}))


@router.delete("/conversations/{conversation_id}", responses=documented(NotFound))
async def delete_conversation(
    caller: CallerDep, conversations: ConversationsDep, conversation_id: SessionId, is_repeat: IsRepeatDep
) -> DeletedConversationView:
    """Delete a conversation, and its session if it has one."""
    # A deletion commits twice, so a repeat finishes what the first request may have left.
    with suppress(NotFound) if is_repeat else nullcontext():
        await conversations.delete(caller, conversation_id)
    return DeletedConversationView(id=conversation_id)


@router.post(
    "/conversations/{conversation_id}/items",
    responses=documented(NotFound, Conflict),
    openapi_extra=example_body(_EXAMPLE),
)
async def create_conversation_items(
    caller: CallerDep,
    conversations: ConversationsDep,
    conversation_id: SessionId,
    key: IdempotencyKeyDep,
    body: NewConversationItems,
    include: Include = None,
) -> ConversationItemsView:
    """Add items to a conversation that no response has named yet."""
    return _list(await conversations.add_items(caller, conversation_id, _completed(body.items), key), has_more=False)


@router.get("/conversations/{conversation_id}/items", responses=documented(NotFound))
async def list_conversation_items(
    caller: CallerDep,
    conversations: ConversationsDep,
    conversation_id: SessionId,
    after: Annotated[str | None, Query(pattern=r"^[!-~]*$", max_length=_MAX_ID, description="An item's id.")] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Literal["asc", "desc"] = "desc",
    include: Include = None,
) -> ConversationItemsView:
    """List a conversation's items."""
    return _list(*await conversations.items(caller, conversation_id, after, Paging(limit=limit, order=order)))


@router.get("/conversations/{conversation_id}/items/{item_id}", responses=documented(NotFound))
async def get_conversation_item(
    caller: CallerDep,
    conversations: ConversationsDep,
    conversation_id: SessionId,
    item_id: ItemId,
    include: Include = None,
) -> Json:
    """Get one item of a conversation."""
    return await conversations.get_item(caller, conversation_id, item_id)


@router.delete("/conversations/{conversation_id}/items/{item_id}", responses=documented(NotFound, Conflict))
async def delete_conversation_item(
    caller: CallerDep,
    conversations: ConversationsDep,
    conversation_id: SessionId,
    item_id: ItemId,
    is_repeat: IsRepeatDep,
) -> ConversationView:
    """Delete an item from a conversation that no response has named yet."""
    if is_repeat:
        return _view(await conversations.get(caller, conversation_id))
    return _view(await conversations.delete_item(caller, conversation_id, item_id))


def _completed(items: list[Json]) -> list[Json]:
    """Check that a response could use each item, and write out the short form of a message in full."""
    transcript, completed = Transcript("items", items, as_chat), []
    transcript.check()
    for position in range(len(items)):
        with transcript.at(position) as item:
            id_ = item.get("id")
            if id_ is not None and not (isinstance(id_, str) and re.fullmatch(rf"[!-.0-~]{{1,{_MAX_ID}}}", id_)):
                raise ValueError(f"an item's id is 1 to {_MAX_ID} ASCII characters, with no space or slash")
        if item.get("type", "message") == "message":
            if isinstance(text := item.get("content"), str):
                kind = (
                    {"type": "output_text", "annotations": []}
                    if item["role"] == "assistant"
                    else {"type": "input_text"}
                )
                item = item | {"content": [kind | {"text": text}]}
            item = {"type": "message", "status": "completed"} | item
        completed.append(item)
    return completed


def _view(conversation: Conversation) -> ConversationView:
    created_at = int(conversation.created_at.timestamp())
    return ConversationView(id=conversation.public_id, created_at=created_at, metadata=conversation.metadata)


def _list(items: list[Json], has_more: bool) -> ConversationItemsView:
    first, last = (items[0]["id"], items[-1]["id"]) if items else (None, None)
    return ConversationItemsView(data=items, first_id=first, last_id=last, has_more=has_more)
