"""Reads and writes the entries that a session can access: its own, its board's and its user's.

An entry is a note that an agent keeps outside the log. A board holds the entries that a root session shares with its
descendants. Within each of these scopes, an entry either belongs to one agent or is shared by all.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime
from typing import get_args

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Text,
    and_,
    any_,
    bindparam,
    case,
    exists,
    func,
    or_,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from everloop.context.entries import pinned_tokens
from everloop.domain.entry import MAX_ENTRIES, Entry, Fidelity, Scope
from everloop.domain.errors import Conflict, Invalid, NotFound
from everloop.domain.page import Page, Paging
from everloop.domain.precondition import UNCONDITIONAL, Precondition
from everloop.domain.session import Session
from everloop.store.database import Database, Executor, Transaction
from everloop.store.erasure import hold_session
from everloop.store.paging import fetch_page
from everloop.store.query import Query, Row, RowReader
from everloop.store.tables import entries, sessions

Fence = Callable[[Transaction], Awaitable[None]]
"""Locks the writer's session, and raises if the writer may no longer write."""

_SHARED = ""
_TERMS = "terms", "terms_version"

_read_row = RowReader(Entry)


def read_entry(row: Row) -> Entry:
    entry = _read_row(row)
    entry.agent = entry.agent or None
    return entry


def _in_scopes_of(tenant: object, **owners: object) -> ColumnElement[bool]:
    places = (and_(entries.c.scope == scope, entries.c.owner == owner) for scope, owner in owners.items())
    return and_(entries.c.tenant_id == tenant, or_(*places))


FIELDS = [column for column in entries.c if column.name not in _TERMS]
in_scopes = _in_scopes_of(bindparam("tenant"), **{scope: bindparam(scope) for scope in get_args(Scope)})
_own = entries.alias("own")
# An agent's own entry takes the place of an older shared one. A later change to the shared one must still be seen.
_is_replaced = exists().where(
    *(_own.c[name] == entries.c[name] for name in ("tenant_id", "scope", "owner", "path")),
    _own.c.agent == bindparam("reader"),
    _own.c.updated_at > entries.c.updated_at,
)
is_visible = in_scopes & or_(entries.c.agent == bindparam("reader"), and_(entries.c.agent == _SHARED, ~_is_replaced))
_by_id = in_scopes, entries.c.id == bindparam("entry")
_beside = [entries.c[name] == bindparam(name) for name in ("tenant_id", "scope", "owner", "agent")]
_body_if_shown = case((entries.c.fidelity == "full", entries.c.body), else_="").label("body")
ORDER = entries.c.path, entries.c.scope, entries.c.agent

_ALL = Query(select(*FIELDS).where(is_visible).order_by(*ORDER))
_AT_PATH = Query(select(*FIELDS).where(is_visible, entries.c.path == bindparam("path")).order_by(*ORDER))
_PINNED = Query(select(*FIELDS).where(is_visible, entries.c.pinned))
_SHOWN = Query(
    select(*(column for column in FIELDS if column.name != "body"), _body_if_shown)
    .where(is_visible, entries.c.fidelity != "archive")
    .order_by(*ORDER)
)
_GET = Query(select(*FIELDS).where(*_by_id))
_LOCK = Query(select(*FIELDS).where(*_by_id).with_for_update())
_LOCK_PLACE = Query(select(*FIELDS).where(*_beside, entries.c.path == bindparam("path")).with_for_update())
_COUNT_OTHERS = Query(select(func.count()).where(*_beside, entries.c.path != bindparam("path")))
_insert = insert(entries).values({column.name: bindparam(column.name) for column in FIELDS})
_REPLACED = (
    "kind",
    "body",
    "summary",
    "author",
    "pinned",
    "fidelity",
    "demoted_from",
    "noted_by",
    "updated_at",
    *_TERMS,
)
_PUT = Query(
    _insert.on_conflict_do_update(
        constraint=entries.primary_key, set_={n: _insert.excluded[n] for n in _REPLACED}
    ).returning(*FIELDS)
)
_ADD = Query(_insert.on_conflict_do_nothing().returning(*FIELDS))
_DELETE = Query(entries.delete().where(*_by_id).returning(*FIELDS))
_DEMOTE = Query(
    update(entries)
    .where(in_scopes, entries.c.id == any_(bindparam("ids", type_=ARRAY(Text))))
    .where(entries.c.updated_at <= bindparam("as_of"), ~entries.c.pinned)
    .values(fidelity=bindparam("level"), demoted_from=func.coalesce(entries.c.demoted_from, entries.c.fidelity))
)
# Incrementing the revision makes the session's owner reload the flag.
_SET_HAS_ENTRIES = Query(
    update(sessions)
    .where(sessions.c.id == bindparam("key"), ~sessions.c.has_entries)
    .values(has_entries=True, revision=sessions.c.revision + 1)
)


class EntryStore:
    """Every agent's entries in the scopes of one session, or of one user if there is no session.

    This is what operators work with. Whatever acts for an agent uses `AgentEntries`, which keeps to that agent's.
    """

    def __init__(
        self,
        db: Database,
        tenant_id: str,
        session_id: int | None,
        user_id: str | None,
        root_id: int | None = None,
        fence: Fence | None = None,
    ) -> None:
        self._db, self._fence = db, fence
        self._tenant_id, self._session_id, self._user_id = tenant_id, session_id, user_id
        self._board_id = root_id or session_id
        self.keys = {
            "tenant": tenant_id,
            "session": str(session_id),
            "board": str(self._board_id),
            "user": user_id or "",
        }

    @classmethod
    def of(cls, db: Database, session: Session, fence: Fence | None = None) -> "EntryStore":
        return cls(db, session.tenant_id, session.id, session.user_id, session.root_id, fence)

    async def visible_to(self, agent: str) -> list[Entry]:
        """Return the entries that an agent sees, including archived ones, ordered by path."""
        return await self._read(self._db, _ALL, agent)

    async def at_path(self, agent: str, path: str) -> dict[Scope, Entry]:
        """Return the entry that this path names for an agent in each scope: its own, or else the shared one."""
        return {entry.scope: entry for entry in await self._read(self._db, _AT_PATH, agent, path=path)}

    async def for_prompt(self, agent: str) -> list[Entry]:
        """Return the entries that an agent sees and that are not archived. Only those in `full` have a `body`."""
        return await self._read(self._db, _SHOWN, agent)

    async def get(self, entry_id: str) -> Entry:
        if not (row := await self._db.first(_GET, **self.keys, entry=entry_id)):
            raise entry_not_found(entry_id)
        return read_entry(row)

    async def page(
        self,
        scope: Scope | None,
        agent: str | None,
        shared: bool | None,
        paging: Paging,
        *conditions: ColumnElement[bool],
    ) -> Page[Entry]:
        """Return a page of entries. Each filter applies unless it is None."""
        filters = ((entries.c.scope, scope), (entries.c.agent, agent), (entries.c.agent == _SHARED, shared))
        listed = select(*FIELDS).where(
            _in_scopes_of(**self.keys),
            *conditions,
            *(column == value for column, value in filters if value is not None),
        )
        return await fetch_page(self._db, listed, ORDER, paging, read_entry)

    async def put(
        self,
        entry: Entry,
        budget: int,
        reader: str | None,
        instead_of: Entry | None = None,
        condition: Precondition = UNCONDITIONAL,
    ) -> Entry:
        """Create the entry, or replace the one at its place, and delete `instead_of`.

        `budget` is the tokens that the agent `reader` has for entries, which limits what can be pinned.
        """
        async with self._db.transaction() as tx:
            await self._hold(tx, entry.scope)
            before = await self._pinned_tokens(tx, entry, reader)
            if instead_of:
                await tx.all(_DELETE, **self.keys, entry=instead_of.id)
            query = _PUT
            if condition != UNCONDITIONAL:
                row = await tx.first(_LOCK_PLACE, **self._row(entry))
                condition.check(read_entry(row).etag if row else None, f"The entry {entry.path}")
                # An empty place cannot be locked, so the write itself must fail if the place has been taken since.
                query = _PUT if row else _ADD
            stored = await self._write(tx, query, entry)
            _refuse_pins_over_budget(before, await self._pinned_tokens(tx, entry, reader), budget)
        return stored

    async def store(self, tx: Transaction, entry: Entry) -> Entry:
        """Write a copied entry in the caller's transaction. Raise `Conflict` if its scope is full."""
        await self._hold(tx, entry.scope)
        # An export from an earlier release can hold an entry that was pinned after it had been demoted.
        is_shortened_pin = entry.pinned and entry.fidelity != "archive"
        return await self._write(tx, _PUT, replace(entry, fidelity="full") if is_shortened_pin else entry)

    async def edit(self, found: Entry, change: Callable[[Entry], Entry], budget: int, reader: str | None) -> Entry:
        """Lock an entry, and store what `change` makes of its current state. `budget` and `reader` are as in `put`.

        If the result has a new id, it is a copy, and the original stays.
        """
        async with self._db.transaction() as tx:
            await self._hold(tx, found.scope)
            if not (row := await tx.first(_LOCK, **self.keys, entry=found.id)):
                raise entry_not_found(found.id)
            entry = change(read_entry(row))
            before = await self._pinned_tokens(tx, entry, reader)
            await tx.all(_DELETE, **self.keys, entry=entry.id)
            stored = await self._write(tx, _ADD, entry)
            _refuse_pins_over_budget(before, await self._pinned_tokens(tx, entry, reader), budget)
        return stored

    async def delete(
        self, found: Entry, condition: Precondition = UNCONDITIONAL, check: Callable[[Entry], object] | None = None
    ) -> None:
        """Delete an entry. `check` gets it as it is under its lock, and raises to keep it."""
        async with self._db.transaction() as tx:
            await self._hold(tx, found.scope)
            if row := await tx.first(_DELETE, **self.keys, entry=found.id):
                deleted = read_entry(row)
                if check:
                    check(deleted)
                condition.check(deleted.etag, f"The entry {found.path}")

    async def demote(self, levels: dict[str, Fidelity], as_of: datetime) -> None:
        """Lower the entries with these ids to these fidelities, except those that were changed after `as_of`."""
        for level in set(levels.values()):
            ids = [id_ for id_ in levels if levels[id_] == level]
            await self._db.all(_DEMOTE, **self.keys, level=level, ids=ids, as_of=as_of)

    async def _read(self, db: Executor, query: Query, agent: str, **parameters: str) -> list[Entry]:
        return [read_entry(row) for row in await db.all(query, **self.keys, reader=agent, **parameters)]

    async def _hold(self, tx: Transaction, scope: Scope) -> None:
        """Begin a change on the session's behalf. The locks are taken in the order in which a deletion takes them."""
        if (owner := self._owning_session(scope)) and owner != self._session_id:
            await hold_session(tx, owner)
        if self._fence:
            await self._fence(tx)
        if owner and owner == self._session_id:
            await tx.all(_SET_HAS_ENTRIES, key=owner)
        if self._session_id:
            await hold_session(tx, self._session_id)

    async def _pinned_tokens(self, tx: Transaction, entry: Entry, reader: str | None) -> int:
        """Return the size of the pinned entries that are shown beside this one, or 0 if it is not pinned."""
        return pinned_tokens(await self._read(tx, _PINNED, entry.agent or reader or _SHARED)) if entry.pinned else 0

    async def _write(self, tx: Transaction, query: Query, entry: Entry) -> Entry:
        row = self._row(entry)
        if (await tx.all(_COUNT_OTHERS, **row))[0][0] >= MAX_ENTRIES:
            raise Conflict("too_many_entries", f"A scope holds at most {MAX_ENTRIES} entries. Delete or merge some.")
        if not (written := await tx.first(query, **row)):
            raise Conflict("entry_exists", f"There is already an entry at {entry.path}.")
        return read_entry(written)

    def _owning_session(self, scope: Scope) -> int | None:
        return {"session": self._session_id, "board": self._board_id}.get(scope)

    def _row(self, entry: Entry) -> dict[str, object]:
        if entry.scope == "user" and not self._user_id:
            raise Invalid(("scope", "this session has no user, so it has no user scope"))
        session_id = self._owning_session(entry.scope)
        place = {"tenant_id": self._tenant_id, "session_id": session_id, "owner": str(session_id or self._user_id)}
        return place | {name: getattr(entry, name) for name in Entry.__slots__} | {"agent": entry.agent or _SHARED}


def _refuse_pins_over_budget(before: int, after: int, budget: int) -> None:
    # A budget may have shrunk since the entries were pinned, and a change that adds nothing must still be possible.
    if after > max(before, budget):
        advice = "shorten this entry, unpin another, or raise the agent's context.entries_tokens and budget_tokens"
        raise Invalid(("pinned", f"pinned entries would take {after} tokens, and there is room for {budget}; {advice}"))


def entry_not_found(entry_id: str) -> NotFound:
    return NotFound("entry_not_found", f"There is no entry {entry_id[:64]!r} here.")
