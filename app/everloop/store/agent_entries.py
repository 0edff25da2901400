"""Decides which entries an agent sees, and whose its writes become. All that acts for an agent goes through here."""

from collections.abc import Callable
from datetime import datetime

from everloop.domain.entry import BY_MODEL, MADE_PUBLIC, Entry, EntryEdit, Fidelity, NewEntry, Scope
from everloop.domain.memory import MemoryIdentity
from everloop.domain.session import Session
from everloop.store.database import Database
from everloop.store.entries import EntryStore, Fence
from everloop.store.entry_search import UnseenEntries


class AgentEntries:
    """The entries of one agent in one session: those that it wrote for itself, and the shared ones."""

    def __init__(self, db: Database, session: Session, identity: MemoryIdentity, fence: Fence | None = None) -> None:
        self._store = EntryStore.of(db, session, fence)
        self._unseen = UnseenEntries(db, self._store, identity.agent)
        self._agent, self._shares, self._budget = identity.agent, identity.shares, identity.entries_budget

    async def all(self) -> list[Entry]:
        """Return every visible entry, including archived ones, ordered by path."""
        return await self._store.visible_to(self._agent)

    async def at_path(self, path: str) -> dict[Scope, Entry]:
        return await self._store.at_path(self._agent, path)

    async def for_prompt(self) -> list[Entry]:
        return await self._store.for_prompt(self._agent)

    async def search_unseen(self, query: str, limit: int) -> tuple[list[Entry], list[Entry]]:
        return await self._unseen.search(query, limit)

    async def put(self, new: NewEntry, author: str) -> Entry:
        """Create the entry, or replace the one that the agent has at its path."""
        old = (await self.at_path(new.path)).get(new.scope)
        # A board exists to be read by the other agents of a family.
        is_shared = self._shares or new.scope == "board" or (old and old.shared and self._may_rewrite(old))
        entry = Entry.of(new, author, None if is_shared else self._agent)
        entry.noted_by = self._agent if author == BY_MODEL else None
        return await self._store.put(entry, self._budget, self._agent, old if old and is_shared and old.agent else None)

    async def edit(self, found: Entry, edit_of: Callable[[Entry], EntryEdit], author: str) -> Entry:
        """Apply the edit that `edit_of` returns for the entry. Text that must not be shared goes into a copy."""

        def change(old: Entry) -> Entry:
            new = old.edited(edit_of(old), author)
            has_new_text = (new.path, new.body, new.summary) != (old.path, old.body, old.summary)
            if has_new_text and old.noted_by != self._agent:
                new.noted_by = self._agent if author == BY_MODEL and old.noted_by == MADE_PUBLIC else None
            return new.copy_for(self._agent) if has_new_text and not self._may_rewrite(old) else new

        return await self._store.edit(found, change, self._budget, self._agent)

    async def delete(self, found: Entry) -> None:
        await self._store.delete(found)

    async def demote(self, levels: dict[str, Fidelity], as_of: datetime) -> None:
        await self._store.demote(levels, as_of)

    def _may_rewrite(self, entry: Entry) -> bool:
        """Return whether the agent's words may go into this entry. A user's shared entry would take them elsewhere."""
        return self._shares or not (entry.shared and entry.scope == "user")
