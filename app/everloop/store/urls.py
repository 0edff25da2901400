"""An index of where each URL in a family of sessions came from.

It is built from the log when a URL is checked, and each check reads only the messages since the last. It therefore
needs no care in folds, forks and imports, and costs a session that fetches nothing no work.
"""

import asyncio
from contextlib import suppress
from hashlib import sha256

from sqlalchemy import ARRAY, JSON, BigInteger, Text, any_, bindparam, func, literal_column, or_, select
from sqlalchemy.dialects.postgresql import insert

from everloop.context import urls
from everloop.context.urls import UrlTools
from everloop.domain.errors import NotFound
from everloop.domain.message import ToolCall
from everloop.store import attachments, messages
from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.tables import seen_urls, sessions, tool_calls, url_scans

_BATCH_MESSAGES = 200

_root = bindparam("root", type_=BigInteger)
_in_family = or_(sessions.c.id == _root, sessions.c.root_id == _root)
_BEHIND = Query(
    select(sessions.c.id, sessions.c.last_seq, func.coalesce(url_scans.c.resume_after, 0))
    .outerjoin_from(sessions, url_scans)
    .where(_in_family, sessions.c.last_seq > func.coalesce(url_scans.c.last_seq, 0))
)
_APPROVED = Query(
    select(tool_calls.c.id).where(
        tool_calls.c.session_id == bindparam("session"),
        tool_calls.c.id == any_(bindparam("ids", type_=ARRAY(Text))),
        tool_calls.c.approved_by.is_not(None),
    )
)
_new_rows = func.json_populate_recordset(literal_column(f"NULL::{seen_urls.fullname}"), bindparam("rows", type_=JSON))
_add = insert(seen_urls).from_select(seen_urls.c.keys(), select(*_new_rows.table_valued(*seen_urls.c.keys()).c))
_ADD = Query(
    _add.on_conflict_do_update(
        constraint=seen_urls.primary_key, set_={"source": _add.excluded.source}, where=_add.excluded.source == "person"
    )
)
_scan = insert(url_scans).values({column.name: bindparam(column.name) for column in url_scans.c})
_SAVE_SCAN = Query(
    _scan.on_conflict_do_update(
        constraint=url_scans.primary_key, set_={name: _scan.excluded[name] for name in ("last_seq", "resume_after")}
    )
)
_FIRST_SOURCE = Query(
    select(seen_urls.c.source)
    .join_from(sessions, seen_urls)
    .where(_in_family, seen_urls.c.digest == bindparam("digest"))
    .order_by(seen_urls.c.source != "person", seen_urls.c.seen_at, seen_urls.c.source)
    .limit(1)
)


async def was_supplied(db: Executor, root_id: int, url: str, tools: UrlTools) -> bool:
    """Return whether a person gave this normalised URL, or a result did before any model of the family wrote it."""
    for session_id, last_seq, resume_after in await db.all(_BEHIND, root=root_id):
        # A child may be deleted in the meantime.
        with suppress(NotFound):
            await _scan_log(db, session_id, resume_after, last_seq, tools)
    row = await db.first(_FIRST_SOURCE, root=root_id, digest=_digest(url))
    return row is not None and row["source"] != "model"


async def _scan_log(db: Executor, session_id: int, resume_after: int, last_seq: int, tools: UrlTools) -> None:
    calls: dict[str, ToolCall] = {}
    for after in range(resume_after, last_seq, _BATCH_MESSAGES):
        until = min(after + _BATCH_MESSAGES, last_seq)
        log = await attachments.expand_attachments(db, session_id, await messages.between(db, session_id, after, until))
        calls |= {call.id: call for message in log for call in message.tool_calls or ()}
        fetches = [id_ for id_, call in calls.items() if call.name in tools.fetching]
        approved = {row["id"] for row in await db.all(_APPROVED, session=session_id, ids=fetches)} if fetches else set()
        found = await asyncio.to_thread(urls.sightings, log, calls, approved, tools)
        rows = [
            {"session_id": session_id, "digest": digest, "source": seen.source, "seen_at": seen.seen_at}
            # Two scans of one log must lock its rows in the same order.
            for digest, seen in sorted((_digest(seen.url), seen) for seen in found)
        ]
        await db.all(_ADD, rows=rows)
        # The last reply may get more results, and a result can be judged only beside its call.
        if reply := next((message for message in reversed(log) if message.role == "assistant"), None):
            resume_after, calls = reply.seq - 1, {call.id: call for call in reply.tool_calls or ()}
        await db.all(_SAVE_SCAN, session_id=session_id, last_seq=until, resume_after=resume_after)


def _digest(url: str) -> str:
    return sha256(url.encode()).hexdigest()[:32]
