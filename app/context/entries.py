"""Entries as the model sees them, within their budget."""

from collections.abc import Sequence
from itertools import pairwise
from typing import get_args

from app.context import tokens
from app.domain.entry import Entry, Fidelity, Kind

# In `slice` mode, how many of the newest of each kind are shown.
SLICE_REGIONS: dict[Kind, int] = {"requirement": 20, "plan": 20, "lesson": 6}

_METER_TOKENS = 40


def show(entries: Sequence[Entry], budget: int, regions: dict[Kind, int]) -> tuple[str, dict[str, Fidelity]]:
    """The text, and the demotions to store. The oldest unpinned go first; a pinned one gives way in the text only."""
    oldest_first = sorted(entries, key=lambda entry: entry.updated_at)
    levels = {entry.id: entry.fidelity for entry in entries}
    crowded_out = {
        entry.id for kind, most in regions.items() for entry in [e for e in oldest_first if e.kind == kind][:-most]
    }
    oldest_first = [entry for entry in oldest_first if entry.id not in crowded_out]
    # One that could not fit even alone must not push the others out first.
    levels |= {entry.id: "summary" for entry in entries if entry.fidelity == "full" and _cost(entry, "full") > budget}
    used = sum(_cost(entry, levels[entry.id]) for entry in oldest_first)
    for pinned in (False, True):
        for higher, lower in pairwise(get_args(Fidelity)):
            for entry in oldest_first:
                if used > budget - _METER_TOKENS and entry.pinned == pinned and levels[entry.id] == higher:
                    used -= _cost(entry, higher) - _cost(entry, lower)
                    levels[entry.id] = lower
    lines = [_line(entry, levels[entry.id]) for entry in entries if entry.id not in crowded_out]
    meter = f"These entries use {used} of {budget} tokens. Past that, the oldest unpinned are shown more briefly."
    demoted = {
        entry.id: levels[entry.id] for entry in entries if levels[entry.id] != entry.fidelity and not entry.pinned
    }
    return "\n".join([meter, *filter(None, lines)]), demoted


def label(entry: Entry) -> str:
    marks = [entry.kind, *([entry.scope] if entry.scope != "session" else []), *(["pinned"] if entry.pinned else [])]
    return f"{entry.path} ({', '.join(marks)})"


def _line(entry: Entry, level: Fidelity) -> str:
    match level:
        case "full":
            return f"- {label(entry)}: {entry.body}"
        case "summary":
            return f"- {label(entry)}, in short: {entry.summary}"
        case "index":
            return f"- {entry.path}"
        case "archive":
            return ""


def _cost(entry: Entry, level: Fidelity) -> int:
    return tokens.of_text(line) if (line := _line(entry, level)) else 0
