"""Checking a call's arguments against its tool's JSON Schema."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from app.domain import jsontext
from app.domain.jsontext import Json
from app.domain.text import shorten

_FAULTS_SHOWN = 5


class BadArguments(Exception):
    """The message tells the model what to fix."""


class ArgumentCheck:
    def __init__(self, schema: Json) -> None:
        # The library's default registry would fetch a remote $ref.
        self._validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())

    def __call__(self, text: str) -> Json:
        try:
            arguments = jsontext.parse(text)
        except ValueError as error:
            raise BadArguments(f"The arguments are not valid JSON, or were cut off ({error}). Call again.") from None
        if not isinstance(arguments, dict):
            raise BadArguments("The arguments must be one JSON object. Call again.")
        try:
            faults = list(islice(self._validator.iter_errors(arguments), _FAULTS_SHOWN))
        except (Unresolvable, RecursionError):
            raise BadArguments("This tool cannot be called: a $ref in its schema leads nowhere.") from None
        if faults:
            listed = "; ".join(f"{fault.json_path}: {shorten(fault.message, 300)}" for fault in faults)
            raise BadArguments(f"The arguments do not fit the tool's schema. {listed}. Fix them and call again.")
        return arguments


def schema_fault(schema: Json) -> str | None:
    """Why this cannot be a tool's `parameters`, if it cannot."""
    if not isinstance(schema.get("$schema", ""), str):
        return "$schema must be text"
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        return f"not a JSON Schema: {error.json_path}: {shorten(error.message, 300)}"
    if schema.get("type", "object") != "object":
        return 'a tool\'s arguments are one object, so its schema has "type": "object"'
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    for reference in _references(schema):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError):
            return f"$ref {reference!r} is not inside this schema, and nothing is fetched"
    return None


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(reference := value.get("$ref"), str):
            yield reference
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _references(item)
