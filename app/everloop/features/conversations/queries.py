"""The queries for conversations and their items."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Text, bindparam, func, insert, select, update
from sqlalchemy.dialects import postgresql

from everloop.domain.fields import MAX_INDEX
from everloop.domain.jsontext import Json
from everloop.domain.message import Message
from everloop.domain.page import Page, Paging
from everloop.store import messages
from everloop.store.database import Executor
from everloop.store.paging import fetch_page
from everloop.store.query import Bookkeeping, Query, RowReader
from everloop.store.tables import conversation_items as items
from everloop.store.tables import conversations


@dataclass(frozen=True, slots=True)
class Conversation:
    id: int
    public_id: str
    metadata: Json
    created_at: datetime


_conversation = RowReader(Conversation)
_this = conversations.c.id == bindparam("conversation")
_of_conversation = items.c.conversation_id == bindparam("conversation")
_this_item = _of_conversation, items.c.item_id == bindparam("given_id")
_CREATE = Query(
    insert(conversations)
    .values(tenant_id=bindparam("tenant"), public_id=bindparam("public"), metadata=bindparam("data"))
    .returning(conversations)
)
_by_id = select(conversations).where(
    conversations.c.tenant_id == bindparam("tenant"), conversations.c.public_id == bindparam("public")
)
_FIND, _LOCK = Query(_by_id), Query(_by_id.with_for_update())
_SET_METADATA = Query(update(conversations).where(_this).values(metadata=bindparam("data")))
_MARK_USED = Query(update(conversations).where(_this).values(used_at=func.now()))
_DELETE = Query(conversations.delete().where(_this))
_ADD_ITEM = Query(
    postgresql.insert(items)
    .values(conversation_id=bindparam("conversation"), item_id=bindparam("given_id"), item=bindparam("data"))
    .on_conflict_do_nothing()
    .returning(items.c.number)
)
_ITEM = Query(select(items.c.number, items.c.item).where(*_this_item))
_ITEMS = Query(select(items.c.item).where(_of_conversation).order_by(items.c.number))
_SIZE = Query(select(func.coalesce(func.sum(func.octet_length(items.c.item.cast(Text))), 0)).where(_of_conversation))
_DELETE_ITEM = Query(items.delete().where(*_this_item).returning(items.c.number))
_DELETE_ITEMS = Bookkeeping(
    items.delete().where(_of_conversation, items.c.item_id == func.any(bindparam("ids", type_=postgresql.ARRAY(Text))))
)


async def create(db: Executor, tenant_id: str, public_id: str, metadata: Json) -> Conversation:
    (row,) = await db.all(_CREATE, tenant=tenant_id, public=public_id, data=metadata)
    return _conversation(row)


async def find(db: Executor, tenant_id: str, public_id: str, lock: bool = False) -> Conversation | None:
    row = await db.first(_LOCK if lock else _FIND, tenant=tenant_id, public=public_id)
    return _conversation(row) if row else None


async def set_metadata(db: Executor, conversation_id: int, metadata: Json) -> None:
    await db.all(_SET_METADATA, conversation=conversation_id, data=metadata)


async def mark_used(db: Executor, conversation_id: int) -> None:
    await db.all(_MARK_USED, conversation=conversation_id)


async def delete(db: Executor, conversation_id: int) -> None:
    await db.all(_DELETE, conversation=conversation_id)


async def add_item(db: Executor, conversation_id: int, item: Json) -> bool:
    """Store an item after the others. Return False if the conversation has one with its id."""
    return bool(await db.all(_ADD_ITEM, conversation=conversation_id, given_id=item["id"], data=item))


async def find_item(db: Executor, conversation_id: int, item_id: str) -> tuple[int, Json] | None:
    """Return an item's number, by which items are sorted, and the item."""
    row = await db.first(_ITEM, conversation=conversation_id, given_id=item_id)
    return (row["number"], row["item"]) if row else None


async def all_items(db: Executor, conversation_id: int) -> list[Json]:
    return [row["item"] for row in await db.all(_ITEMS, conversation=conversation_id)]


async def size(db: Executor, conversation_id: int) -> int:
    """Return the bytes that a conversation's items take as JSON."""
    (row,) = await db.all(_SIZE, conversation=conversation_id)
    return int(row[0])


async def delete_item(db: Executor, conversation_id: int, item_id: str) -> bool:
    return bool(await db.all(_DELETE_ITEM, conversation=conversation_id, given_id=item_id))


async def delete_items(db: Executor, conversation_id: int, item_ids: list[str]) -> None:
    await db.all(_DELETE_ITEMS, conversation=conversation_id, ids=item_ids)


async def item_page(db: Executor, conversation_id: int, after: int | None, paging: Paging) -> Page[Json]:
    """List stored items, from just past the one with the number `after`."""
    listed = select(items).where(items.c.conversation_id == conversation_id)
    if after is not None:
        listed = listed.where(items.c.number > after if paging.order == "asc" else items.c.number < after)
    return await fetch_page(db, listed, [items.c.number], paging, lambda row: row["item"])


async def message_page(db: Executor, session_id: int, start: int | None, paging: Paging) -> Page[Message]:
    """List the messages of the conversation, from the one with the `seq` of `start`."""
    seqs = range(MAX_INDEX) if start is None else range(start, MAX_INDEX) if paging.order == "asc" else range(start + 1)
    return await messages.page(db, session_id, seqs, paging)
