"""Conversations, which are lists of items that a client keeps at the service.

A conversation has no agent, so it only stores what it is given. The first response that names it starts a session with
the same id, and the items move into that session's log. From then on the conversation shows the log.
"""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from everloop.domain.caller import Caller, IdempotencyKey
from everloop.domain.errors import Conflict, Invalid, NotFound
from everloop.domain.jsontext import Json
from everloop.domain.page import Paging
from everloop.domain.session import Session
from everloop.features.conversations import log_items, queries
from everloop.features.conversations.queries import Conversation
from everloop.services.sessions import SessionService
from everloop.store import idempotency, sessions
from everloop.store.database import Database, Executor

# The items become one request's history, so they may not add up to more than a request could hold.
MAX_BYTES = 20 * 2**20

_PREFIX = "conv_"


class ConversationService:
    def __init__(self, db: Database, sessions: SessionService) -> None:
        self._db = db
        self._sessions = sessions

    async def create(
        self, caller: Caller, metadata: Json, items: Sequence[Json], key: IdempotencyKey | None
    ) -> Conversation:
        async with self._db.transaction() as tx:
            if earlier_id := await idempotency.reserve_or_get_outcome(tx, key):
                return await _require(tx, caller, earlier_id)
            conversation = await queries.create(tx, caller.tenant_id, _PREFIX + secrets.token_hex(12), metadata)
            await _add(tx, conversation, items)
            await idempotency.record(tx, key, None, conversation.public_id)
        return conversation

    async def get(self, caller: Caller, public_id: str) -> Conversation:
        return await _require(self._db, caller, public_id)

    async def set_metadata(self, caller: Caller, public_id: str, metadata: Json) -> Conversation:
        conversation = await self.get(caller, public_id)
        await queries.set_metadata(self._db, conversation.id, metadata)
        return replace(conversation, metadata=metadata)

    async def delete(self, caller: Caller, public_id: str) -> None:
        """Delete a conversation, and its session if it has one."""
        conversation = await self.get(caller, public_id)
        if await sessions.find(self._db, caller.tenant_id, public_id):
            with suppress(NotFound):
                await self._sessions.delete(caller, public_id)
        await queries.delete(self._db, conversation.id)

    async def add_items(
        self, caller: Caller, public_id: str, items: Sequence[Json], key: IdempotencyKey | None
    ) -> list[Json]:
        """Store items at the end of a conversation, and return them with their ids."""
        async with self._db.transaction() as tx:
            if (ids := await idempotency.reserve_or_get_outcome(tx, key)) is not None:
                return [item | {"id": id_} for item, id_ in zip(items, ids, strict=True)]
            conversation = await _require_unstarted(tx, caller, public_id)
            added = await _add(tx, conversation, items)
            await queries.mark_used(tx, conversation.id)
            await idempotency.record(tx, key, None, [item["id"] for item in added])
        return added

    async def delete_item(self, caller: Caller, public_id: str, item_id: str) -> Conversation:
        async with self._db.transaction() as tx:
            conversation = await _require_unstarted(tx, caller, public_id)
            if not await queries.delete_item(tx, conversation.id, item_id):
                raise _item_not_found()
        return conversation

    async def get_item(self, caller: Caller, public_id: str, item_id: str) -> Json:
        conversation = await self.get(caller, public_id)
        if session := await _started_session(self._db, caller, public_id):
            return (await self._log_from(session, item_id, Paging(limit=1, order="asc")))[0][0]
        return (await self._stored_item(conversation, item_id))[1]

    async def items(self, caller: Caller, public_id: str, after: str | None, paging: Paging) -> tuple[list[Json], bool]:
        """Return the items that follow the one with the id `after`, and whether there are more."""
        conversation = await self.get(caller, public_id)
        if session := await _started_session(self._db, caller, public_id):
            found, has_more = await self._log_from(session, after, Paging(limit=paging.limit + 1, order=paging.order))
            found = found[1:] if after else found
            return found[: paging.limit], has_more or len(found) > paging.limit
        number = (await self._stored_item(conversation, after))[0] if after else None
        page = await queries.item_page(self._db, conversation.id, number, paging)
        return page.data, page.next_cursor is not None

    @asynccontextmanager
    async def as_input(self, caller: Caller, public_id: str | None) -> AsyncIterator[list[Json]]:
        """Yield the stored items that go before a response's input. If the block succeeds, the session has them.

        System messages are instructions, which are not in a log. They stay here, and go with every response.
        """
        is_possible = public_id and public_id.startswith(_PREFIX) and not caller.user
        if not (is_possible and (conversation := await queries.find(self._db, caller.tenant_id, str(public_id)))):
            yield []
            return
        stored = await queries.all_items(self._db, conversation.id)
        system = [item for item in stored if item.get("role") in ("system", "developer")]
        yield system if await _started_session(self._db, caller, conversation.public_id) else stored
        if len(system) < len(stored):
            moved = {item["id"] for item in stored} - {item["id"] for item in system}
            await queries.delete_items(self._db, conversation.id, list(moved))

    async def _stored_item(self, conversation: Conversation, item_id: str) -> tuple[int, Json]:
        if found := await queries.find_item(self._db, conversation.id, item_id):
            return found
        raise _item_not_found()

    async def _log_from(self, session: Session, item_id: str | None, paging: Paging) -> tuple[list[Json], bool]:
        """Return the items of a page of messages, beginning with the item that is named, and whether more follow."""
        seq = log_items.seq_in(item_id) if item_id else None
        page = await queries.message_page(self._db, session.id, seq, paging)
        messages = page.data
        if item_id and page.next_cursor and len(messages) == 1:
            # One large message can fill a page, and a client that got nothing past it could not go on.
            following = paging.model_copy(update={"cursor": page.next_cursor})
            page = await queries.message_page(self._db, session.id, seq, following)
            messages = [*messages, *page.data]
        step = 1 if paging.order == "asc" else -1
        found = [item for message in messages for item in log_items.items_of(message)[::step]]
        ids = [item["id"] for item in found]
        if item_id and item_id not in ids:
            raise _item_not_found()
        return found[ids.index(item_id) if item_id else 0 :], page.next_cursor is not None


async def _add(tx: Executor, conversation: Conversation, items: Sequence[Json]) -> list[Json]:
    added = [item | {"id": item.get("id") or f"item_{secrets.token_hex(12)}"} for item in items]
    for item in added:
        if not await queries.add_item(tx, conversation.id, item):
            raise Conflict("item_exists", f"The conversation already has an item with the id {item['id']}.")
    if added and await queries.size(tx, conversation.id) > MAX_BYTES:
        raise Invalid(
            ("items", f"a conversation may store {MAX_BYTES // 2**20} MB of items; delete some, or start another")
        )
    return added


async def _require(db: Executor, caller: Caller, public_id: str, lock: bool = False) -> Conversation:
    if conversation := await queries.find(db, caller.tenant_id, public_id, lock):
        return conversation
    raise NotFound("conversation_not_found", f"There is no conversation {public_id}. POST /v1/conversations makes one.")


async def _require_unstarted(tx: Executor, caller: Caller, public_id: str) -> Conversation:
    conversation = await _require(tx, caller, public_id, lock=True)
    if await _started_session(tx, caller, public_id):
        advice = f"Put new items in the next response's input, or use the routes of /v1/sessions/{public_id}."
        raise Conflict("conversation_started", f"A response has made this conversation a session. {advice}")
    return conversation


async def _started_session(db: Executor, caller: Caller, public_id: str) -> Session | None:
    session = await sessions.find(db, caller.tenant_id, public_id)
    return session if session and session.last_send else None


def _item_not_found() -> NotFound:
    return NotFound("item_not_found", "The conversation has no item with this id.")
