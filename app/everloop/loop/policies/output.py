"""Hooks for structured output: ask for JSON that fits the schema, parse the reply leniently, and validate it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from everloop.domain import jsontext, offload
from everloop.domain.errors import SendFailed
from everloop.domain.jsontext import Json
from everloop.domain.reminder import Reminder
from everloop.hooks.points import ModelBeforePoint, SendContext, SendFinishingPoint
from everloop.tools.arguments import SchemaCheck
from everloop.tools.schema_limits import CHARS_ON_LOOP, CHECK_SECONDS

MAX_CORRECTIONS = 2
"""How many times the model is asked again after a reply that does not fit the schema."""

_ANSWER_AS_JSON = "For this request only, give your final answer as JSON alone, fitting the latest JSON Schema."
_ANSWER_AS_TEXT = "The JSON Schema no longer applies to this request. Answer as you usually would."
_NO_VALUE = "it does not end with one whole JSON value"
_SCALARS = ("string", "number", "integer", "boolean", "null")
_STRING = r'"(?:[^"\\]|\\.)*+"?'
# Brackets in prose, as in {name} or [this], do not start a JSON value.
_OPENING = re.compile(r"""\{\s*+(?:["'}]|\w++\s*+:|$)|\[\s*+(?:["{\[\]\d-]|true|false|null|$)""")
_STRING_OR_BRACKET = re.compile(rf"{_STRING}|[{{}}\[\]]")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")
_END_OF_LINE = re.compile(r"[ \t]*+(?:```|\r?\n|$)")
_MAX_VALUES = 100
_FENCED = re.compile(r"```[A-Za-z0-9]*[ \t]*\r?\n(.*?)```", re.DOTALL)


def schema_of(context: SendContext) -> Json | None:
    """Return the send's output schema, or else the agent's."""
    of_send = context.send.options.output_schema
    return context.agent.output_schema if of_send is None else of_send


async def ask_for_output(point: ModelBeforePoint) -> None:
    """Tell the model the schema that its final answer has to fit, or that a client's handoff has withdrawn it."""
    if (schema := schema_of(point.context)) is not None:
        # A server that enforces a schema need not show it to the model, so the prompt always does.
        stated = f"JSON Schema:\n{jsontext.dump(schema)}"
        point.reminders.append(Reminder("output_schema", "schema", stated))
        point.remind("output_schema", _ANSWER_AS_JSON)
        point.output_schema = schema
    elif await _was_asked_for_output(point.context):
        point.remind("output_schema", _ANSWER_AS_TEXT)


async def _was_asked_for_output(context: SendContext) -> bool:
    # Only a chat client changes the schema of a send that has begun.
    if not (context.send.options.input_hash and context.send.rounds):
        return False
    return any(each.name == "output_schema" for message in await context.log() for each in message.reminders or ())


async def check_output(point: SendFinishingPoint) -> None:
    """Make a valid answer the send's output. Otherwise ask the model again, or fail with `invalid_output`."""
    send, schema = point.context.send, schema_of(point.context)
    if schema is None or send.ended_without_reply:
        return
    value, faults = None, "it is not a finished answer"
    if not send.marks.unfinished_reply:
        value, faults = await offload.run(_answer_and_faults, send.output_text, schema)
    if not faults:
        point.output = value
    elif send.ending == "end_turn" and send.corrections < MAX_CORRECTIONS:
        point.corrects_output = True
        point.feedback = f"Your answer does not fit the JSON Schema: {faults}. Answer again, with the JSON alone."
    elif send.ending in ("end_turn", "length", "content_filter"):
        raise SendFailed(
            "invalid_output", f"The reply, which ended by {send.ending}, does not fit output_schema: {faults}."
        )


def _answer_and_faults(text: str, schema: Json) -> tuple[Any, str]:
    if len(text) > CHARS_ON_LOOP:
        offload.leave_loop()
    # Finding the answer may check many values, and they share one allowance.
    with offload.allowance(CHECK_SECONDS):
        answer = find_json_answer(text, schema)
    return (answer[0], SchemaCheck(schema).describe_errors(answer[0])) if answer else (None, _NO_VALUE)


def find_json_answer(text: str, schema: Json) -> tuple[Any] | None:
    """Find the JSON value that a reply gives as its answer. Return it in a 1-tuple, or None if there is none.

    Code fences, surrounding prose and trailing commas are ignored. Of several values the last one counts, since the
    others may be drafts; if it is malformed, there is no answer. A last value in the middle of a sentence may be only a
    mention, so it counts only if no different value fits the schema.
    """
    with suppress(ValueError):
        return (jsontext.parse(text),)
    spans = list(_value_spans(text, {"object": "{", "array": "["}.get(str(schema.get("type")), "{[")))
    if str(schema.get("type")) in _SCALARS or not spans:
        return _parse_leniently(next(reversed(_FENCED.findall(text)), ""))
    last = _parse_leniently(text[slice(*spans[-1])])
    before, after = text[: spans[-1][0]], text[spans[-1][1] :]
    if len(spans) == 1 or not last or _END_OF_LINE.match(after) or (before.rstrip()[-1:], after.strip()) == (":", "."):
        return last
    check = SchemaCheck(schema)
    found = ((_parse_leniently(text[start:end]), end) for start, end in spans[-_MAX_VALUES:])
    fitting = [(value, end) for value, end in found if value and not check.describe_errors(value[0])]
    if any(value != fitting[0][0] for value, _ in fitting):
        return None
    return next((value for value, end in fitting if _END_OF_LINE.match(text, end)), last)


def _value_spans(text: str, openings: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each top-level object or array that begins with one of these brackets."""
    end = 0
    while opening := _OPENING.search(text, end):
        end = _end_of_value(text, opening.start()) or len(text)
        if text[opening.start()] in openings:
            yield opening.start(), end


def _parse_leniently(text: str) -> tuple[Any] | None:
    with suppress(ValueError):
        return (jsontext.parse(_TRAILING_COMMA.sub(r"\1", text)),)
    return None


def _end_of_value(text: str, start: int) -> int | None:
    """Return the position after the bracket that closes the value at `start`, or None if it is never closed."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if not depth:
            return token.end()
    return None
