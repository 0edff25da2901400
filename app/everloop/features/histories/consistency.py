"""Checks that the parts of an export agree with each other. They may come in any order, and are not kept."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter

from everloop.domain.archive import Archive, ArchivedMessage, ArchivedSend, ArchivedTimer
from everloop.domain.context import Fold, Plan
from everloop.domain.errors import Invalid
from everloop.domain.instructions import Instructions
from everloop.domain.jsontext import Json
from everloop.domain.model import Profile
from everloop.domain.prompt import Injection, ToolDefinition
from everloop.domain.send import Round

MAX_IDS = 1_000_000
"""The most sends, calls, rounds, folds, timers and prompt texts. A real export of the largest size has fewer."""

_PROMPT_TEXT_TYPES: dict[str, TypeAdapter[Any]] = {
    "instructions": TypeAdapter(str | None),
    "added_instructions": TypeAdapter(Instructions),
    "session_values": TypeAdapter(dict[str, str]),
    "tools": TypeAdapter(list[ToolDefinition]),
    "settings": TypeAdapter(Json),
    "reminders": TypeAdapter(list[Injection]),
    "tail": TypeAdapter(list[Injection]),
    "output_schema": TypeAdapter(Json | None),
}
_PLAN_FIELDS = [field.name for field in fields(Plan)]
_ROUND_RULE = "a round names a send, a version and a fold"


class Consistency:
    """Remembers as little of each part as the rules need."""

    def __init__(self) -> None:
        self._broken: dict[str, None] = {}
        self._ids = defaultdict[str, set[Hashable]](set)
        self._id_count = self._highest_agent = 0
        self._seqs = array("i")
        self._started: set[int] = set()
        self._last_started: ArchivedSend | None = None
        self._fold_ends: set[int] = set()
        self._sends_of_rounds: set[int] = set()
        self._folds_of_rounds: set[int] = set()

    def add_message(self, message: ArchivedMessage) -> None:
        self._require("seq rises through the messages", not self._seqs or message.seq > self._seqs[-1])
        self._seqs.append(message.seq)
        for call in message.tool_calls or ():
            self._require("a call's id is 1 to 40 characters", 0 < len(call.id) <= 40)
            self._add_once("calls", call.id)

    def add_send(self, send: ArchivedSend, message_count: int) -> None:
        self._add_once("sends", send.index)
        self._highest_agent = max(self._highest_agent, send.agent)
        has_ended = send.status in ("completed", "failed", "aborted")
        self._require("a send's status agrees with its ended_at", bool(send.ended_at) == has_ended)
        self._require("only a send that started has messages", send.started_at or not message_count)
        if send.started_at:
            before, self._last_started = self._last_started, send
            self._require("only the last send to start is unfinished", not before or before.ended_at)
            self._started.add(send.index)

    def add(self, part: object) -> None:
        """Note any other part. Raise `ValueError` for a round that lacks what is needed to rebuild its prompt."""
        if isinstance(part, Round):
            self._add_round(part)
        elif isinstance(part, Fold):
            self._add_once("folds", part.number)
            self._fold_ends.add(part.last_seq)
        elif isinstance(part, ArchivedTimer):
            # A name works in place of an id, so it may not be another timer's id either.
            for word in {part.id, part.name or part.id}:
                self._add_once("timers", word)

    def check_prompt_text(self, hash_: str, text: str) -> None:
        """Raise `ValueError` if the text is not what the rounds take it for. Call this after adding every round."""
        for source, type_ in _PROMPT_TEXT_TYPES.items():
            if hash_ in self._ids[source]:
                type_.validate_json(text)

    def finish(self, head: Archive) -> None:
        """Raise `Invalid` with every rule that the export breaks."""
        last, seqs = self._last_started, self._seqs
        highest_agent = max(head.session.agent, self._highest_agent)
        self._require("each agent is a position in agents", highest_agent < len(head.agents))
        for call in head.open_calls:
            is_known = call.id in self._ids["calls"]
            self._require("open calls are the last send's", is_known and last and call.send_index == last.index)
            self._require("an answer to a call is text", not (call.answer and call.answer.parts))
        for end in self._fold_ends:
            at = bisect_left(seqs, end)
            self._require("a fold ends at a message before the last", at < len(seqs) - 1 and seqs[at] == end)
        self._require(_ROUND_RULE, self._sends_of_rounds <= self._started)
        self._require(_ROUND_RULE, self._folds_of_rounds - {0} <= self._ids["folds"])
        if self._broken:
            rules = "; ".join(self._broken)
            raise Invalid(("body", f"this export was changed or damaged; it breaks these rules: {rules}"))

    def _add_round(self, record: Round) -> None:
        if record.adjustments:
            Profile.model_validate(record.adjustments)
        positions = (getattr(record.plan, name) for name in _PLAN_FIELDS)
        if not all(0 <= value <= 10**9 for value in positions if isinstance(value, int)):
            raise ValueError("a round's plan is out of range")
        self._add_once("rounds", (record.send_index, record.round))
        self._require(_ROUND_RULE, 0 < record.agent_version <= 10**9)
        self._sends_of_rounds.add(record.send_index)
        self._folds_of_rounds.add(record.plan.fold)
        for source, hash_ in record.plan.texts.items():
            if source in _PROMPT_TEXT_TYPES and hash_ not in self._ids[source]:
                self._add_once(source, hash_)

    def _add_once(self, kind: str, id_: Hashable) -> None:
        self._require("nothing occurs twice", id_ not in self._ids[kind])
        self._ids[kind].add(id_)
        self._id_count += 1
        if self._id_count > MAX_IDS:
            raise Invalid(("body", f"an export may hold {MAX_IDS:,} sends, calls, rounds, folds, timers and texts"))

    def _require(self, rule: str, holds: object) -> None:
        if not holds:
            self._broken[rule] = None
