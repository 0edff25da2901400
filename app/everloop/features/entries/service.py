"""Gives operators every agent's entries, in a session's scopes or a user's, and gives an end user their memories."""

from dataclasses import dataclass, replace

from everloop.domain.caller import Caller
from everloop.domain.entry import Entry, Scope
from everloop.domain.errors import Invalid, NotFound
from everloop.domain.memory import MemoryIdentity
from everloop.domain.page import Page
from everloop.domain.precondition import Precondition
from everloop.features.entries import queries
from everloop.features.entries.memories import OwnMemories
from everloop.features.entries.schemas import EntryEditBody, NewEntryBody, Ownership, UserEntryQuery
from everloop.services.session_writer import SessionWriter
from everloop.store import agents, memory_identities
from everloop.store.database import Database
from everloop.store.entries import EntryStore


@dataclass(frozen=True, slots=True)
class OperatorEntries:
    """The entries that one request is about."""

    db: Database
    caller: Caller
    store: EntryStore
    identity: MemoryIdentity | None
    """The session's agent, or None if the request names only a user."""

    async def page(self, scope: Scope | None, query: UserEntryQuery) -> Page[Entry]:
        return await self.store.page(scope, query.agent, query.shared, query)

    async def get(self, entry_id: str) -> Entry:
        return await self.store.get(entry_id)

    async def stored_as(self, new: NewEntryBody) -> Entry:
        """Return the entry that is now where `put` stores this one."""
        reader = new.agent or ("" if new.shared else self._session_agent or "")
        if entry := (await self.store.at_path(reader, new.path)).get(new.scope):
            return entry
        raise NotFound("entry_not_found", "The entry was stored, and has since been moved or deleted.")

    async def put(self, new: NewEntryBody, condition: Precondition) -> Entry:
        old = (await self.store.at_path(self._session_agent, new.path)).get(new.scope) if self._session_agent else None
        agent = await self._owner(new, old.agent if old else None)
        entry = Entry.of(new, self.caller.name, agent).with_public(new.public)
        return await self.store.put(entry, await self._budget(agent), self._session_agent, condition=condition)

    async def edit(self, entry_id: str, edit: EntryEditBody, condition: Precondition) -> Entry:
        found = await self.store.get(entry_id)
        agent = await self._owner(edit, found.agent)

        def change(old: Entry) -> Entry:
            condition.check(old.etag, f"The entry {old.path}")
            new = old.edited(edit, self.caller.name).with_public(edit.public)
            return replace(new, agent=old.agent if agent == found.agent else agent)

        return await self.store.edit(found, change, await self._budget(agent), self._session_agent)

    async def delete(self, entry_id: str, condition: Precondition) -> None:
        await self.store.delete(await self.store.get(entry_id), condition)

    @property
    def _session_agent(self) -> str | None:
        return self.identity.agent if self.identity else None

    async def _owner(self, asked: Ownership, current: str | None) -> str | None:
        """Return the agent that the entry is to belong to, or None if it is to be shared."""
        name = asked.agent if asked.agent != current else None
        # A mistyped name would store an entry that no agent ever sees.
        if name and not name.startswith("inline:") and not await agents.find_id(self.db, self.caller.tenant_id, name):
            raise NotFound("agent_not_found", f"There is no agent {name!r}.")
        if asked.shared is None or asked.agent:
            return asked.agent or current
        if not (asked.shared or current or self._session_agent):
            raise Invalid(("agent", "name the agent that the entry is to belong to"))
        return None if asked.shared else current or self._session_agent

    async def _budget(self, agent: str | None) -> int:
        """Return the tokens for entries of the agent that will be shown the entry, or the default if it is unknown."""
        if self.identity and agent in (None, self.identity.agent):
            return self.identity.entries_budget
        return await queries.entries_budget(self.db, self.caller.tenant_id, agent)


class EntryService:
    """Gives a route the entries that the caller asked for."""

    def __init__(self, writer: SessionWriter) -> None:
        self._writer, self._db = writer, writer.db

    async def of_session(self, caller: Caller, public_id: str) -> OperatorEntries:
        """Return the entries in a session's scopes: its own, its board's and its user's."""
        session = await self._writer.get_session(caller, public_id)
        identity = await memory_identities.of_version(self._db, session.agent_id, session.pinned_version)
        return OperatorEntries(self._db, caller, EntryStore.of(self._db, session), identity)

    def of_user(self, caller: Caller, user: str) -> OperatorEntries | OwnMemories:
        """Return a user's entries: all of them to an operator, and their memories to the user."""
        caller.require_self(user)
        store = EntryStore(self._db, caller.tenant_id, None, user)
        if caller.user:
            return OwnMemories(self._writer, caller, caller.user, store)
        return OperatorEntries(self._db, caller, store, None)

    async def erase_user(self, caller: Caller, user: str) -> None:
        await queries.delete_of_user(self._db, caller.tenant_id, user)
