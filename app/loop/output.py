"""Structured output, as hooks: ask for the schema, read the reply leniently, check it whole, ask again."""

import re
from contextlib import suppress
from typing import Any

from app.domain import jsontext
from app.domain.errors import SendFailed
from app.domain.jsontext import Json
from app.domain.prompt import Injection
from app.domain.send import Send
from app.hooks.points import ModelBefore, SendFinishing, Turn
from app.tools.arguments import SchemaCheck

MAX_CORRECTIONS = 2

_MOST_VALUES = 20
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_OPENING = re.compile(r"[{\[]")
_STRING_OR_BRACKET = re.compile(rf"{_STRING}|[{{}}\[\]]")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")
_FENCED = re.compile(r"```[A-Za-z0-9]*[ \t]*\r?\n(.*?)```", re.DOTALL)


def schema_of(turn: Turn) -> Json | None:
    own = turn.send.options.output_schema
    return turn.agent.output_schema if own is None else own


def passed_its_turn(send: Send) -> bool:
    return send.source in ("timer", "task") and send.output_seq != send.last_seq


def ask_for_output(point: ModelBefore) -> None:
    if (schema := schema_of(point.turn)) is not None:
        # A server that enforces a schema need not show it to the model, so the prompt always does.
        text = f"Give your final answer as JSON alone, fitting this JSON Schema:\n{jsontext.dump(schema)}"
        point.inject.append(Injection("output_schema", text, kept=True))
        point.output_schema = schema


def check_output(point: SendFinishing) -> None:
    send, schema = point.turn.send, schema_of(point.turn)
    if schema is None or passed_its_turn(send):
        return
    check = SchemaCheck(schema)
    # Of several values the last is likeliest to be the answer, and the others to be part of the talk.
    checked = [(value, check.faults(value)) for value in reversed(values_in(send.output_text)[-_MOST_VALUES:])]
    value, faults = min(checked, key=lambda pair: bool(pair[1]), default=(None, "it holds no whole JSON value"))
    if not faults:
        point.output = value
    elif send.ending == "end_turn" and send.corrections < MAX_CORRECTIONS:
        point.mends_output = True
        point.feedback = f"Your answer does not fit the JSON Schema: {faults}. Answer again, with the JSON alone."
    elif send.ending in ("end_turn", "length", "content_filter"):
        raise SendFailed(
            "invalid_output", f"The reply, which ended by {send.ending}, does not fit output_schema: {faults}."
        )


def values_in(text: str) -> list[Any]:
    """Past fences, words around them and trailing commas. Nothing else is repaired: that would be inventing."""
    for whole in (text, *_FENCED.findall(text)[-1:]):
        with suppress(ValueError):
            return [jsontext.parse(whole)]
    values, position = [], 0
    while (opening := _OPENING.search(text, position)) and (end := _end_of_value(text, opening.start())):
        with suppress(ValueError):
            values.append(jsontext.parse(_TRAILING_COMMA.sub(r"\1", text[opening.start() : end])))
        position = end
    return values


def _end_of_value(text: str, start: int) -> int | None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if not depth:
            return token.end()
    return None
