"""Entries: the notes, facts and plans that an agent keeps outside the log."""

import secrets
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from everloop.domain.clock import now
from everloop.domain.errors import Invalid
from everloop.domain.fields import StrictModel
from everloop.domain.precondition import entity_tag
from everloop.domain.text import shorten

Scope = Literal["session", "board", "user"]
"""Which sessions see an entry: one session, a session and its children (`board`), or all the sessions of a user."""
Kind = Literal["note", "fact", "question", "requirement", "plan", "lesson"]
Fidelity = Literal["full", "summary", "index", "archive"]
"""How much of an entry a prompt shows: its body, its summary, its path (`index`), or nothing (`archive`)."""

BY_MODEL, BY_SERVICE, BY_TOOL = "model", "service", "tool"
"""The values of `Entry.author` for entries that no API caller wrote."""

MADE_PUBLIC = "*"
"""The value of `Entry.noted_by` for an entry that an operator has chosen to show to its user."""

MAX_ENTRIES = 2000
"""The most entries that one scope may hold for each agent, and the most shared ones."""

# An API caller's entries have `Caller.name` as their author, which starts with this for an end user.
_BY_END_USER = "user:"
_SUMMARY_CHARS = 120

EntryPath = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
Body = Annotated[str, Field(max_length=50_000)]
Summary = Annotated[str, Field(max_length=300)]
EntryAgent = Annotated[str, Field(pattern=r"^(inline:)?[A-Za-z0-9_-]{1,64}$")]
"""The agent that an entry belongs to, as `MemoryIdentity.agent` names it."""


class NewEntry(StrictModel):
    """An entry to store. It replaces any entry with the same path in the same scope."""

    path: EntryPath
    body: Body
    summary: Summary | None = Field(
        None, description="The text to show when the body is not shown. The default is the start of the body."
    )
    kind: Kind = "note"
    scope: Scope = "session"
    pinned: bool = False
    fidelity: Fidelity = "full"


class EntryEdit(StrictModel):
    """Changes to an entry. A field that is left out keeps its value."""

    path: EntryPath | None = None
    body: Body | None = None
    summary: Summary | None = None
    kind: Kind | None = None
    pinned: bool | None = None
    fidelity: Fidelity | None = None


def _new_id() -> str:
    return f"entry_{secrets.token_hex(12)}"


@dataclass(slots=True)
class Entry:
    """A stored entry. Its path is unique among one agent's entries in a scope, and among the shared ones."""

    path: str
    body: str
    summary: str
    kind: Kind
    scope: Scope
    pinned: bool
    fidelity: Fidelity
    author: str
    id: str = field(default_factory=_new_id)
    created_at: datetime = field(default_factory=now)
    updated_at: datetime = field(default_factory=now)
    agent: str | None = None
    """The only agent that sees the entry, or None if it is shared."""
    demoted_from: Fidelity | None = None
    """The fidelity that the entry had before the service lowered it to make room, if it has."""
    noted_by: str | None = None
    """The agent whose model wrote all of the text, apart from the user's corrections, or `MADE_PUBLIC`."""

    @classmethod
    def of(cls, new: NewEntry, author: str, agent: str | None) -> "Entry":
        """Make the entry that a request or a call describes."""
        _refuse_shortened_pin(new.pinned, new.fidelity)
        summary = new.summary or _default_summary(new.body)
        return cls(new.path, new.body, summary, new.kind, new.scope, new.pinned, new.fidelity, author, agent=agent)

    @property
    def shared(self) -> bool:
        return self.agent is None

    @property
    def public(self) -> bool:
        """Whether the entry is among the memories that its user may see."""
        return self.noted_by is not None and self.scope == "user" and self.kind != "lesson"

    @property
    def is_by_user(self) -> bool:
        return self.author.startswith(_BY_END_USER)

    @property
    def etag(self) -> str:
        return entity_tag(self.id, self.updated_at.timestamp())

    def edited(self, edit: EntryEdit, author: str) -> "Entry":
        """Return a copy with the edit applied in such a way that the model will see it.

        A new body gets a new summary, and undoes a demotion. A pinned entry is shown in full. The author changes only
        if the text does.
        """
        entry = replace(self, **edit.model_dump(include=set(EntryEdit.model_fields), exclude_none=True))
        # A client may send back the fields that it read, so a value that is unchanged is no choice.
        if entry.fidelity != self.fidelity:
            _refuse_shortened_pin(entry.pinned, entry.fidelity)
            entry.demoted_from = None
        elif entry.pinned:
            entry.fidelity, entry.demoted_from = "full", None
        elif self.demoted_from and (entry.body, entry.summary) != (self.body, self.summary):
            entry.fidelity, entry.demoted_from = self.demoted_from, None
        if entry.body != self.body and entry.summary == self.summary:
            entry.summary = _default_summary(entry.body)
        if (entry.body, entry.summary) != (self.body, self.summary):
            entry.author = author
        has_new_text = (entry.path, entry.body, entry.summary) != (self.path, self.body, self.summary)
        if has_new_text and author != BY_MODEL and not author.startswith(_BY_END_USER) and self.noted_by != MADE_PUBLIC:
            entry.noted_by = None
        entry.updated_at = now()
        return entry

    def with_public(self, public: bool | None) -> "Entry":
        """Return a copy that is shown to its user or hidden from them, as an operator asks. None changes nothing."""
        if public is None:
            return self
        entry = replace(self, noted_by=(self.noted_by or MADE_PUBLIC) if public else None)
        if public and not entry.public:
            raise Invalid(("public", "only an entry with the scope user can be public, and no lesson"))
        return entry

    def copy_for(self, agent: str) -> "Entry":
        """Return a new entry with the same content, which belongs to this agent."""
        return replace(self, agent=agent, id=_new_id(), created_at=now())


def _default_summary(body: str) -> str:
    return shorten(body, _SUMMARY_CHARS)


def _refuse_shortened_pin(pinned: bool, fidelity: Fidelity) -> None:
    if pinned and fidelity != "full":
        raise Invalid(("fidelity", "a pinned entry is shown in full; set pinned to false to show less of it"))
