"""The entries that an end user may list, correct and delete: what their agents' models noted, or is public."""

from dataclasses import dataclass

from everloop.domain.caller import Caller, EndUser
from everloop.domain.entry import MADE_PUBLIC, Entry, EntryEdit
from everloop.domain.errors import Invalid
from everloop.domain.page import Page
from everloop.domain.precondition import Precondition
from everloop.features.entries import queries
from everloop.features.entries.schemas import EntryEditBody, UserEntryQuery
from everloop.services.session_writer import SessionWriter
from everloop.store.entries import EntryStore, entry_not_found

MAX_CORRECTION_CHARS = 2000


@dataclass(frozen=True, slots=True)
class OwnMemories:
    """The memories of the end user who is calling. To them, no other entry exists."""

    writer: SessionWriter
    caller: Caller
    user: EndUser
    store: EntryStore

    async def page(self, scope: None, query: UserEntryQuery) -> Page[Entry]:
        return await self.store.page(scope, query.agent, query.shared, query, queries.is_memory_of(self._agents))

    async def get(self, entry_id: str) -> Entry:
        return self._checked(await self.store.get(entry_id))

    async def edit(self, entry_id: str, edit: EntryEditBody, condition: Precondition) -> Entry:
        """Replace a memory's text."""
        if others := [name for name in edit.model_dump(exclude_none=True) if name != "body"]:
            self.caller.require_operator(f"change an entry's {others[0]}, only its body")
        if len(edit.body or "") > MAX_CORRECTION_CHARS:
            raise Invalid(("body", f"an end user may write at most {MAX_CORRECTION_CHARS} characters"))
        await self.writer.limit_rate(self.caller, "corrections of memories")

        def correct(old: Entry) -> Entry:
            condition.check(self._checked(old).etag, f"The entry {old.path}")
            return old.edited(EntryEdit(body=edit.body), self.caller.name)

        found = await self.get(entry_id)
        budget = await queries.entries_budget(self.writer.db, self.caller.tenant_id, found.agent or found.noted_by)
        try:
            return await self.store.edit(found, correct, budget, found.noted_by)
        except Invalid:
            # The store's own message gives the size of entries that the user may not see.
            raise Invalid(("body", "this entry is pinned, and there is no room for so long a text")) from None

    async def delete(self, entry_id: str, condition: Precondition) -> None:
        await self.store.delete(await self.get(entry_id), condition, self._checked)

    @property
    def _agents(self) -> tuple[str, ...]:
        """A memory may come from any of the user's sessions, so a token for one session gets none."""
        return () if self.user.session_id else self.user.agents

    def _checked(self, entry: Entry) -> Entry:
        """Return the entry if it is one that `queries.is_memory_of` selects, or else raise `NotFound`."""
        agents = self._agents
        is_for_agents = entry.noted_by in (MADE_PUBLIC, *agents) and entry.agent in (None, *agents)
        if not (agents and entry.public and is_for_agents):
            raise entry_not_found(entry.id)
        return entry
