"""Finding the session of a client that names none, by the conversation that it sends back.

A hash of the conversation is stored with each reply. Two people can have the very same conversation, so a request that
names no user continues a session only if no other has that hash, and only if no other request has continued it.
"""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import groupby

from everloop.domain import offload
from everloop.domain.caller import Caller
from everloop.domain.errors import Problem
from everloop.domain.jsontext import dump
from everloop.domain.send import Send
from everloop.features.chats import queries
from everloop.features.chats.request import ChatRequest, fingerprint
from everloop.store.database import Database

_MESSAGES_ON_LOOP = 200


@dataclass(frozen=True, slots=True)
class Said:
    """The part of a message that every client sends back unchanged."""

    role: str
    text: str
    call_ids: Sequence[str] = ()


class ChatRecognition:
    def __init__(self, db: Database) -> None:
        self._db = db

    @asynccontextmanager
    async def continuing(self, caller: Caller, chat: ChatRequest, said: Sequence[Said]) -> AsyncIterator[ChatRequest]:
        """Yield the request with the session that `said` is from, or else unchanged. Handle it inside the block."""
        end = max((n + 1 for n, message in enumerate(said) if message.role == "assistant"), default=0)
        if not (end and chat.inputs):
            yield chat
            return
        digest = await offload.run(_digest, caller, chat, said[:end])
        taker = fingerprint(chat.key.key) if chat.key else secrets.token_hex(12)
        if not (found := await self._take(digest, taker, has_user=bool(caller.user or chat.user))):
            yield chat
            return
        try:
            yield replace(
                chat,
                session_id=found.public_id,
                names_session=True,
                continues_send=found.send_index,
                is_recognised=True,
            )
        except Problem:
            await queries.release_reply(self._db, digest, found.session_id, taker)
            raise

    async def remember(self, caller: Caller, chat: ChatRequest, said: Sequence[Said], send: Send) -> None:
        """Store the hash of a conversation that ends with this send's reply."""
        await queries.add_reply(self._db, await offload.run(_digest, caller, chat, said), caller.tenant_id, send)

    async def _take(self, digest: str, taker: str, has_user: bool) -> queries.KnownReply | None:
        """Choose the reply to continue from, and mark it as continued."""
        found = await queries.known_replies(self._db, digest)
        if repeated := next((reply for reply in found if reply.taken_by == taker), None):
            return repeated
        if len(found) > 1 and not has_user:
            return None
        for reply in found:
            if not reply.taken_by and await queries.take_reply(self._db, digest, reply.session_id, taker):
                return reply
        return found[0] if found and has_user else None


def _digest(caller: Caller, chat: ChatRequest, said: Sequence[Said]) -> str:
    if len(said) > _MESSAGES_ON_LOOP:
        offload.leave_loop()
    user = caller.user.id if caller.user else chat.user
    # With no user, the instructions and the metadata may be all that tells two people apart.
    person = user or [chat.instructions, chat.metadata]
    digest = sha256(dump([caller.tenant_id, caller.name, person, chat.agent]).encode())
    for role, group in groupby(said, key=lambda message: message.role):
        messages = list(group)
        texts = [message.text for message in messages]
        # Clients split, join and trim the parts of a reply in their own ways.
        texts = ["".join("".join(texts).split())] if role == "assistant" else texts
        digest.update(dump([role, texts, [id_ for message in messages for id_ in message.call_ids]]).encode())
    return digest.hexdigest()[:32]
