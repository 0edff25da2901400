"""Finding the sessions, sends and messages that a chat client refers to, and the temporary sessions that are over.

Each search in a session runs back from the newest row, within a range of the primary key.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import ARRAY, Integer, Text, any_, bindparam, cast, exists, func, literal_column, null, select, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.event import Cursor
from everloop.domain.message import Message
from everloop.domain.response_size import ITEM_BYTES
from everloop.domain.send import Send
from everloop.domain.set_aside import Item
from everloop.store.database import Executor
from everloop.store.messages import read_message
from everloop.store.query import Bookkeeping, Query
from everloop.store.sends import SENDS, not_quiet, not_superseded, read_send
from everloop.store.set_aside import is_ready
from everloop.store.sizes import full_size
from everloop.store.tables import chat_replies, events, messages, sends, sessions, tool_calls, webhook_deliveries

JOB = "temporary_sessions"

_later = sends.c.session_id == bindparam("session"), sends.c.index > bindparam("after"), not_quiet
_client_id = sends.c.options.op("->>", return_type=Text)(literal_column("'client_id'"))
_NEWEST_MATCHING_SEND = Query(
    SENDS.where(
        *_later,
        (_client_id == any_(bindparam("ids", type_=ARRAY(Text))))
        | (sends.c.index == any_(bindparam("indexes", type_=ARRAY(Integer)))),
    )
    .order_by(sends.c.index.desc())
    .limit(1)
)
_NTH_LAST_SEND = Query(
    select(sends.c.index)
    .where(sends.c.session_id == bindparam("session"), not_quiet)
    .order_by(sends.c.index.desc())
    .offset(bindparam("count", type_=Integer))
    .limit(1)
)
_LATER_USER_SEND = Query(select(sends.c.index).where(*_later, sends.c.source == "user", not_superseded).limit(1))
_of_send = (
    events.c.session_id == bindparam("session"),
    events.c.number >= bindparam("first_event"),
    events.c.send_index == bindparam("send"),
)
_CHILD_WAITING_EVENT = Query(
    select(events.c.number, events.c.data)
    .where(
        *_of_send,
        events.c.type == "child.waiting",
        func.strpos(cast(events.c.data, Text), bindparam("call", type_=Text), type_=Integer) > 0,
    )
    .order_by(events.c.number.desc())
    .limit(1)
)
_replies = (
    select(messages, events.c.number, events.c.attempt)
    .join_from(
        events, messages, (messages.c.session_id == events.c.session_id) & (messages.c.seq == events.c.message_seq)
    )
    .where(*_of_send, events.c.type == "message.created", messages.c.role == "assistant")
    .order_by(events.c.number.desc())
    .limit(1)
)
_REPLY_WITH_CALL = Query(
    _replies.where(func.strpos(cast(messages.c.tool_calls, Text), bindparam("call", type_=Text), type_=Integer) > 0)
)
_REPLY_BEFORE = Query(_replies.where(events.c.number < bindparam("before")))
_spans = (
    func.unnest(bindparam("firsts", type_=ARRAY(Integer)), bindparam("lasts", type_=ARRAY(Integer)))
    .table_valued("first_seq", "last_seq")
    .render_derived()
)
_in_range = (
    messages.c.session_id == bindparam("session"),
    messages.c.seq.between(bindparam("lowest"), bindparam("highest")),
)
_so_far = func.sum(full_size(messages.c)).over(partition_by=messages.c.send_index, order_by=messages.c.seq)
_logs = (
    select(messages, _so_far.label("so_far"), _spans.c.last_seq)
    .join(_spans, messages.c.seq.between(_spans.c.first_seq, _spans.c.last_seq))
    .where(*_in_range)
    .subquery()
    .c
)
_is_final_reply = (_logs.seq == _logs.last_seq) & (_logs.role == "assistant")
_LOGS = Query(select(*_logs).where((_logs.so_far <= ITEM_BYTES) | _is_final_reply).order_by(_logs.seq))


async def newest_matching_send(
    db: Executor, session_id: int, after: int, ids: list[str], indexes: list[int]
) -> Send | None:
    """Return the latest send after `after` that has one of these client ids or indexes."""
    row = await db.first(_NEWEST_MATCHING_SEND, session=session_id, after=after, ids=ids, indexes=indexes)
    return read_send(row) if row else None


async def before_last_sends(db: Executor, session_id: int, count: int) -> int:
    """Return the index after which there are `count` sends that are not quiet, or 0 if there are fewer."""
    row = await db.first(_NTH_LAST_SEND, session=session_id, count=count)
    return row[0] if row else 0


async def has_user_send_after(db: Executor, session_id: int, index: int) -> bool:
    """Return True if the conversation has a user's send after this one."""
    return await db.first(_LATER_USER_SEND, session=session_id, after=index) is not None


async def message_with_call(db: Executor, session_id: int, send: Send, call_id: str) -> tuple[Message, Cursor] | None:
    """Return the message that made a tool call, or started the child that made it, and the cursor just past it."""
    within = {"session": session_id, "first_event": send.first_event, "send": send.index}
    row = await db.first(_REPLY_WITH_CALL, **within, call=call_id)
    if not (row and any(call.id == call_id for call in read_message(row).tool_calls or ())):
        relayed = await db.first(_CHILD_WAITING_EVENT, **within, call=call_id)
        # A task runs in the background, so its pending calls are not the send's.
        pending = relayed["data"]["pending"] if relayed and relayed["data"]["kind"] != "task" else ()
        if not (relayed and any(call["tool_call_id"] == call_id for call in pending)):
            return None
        row = await db.first(_REPLY_BEFORE, **within, before=relayed["number"])
    return (read_message(row), Cursor(row["number"], row["attempt"])) if row else None


async def logs(db: Executor, session_id: int, of_sends: Sequence[Send]) -> dict[int, list[Message]]:
    """Return the messages of each send, by the send's index.

    A client shows a send as one message, which cannot be split between pages. Past `ITEM_BYTES`, only its final reply
    is therefore added.
    """
    found: dict[int, list[Message]] = {send.index: [] for send in of_sends}
    if spans := [(send.first_seq, send.last_seq) for send in of_sends if send.first_seq and send.last_seq]:
        firsts, lasts = zip(*spans, strict=True)
        rows = await db.all(
            _LOGS, session=session_id, firsts=firsts, lasts=lasts, lowest=min(firsts), highest=max(lasts)
        )
        for message in map(read_message, rows):
            found[message.send_index].append(message)
    return found


class KnownReply(NamedTuple):
    """A reply that ended a conversation with a given hash."""

    session_id: int
    public_id: str
    send_index: int
    taken_by: str | None
    """Identifies the first request that continued from it."""


_has_digest = chat_replies.c.digest == bindparam("hash")
_this_reply = update(chat_replies).where(_has_digest, chat_replies.c.session_id == bindparam("session"))
_KNOWN_REPLIES = Query(
    select(chat_replies.c.session_id, sessions.c.public_id, chat_replies.c.send_index, chat_replies.c.taken_by)
    .join(sessions, sessions.c.id == chat_replies.c.session_id)
    .where(_has_digest)
    .order_by(chat_replies.c.session_id.desc())
    .limit(20)
)
_TAKE_REPLY = Bookkeeping(
    _this_reply.where(func.coalesce(chat_replies.c.taken_by, bindparam("taker")) == bindparam("taker", type_=Text))
    .values(taken_by=bindparam("taker"))
    .returning(chat_replies.c.session_id)
)
_RELEASE_REPLY = Bookkeeping(_this_reply.where(chat_replies.c.taken_by == bindparam("taker")).values(taken_by=null()))
_new_reply = insert(chat_replies).from_select(
    ["session_id", "digest", "send_index"],
    select(sessions.c.id, bindparam("hash", type_=Text), bindparam("send", type_=Integer))
    .where(sessions.c.tenant_id == bindparam("tenant"), sessions.c.public_id == bindparam("public"))
    .with_for_update(read=True, key_share=True),
)
_ADD_REPLY = Bookkeeping(
    _new_reply.on_conflict_do_update(
        constraint=chat_replies.primary_key,
        set_={"send_index": _new_reply.excluded.send_index, "taken_by": null()},
        where=chat_replies.c.send_index < _new_reply.excluded.send_index,
    )
)


async def known_replies(db: Executor, digest: str) -> list[KnownReply]:
    """Return the replies with this hash, from the newest few sessions that have one."""
    return [KnownReply(*row) for row in await db.all(_KNOWN_REPLIES, hash=digest)]


async def take_reply(db: Executor, digest: str, session_id: int, taker: str) -> bool:
    """Mark a reply as continued. Return False if another request was first."""
    return bool(await db.all(_TAKE_REPLY, hash=digest, session=session_id, taker=taker))


async def release_reply(db: Executor, digest: str, session_id: int, taker: str) -> None:
    """Undo `take_reply`, for a request that was refused."""
    await db.all(_RELEASE_REPLY, hash=digest, session=session_id, taker=taker)


async def add_reply(db: Executor, digest: str, tenant_id: str, send: Send) -> None:
    """Store a reply's hash, unless its session has been deleted."""
    await db.all(_ADD_REPLY, hash=digest, tenant=tenant_id, public=send.public_session_id, send=send.index)


BATCH = 100
"""The most temporary sessions that one query returns."""

_child, _idle_for = sessions.alias("child"), func.now() - sessions.c.active_at
# A client that has not answered its own tool call or a question within a day has gone. An approval is worth the wait.
_is_abandoned = (_idle_for > timedelta(days=1)) & ~exists().where(
    tool_calls.c.session_id == sessions.c.id,
    tool_calls.c.state == literal_column("'pending'"),
    tool_calls.c.kind != "client_tool",
    tool_calls.c.kind != "question",
)
_FINISHED = select(*sessions.c["id", "public_id", "tenant_id"]).where(
    sessions.c.keep_seconds.is_not(None),
    func.extract("epoch", _idle_for) > sessions.c.keep_seconds,
    (sessions.c.status == "idle") | ((sessions.c.status == "waiting") & _is_abandoned),
    sessions.c.due_at.is_(None),
    ~exists().where(_child.c.root_id == sessions.c.id, _child.c.status != "idle"),
    ~exists().where(webhook_deliveries.c.session_id == sessions.c.id, webhook_deliveries.c.due_at.is_not(None)),
    # The reply's links to its files must work for as long as they say.
    (func.extract("epoch", _idle_for) > bindparam("link_seconds", type_=Integer))
    | ~exists().where(sends.c.session_id == sessions.c.id, func.json_array_length(sends.c.files) > 0),
)
_FINISHED_BATCH = Query(
    _FINISHED.where(is_ready(JOB, sessions.c.id, sessions.c.public_id)).limit(bindparam("limit", BATCH, Integer))
)
_IS_FINISHED = Query(_FINISHED.where(sessions.c.id == bindparam("session")))


async def finished_temporary_sessions(db: Executor, skip: list[str], link_seconds: int) -> list[Item]:
    """Return temporary sessions that have no work, hook, child, webhook or link left, named by their public ids."""
    return [Item(*row) for row in await db.all(_FINISHED_BATCH, skip=skip, link_seconds=link_seconds)]


async def is_finished(db: Executor, session_id: int, link_seconds: int) -> bool:
    """Return whether a session still meets the conditions of `finished_temporary_sessions`."""
    return await db.first(_IS_FINISHED, session=session_id, link_seconds=link_seconds) is not None
