"""The requests and responses of the entry routes."""

from datetime import datetime

from pydantic import Field, model_validator

from everloop.api.schemas.views import ETag, View, one_of
from everloop.domain.entry import EntryAgent, EntryEdit, Fidelity, Kind, NewEntry, Scope
from everloop.domain.fields import StrictModel
from everloop.domain.page import Paging


class UserEntryQuery(Paging):
    agent: EntryAgent | None = Field(None, description="Only the entries that belong to this agent.")
    shared: bool | None = Field(None, description="Only the shared entries, or only those that belong to an agent.")


class EntryQuery(UserEntryQuery):
    scope: Scope | None = None


class Ownership(StrictModel):
    """Says whose an entry is, and who sees it. Only operators may say so, so the memory tools lack these fields."""

    agent: EntryAgent | None = Field(None, description="Makes the entry this agent's own.")
    shared: bool | None = Field(
        None, description="True shows the entry to every agent. False makes it the own entry of the session's agent."
    )
    public: bool | None = Field(
        None, description="True lists the entry among its user's memories, and false hides it from them."
    )

    @model_validator(mode="after")
    def _refuse_both(self) -> "Ownership":
        if self.shared and self.agent:
            raise ValueError("an entry is either shared or one agent's own, so give either shared or agent")
        return self


class NewEntryBody(Ownership, NewEntry):
    """An entry to store. By default it replaces the one that the session's agent has at that path, or is shared."""


class EntryEditBody(Ownership, EntryEdit):
    """Changes to an entry. A field that is left out keeps its value."""


class EntryView(View):
    id: str
    scope: str = one_of(Scope)
    path: str
    agent: str | None = Field(description="The only agent that sees the entry, or null if it is shared.")
    shared: bool
    public: bool = Field(description="Whether its user can see, correct and delete it, with the scope `memories`.")
    kind: str = one_of(Kind)
    body: str
    summary: str
    author: str
    pinned: bool
    fidelity: str = one_of(Fidelity)
    created_at: datetime
    updated_at: datetime
    etag: ETag
