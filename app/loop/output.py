"""Structured output, as hooks: ask for the schema, read the reply leniently, check it whole, ask again."""

import re
from typing import Any

import json_repair

from app.domain import jsontext
from app.domain.errors import SendFailed
from app.domain.jsontext import Json
from app.domain.prompt import Injection
from app.hooks.points import ModelBefore, SendFinishing, Turn
from app.tools.arguments import SchemaCheck

MAX_CORRECTIONS = 2

_MOST_REPAIRED_CHARS = 100_000
_FENCED = re.compile(r"```[A-Za-z0-9]*[ \t]*\r?\n(.*?)```", re.DOTALL)


def schema_of(turn: Turn) -> Json | None:
    own = turn.send.options.output_schema
    return turn.agent.output_schema if own is None else own


def ask_for_output(point: ModelBefore) -> None:
    if (schema := schema_of(point.turn)) is not None:
        # A server that enforces a schema need not show it to the model, so the prompt always does.
        text = f"Give your final answer as JSON alone, fitting this JSON Schema:\n{jsontext.dump(schema)}"
        point.inject.append(Injection("output_schema", text, kept=True))
        point.output_schema = schema


def check_output(point: SendFinishing) -> None:
    send, schema = point.turn.send, schema_of(point.turn)
    passed_its_turn = send.source != "user" and send.output_seq != send.last_seq
    if schema is None or passed_its_turn:
        return
    try:
        value = read(send.output_text, repair=send.ending != "length")
        faults = SchemaCheck(schema).faults(value)
    except ValueError as error:
        faults = f"it is not JSON ({error})"
    if not faults:
        point.output = value
    elif send.ending == "end_turn" and send.corrections < MAX_CORRECTIONS:
        point.feedback = f"Your answer does not fit the JSON Schema: {faults}. Answer again, with the JSON alone."
    elif send.ending in ("end_turn", "length", "content_filter"):
        raise SendFailed(
            "invalid_output", f"The reply, which ended by {send.ending}, does not fit output_schema: {faults}."
        )


def read(text: str, repair: bool = True) -> Any:
    """Past fences, words around it and trailing commas. What was cut off is never completed by guessing."""
    candidates = [text, *reversed(_FENCED.findall(text[-_MOST_REPAIRED_CHARS:]))]
    inner = candidates[min(1, len(candidates) - 1)]
    start = min((at for at in (inner.find("{"), inner.find("[")) if at >= 0), default=0)
    span = inner[start : max(inner.rfind("}"), inner.rfind("]")) + 1]
    for candidate in (*candidates, span):
        try:
            return jsontext.parse(candidate)
        except ValueError:
            continue
    is_closed = span and span.count("{") + span.count("[") == span.count("}") + span.count("]")
    if not (repair and is_closed and len(span) <= _MOST_REPAIRED_CHARS):
        raise ValueError("no whole JSON value was found")
    try:
        return jsontext.parse(json_repair.repair_json(span, skip_json_loads=True))
    except RecursionError:
        raise ValueError("it is nested too deep") from None
