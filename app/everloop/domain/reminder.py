"""Reminders: text that the service adds between messages, such as the agent's entries or its output schema.

A reminder is stored with the reply that followed it, and is shown in that place from then on. A request therefore
only grows at its end, which keeps providers' caches and Claude's thinking valid.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal

from everloop.domain.entry import Entry, Fidelity


@dataclass(frozen=True, slots=True)
class Quote:
    """A record of which version of an entry a reminder showed."""

    entry_id: str
    path: str
    fidelity: Fidelity
    updated_at: datetime
    digest: str | None = None
    """A hash of the text that was shown. A recalled entry has none, since its body is not loaded again to compare."""

    @classmethod
    def of(cls, entry: Entry) -> "Quote":
        return cls(entry.id, entry.path, entry.fidelity, entry.updated_at, _digest(entry, entry.fidelity))

    @classmethod
    def of_recalled(cls, entry: Entry) -> "Quote":
        return cls(entry.id, entry.path, entry.fidelity, entry.updated_at)

    def differs_from(self, entry: Entry) -> bool:
        """Return whether the entry has changed since it was shown."""
        return self.digest != _digest(entry, self.fidelity) if self.digest else self.updated_at != entry.updated_at


@dataclass(frozen=True, slots=True)
class Reminder:
    """One piece of text that the service showed to the model before a reply."""

    name: str
    """The name of the notice that this reminder is a line of."""
    key: str
    """Identifies the reminder. It is repeated only if the text for this key has changed or has left the prompt."""
    text: str
    source: str = "service"
    """What added the reminder, as the hook audit shows it: `service`, `memory` or `workspace`."""
    quotes: tuple[Quote, ...] = ()
    """The entries that the text shows."""


Occasion = Literal["changed", "missing", "outdated"]
"""When to show a reminder: unless the prompt shows this text for its key, only if the prompt shows no text for it, or
only if the prompt shows another."""


@dataclass(frozen=True, slots=True)
class BriefingItem:
    """One thing that a tool set tells the model about its surroundings."""

    reminder: Reminder
    occasion: Occasion


Briefing = Callable[[int], list[BriefingItem]]
"""Words a briefing in at most about that many characters. The limit is known only once a model has been chosen."""


def _digest(entry: Entry, fidelity: Fidelity) -> str:
    shown = entry.body if fidelity == "full" else entry.summary if fidelity == "summary" else ""
    return sha256(shown.encode()).hexdigest()[:16]
