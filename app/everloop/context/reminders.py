"""Decide which reminders a prompt must add, and when the reminders already in it must be withdrawn.

A reminder is a notice from the service to the model, such as a memory entry. It stays in later prompts, so that the
provider's cache remains valid.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, takewhile
from typing import get_args

from everloop.domain import lenient_json
from everloop.domain.entry import BY_MODEL, BY_SERVICE, Entry, Fidelity
from everloop.domain.message import Message, ToolCall
from everloop.domain.prompt import Injection
from everloop.domain.reminder import BriefingItem, Quote, Reminder

_FULLEST_FIRST = get_args(Fidelity)
_REWRITING_TOOLS = ("memory_write", "memory_edit")


def already_shown(messages: Iterable[Message], after: int) -> list[Reminder]:
    """Return the reminders stored on the messages whose `seq` is above `after`. Earlier ones have been withdrawn."""
    return [reminder for m in messages if m.reminders and m.seq > after for reminder in m.reminders]


def not_yet_shown(wanted: Sequence[Reminder], shown: Sequence[Reminder]) -> list[Reminder]:
    """Return the wanted reminders that have not been shown, or whose text has changed since they were last shown."""
    latest = {(reminder.name, reminder.key): reminder.text for reminder in shown}
    return [reminder for reminder in wanted if latest.get((reminder.name, reminder.key)) != reminder.text]


def due(briefing: Iterable[BriefingItem], shown: Sequence[Reminder]) -> list[Reminder]:
    """Return the reminders of a briefing whose occasion has come. Pass them on to `not_yet_shown`."""
    keys = {(reminder.name, reminder.key) for reminder in shown}
    return [
        item.reminder
        for item in briefing
        if item.occasion in ("changed", "outdated" if (item.reminder.name, item.reminder.key) in keys else "missing")
    ]


def must_be_withdrawn(messages: Sequence[Message], after: int, entries: Mapping[str, Entry]) -> bool:
    """Return True if a reminder still shows an entry that has since been deleted, moved, demoted or replaced.

    Hiding such content matters more than keeping the provider's cache. Only messages with a `seq` above `after` are
    checked.
    """
    rewritten: set[str] = set()
    for message in takewhile(lambda message: message.seq > after, reversed(messages)):
        rewritten.update(path for call in message.tool_calls or () if (path := _rewritten_path(call)))
        for quote in (quote for reminder in message.reminders or () for quote in reminder.quotes):
            if _is_stale(quote, entries.get(quote.entry_id), quote.path in rewritten):
                return True
    return False


def as_notices(reminders: Sequence[Reminder]) -> list[Injection]:
    """Merge consecutive reminders that have the same name and source into one notice each."""
    groups = groupby(reminders, lambda reminder: (reminder.name, reminder.source))
    return [Injection(name, "\n".join(line.text for line in lines), True, source) for (name, source), lines in groups]


def _rewritten_path(call: ToolCall) -> str | None:
    """Return the path of the entry that a call writes or edits, or None for any other call."""
    if call.name in _REWRITING_TOOLS:
        with suppress(ValueError, LookupError, TypeError):
            return str(lenient_json.parse_encoded(call.arguments)["path"])
    return None


def _is_stale(quote: Quote, entry: Entry | None, was_rewritten_here: bool) -> bool:
    if entry is None or entry.path != quote.path:
        return True
    if _FULLEST_FIRST.index(entry.fidelity) > _FULLEST_FIRST.index(quote.fidelity):
        return True
    # This session's model knows what it replaced. Text that anyone else replaced may have been wrong or secret.
    is_own_change = entry.author == BY_SERVICE or (entry.author == BY_MODEL and was_rewritten_here)
    return not is_own_change and quote.differs_from(entry)
