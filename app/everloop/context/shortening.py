"""Lets a model manage its own context: it is told how full that is, and may ask for results to be shortened.

A request is only a tool's result in the log. It therefore survives crashes and copies, and an edit that removes it also
undoes it. The planner chooses when it takes effect.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from everloop.domain.content import text_parts
from everloop.domain.message import Message
from everloop.domain.reminder import Reminder

TOOL_NAME = "shorten_results"
LARGE_RESULT_CHARS = 500
"""A digest of a result that is no longer than this would save nothing."""
GAUGE_TOKENS = 50
"""The room that a prompt keeps for the gauge."""

_ACCEPTED = re.compile(r"To be shortened: ([0-9]{1,10}(?:, [0-9]{1,10})*)\.")
_GAUGE_STEP = 10


def can_be_shortened(message: Message) -> bool:
    return message.role == "tool" and (len(message.text) > LARGE_RESULT_CHARS or message.has_attachments)


def with_number(result: Message) -> Message:
    """Put a result's `seq` ahead of its text. Many chat templates never show the model a call's id."""
    text = f"[result {result.seq}]\n{result.text}"
    media = [part for part in result.parts or () if part["type"] != "text"]
    return replace(result, text=text, parts=[*text_parts(text), *media] if media else None)


def acceptance(seqs: Iterable[int]) -> str:
    """Return the tool's answer to a request, from which `requests` reads the numbers back."""
    return (
        f"To be shortened: {', '.join(map(str, seqs))}. They may stay whole for a while, so do not ask again. "
        "recall_message reads one by its number."
    )


def requests(log: Sequence[Message]) -> dict[int, list[int]]:
    """Return the `seq` of each result that the model asked to shorten, by the `seq` of the tool's answer."""
    call_ids = {call.id for message in log for call in message.tool_calls or () if call.name == TOOL_NAME}
    answers = ((m.seq, _ACCEPTED.match(m.text)) for m in log if m.tool_call_id in call_ids and not m.is_error)
    return {seq: [int(number) for number in found[1].split(", ")] for seq, found in answers if found}


def gauge(used: int, room: int) -> Reminder:
    """Return a reminder of how full the context is. It moves in steps, since each change adds a line to the prompt."""
    percent = min(100 * used // max(room, 1), 99) // _GAUGE_STEP * _GAUGE_STEP
    return Reminder("context", "gauge", f"Your context is {percent} to {percent + _GAUGE_STEP}% full.")
