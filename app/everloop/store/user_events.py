"""Queries for users' feeds.

An entry is inserted with no position. A deferred trigger, which the migration `user_feeds` creates, gives it the next
one from the user's row in `feeds` while the transaction commits. That row stays locked until the commit is visible, so
entries appear in the order of their positions. It is the last lock that a transaction takes, so it can cause no
deadlock, and a process that stalls inside a transaction does not hold it.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ARRAY,
    CTE,
    JSON,
    BigInteger,
    ColumnElement,
    Integer,
    Select,
    Text,
    any_,
    bindparam,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import Insert, insert

from everloop.domain.session import Session
from everloop.domain.user_events import FeedEntry, StoredFeedEntry, has_feed, position_at
from everloop.store.database import Executor
from everloop.store.query import Query, RowReader
from everloop.store.tables import feed_entries as entries
from everloop.store.tables import feeds, sessions

ENTRIES_PER_READ = 100
_DELETED_AT_ONCE = 5000

_read_entry = RowReader(StoredFeedEntry)
_tenant, _user = bindparam("tenant", type_=Text), bindparam("user", type_=Text)
_of_user = entries.c.tenant_id == _tenant, entries.c.user_id == _user
_users_feed = feeds.c.tenant_id == _tenant, feeds.c.user_id == _user
_before = bindparam("before", type_=BigInteger)


def _insert(owner: CTE) -> Insert:
    """Build the insert of the parameter `feed_entries` for the session and the tenant that `owner` selects."""
    row_type: ColumnElement[Any] = literal_column(f"NULL::{entries.fullname}")
    given = func.json_populate_recordset(row_type, bindparam("feed_entries", type_=JSON))
    new = given.table_valued(*FeedEntry.__slots__)
    rows = select(owner.c.session_id, owner.c.tenant_id, _user, *new.c).select_from(owner.join(new, true()))
    return insert(entries).from_select(["session_id", "tenant_id", "user_id", *FeedEntry.__slots__], rows)


def _is_in_batch(ids: Select[Any]) -> ColumnElement[bool]:
    return entries.c.id == any_(func.array(ids.limit(_DELETED_AT_ONCE).correlate(None).scalar_subquery()))


def _delete_entries(*conditions: ColumnElement[bool]) -> Query:
    """Build a query that deletes a batch. It skips what a session's deletion has locked, which could deadlock."""
    free = select(entries.c.id).where(*conditions).with_for_update(skip_locked=True)
    return Query(entries.delete().where(_is_in_batch(free)).returning(entries.c.id))


_owner = select(bindparam("session", type_=BigInteger).label("session_id"), _tenant.label("tenant_id")).cte("owner")
_ADD = Query(_insert(_owner))
_PAGE = Query(
    select(
        *(entries.c[name] for name in FeedEntry.__slots__ if name != "public_session_id"),
        *entries.c["position", "session_id"],
        func.coalesce(sessions.c.public_id, entries.c.public_session_id).label("public_session_id"),
        sessions.c.agent,
    )
    .select_from(entries.outerjoin(sessions))
    .where(*_of_user, entries.c.position >= bindparam("first"))
    .order_by(entries.c.position)
    .limit(bindparam("limit", ENTRIES_PER_READ, Integer))
)
_LAST_POSITION = Query(select(feeds.c.last_position).where(*_users_feed))
_watched = (
    func.unnest(bindparam("tenants", type_=ARRAY(Text)), bindparam("users", type_=ARRAY(Text)))
    .table_valued("tenant_id", "user_id")
    .render_derived()
)
_LAST_POSITIONS = Query(
    select(feeds).where(feeds.c.tenant_id == _watched.c.tenant_id, feeds.c.user_id == _watched.c.user_id)
)
_ERASE_ENTRIES = _delete_entries(*_of_user, entries.c.position.is_not(None))
_ERASE_FEED = Query(feeds.delete().where(*_users_feed))
# Ids follow time closely, so the oldest entries are found with no index on their positions.
_EXPIRE_ENTRIES = _delete_entries(
    _is_in_batch(select(entries.c.id).order_by(entries.c.id)), entries.c.position < _before
)
_idle = select(feeds).where(feeds.c.last_position < _before).limit(_DELETED_AT_ONCE)
_idle_feeds = _idle.with_for_update(skip_locked=True).cte("idle")
_EXPIRE_FEEDS = Query(
    feeds.delete()
    .where(feeds.c.tenant_id == _idle_feeds.c.tenant_id, feeds.c.user_id == _idle_feeds.c.user_id)
    .returning(feeds.c.last_position)
)


def commit_cte(head: CTE) -> CTE:
    """Build the CTE that adds a commit's entries. If `head` matches no session, nothing is added."""
    return _insert(head).cte("add_to_feed")


async def add(tx: Executor, session: Session, entry: FeedEntry) -> None:
    """Add an entry for a session that this transaction creates or deletes, if the session belongs in a feed."""
    if has_feed(session) and session.is_listed:
        session_id = None if entry.change == "deleted" else session.id
        await tx.all(_ADD, session=session_id, tenant=session.tenant_id, user=session.user_id, feed_entries=[entry])


async def page(db: Executor, tenant_id: str, user_id: str, first: int) -> list[StoredFeedEntry]:
    """Return the next `ENTRIES_PER_READ` entries from the position `first`."""
    return [_read_entry(row) for row in await db.all(_PAGE, tenant=tenant_id, user=user_id, first=first)]


async def last_position(db: Executor, tenant_id: str, user_id: str) -> int:
    row = await db.first(_LAST_POSITION, tenant=tenant_id, user=user_id)
    return row[0] if row else 0


async def last_positions(db: Executor, users: Sequence[tuple[str, str]]) -> dict[tuple[str, str], int]:
    """Return the last position of each of these feeds that has one, by its tenant and user."""
    rows = await db.all(_LAST_POSITIONS, tenants=[each[0] for each in users], users=[each[1] for each in users])
    return {(row["tenant_id"], row["user_id"]): row["last_position"] for row in rows}


async def erase_user(db: Executor, tenant_id: str, user_id: str) -> None:
    while await db.all(_ERASE_ENTRIES, tenant=tenant_id, user=user_id):
        pass
    await db.all(_ERASE_FEED, tenant=tenant_id, user=user_id)


async def delete_older(db: Executor, time: datetime) -> bool:
    """Delete a batch of the entries from before `time`, and of the feeds idle since. Return True if more may be."""
    counts = [len(await db.all(query, before=position_at(time))) for query in (_EXPIRE_ENTRIES, _EXPIRE_FEEDS)]
    return _DELETED_AT_ONCE in counts
