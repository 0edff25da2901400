"""The OpenAPI document: the one that FastAPI generates, plus the events, errors and examples that it cannot see."""

import json
import re
from collections.abc import Sequence
from typing import get_args

from fastapi import FastAPI
from pydantic import BaseModel

from everloop.api import examples, idempotency
from everloop.api.problems import MEDIA_TYPE, ErrorCodes, ProblemView, documented
from everloop.api.schemas.events import EVENTS, LIST_EVENTS, UnknownEvent
from everloop.domain.errors import Conflict, Problem
from everloop.domain.jsontext import Json

_SCHEMAS = "#/components/schemas/"


def document(app: FastAPI, error_codes: Sequence[ErrorCodes]) -> Json:
    """Build the OpenAPI document of the application."""
    spec = FastAPI.openapi(app)
    components = spec["components"]
    views: list[type[BaseModel]] = [*EVENTS, *LIST_EVENTS, UnknownEvent, ProblemView]
    for view in views:
        schema = view.model_json_schema(ref_template=_SCHEMAS + "{model}", mode="serialization")
        components["schemas"] = schema.pop("$defs", {}) | components["schemas"] | {view.__name__: schema}
    _add_event_union(components["schemas"])
    _add_user_events(components["schemas"])
    codes = {code for by_status in error_codes for of_status in by_status.values() for code in of_status}
    components["schemas"]["ProblemView"]["properties"]["code"]["x-extensible-enum"] = sorted(codes)
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"key": []}]
    spec = _with_public_names(spec)
    _list_words_in_unions(spec["components"]["schemas"])
    for methods in spec["paths"].values():
        for method, operation in methods.items():
            if method != "get":
                operation["parameters"] = [*operation.get("parameters", ()), idempotency.DOCUMENTED_HEADER]
                operation["responses"]["409"] = documented(Conflict)[409]
            operation["responses"]["500"] = documented(Problem)[500]
            _list_error_codes(operation["responses"], error_codes)
    for name, value in examples.VALUES.items():
        spec["components"]["schemas"][name]["examples"] = [value]
    return spec


def _list_error_codes(responses: Json, error_codes: Sequence[ErrorCodes]) -> None:
    """Append to each error response's description the `code` values that its status can have."""
    for status, response in responses.items():
        if MEDIA_TYPE in response.get("content", ()):
            codes = ", ".join(f"`{code}`" for by_status in error_codes for code in by_status.get(int(status), ()))
            response["description"] += f" Its `code` is one of: {codes}."


def _list_words_in_unions(schemas: Json) -> None:
    """Write a union's fixed string as an `enum`. With `const`, openapi-python-client refuses the other members."""
    properties = (each for schema in schemas.values() for each in schema.get("properties", {}).values())
    for member in (member for each in properties for member in each.get("anyOf", ())):
        if isinstance(member.get("const"), str):
            member["enum"] = [member.pop("const")]


def _add_event_union(schemas: Json) -> None:
    """Add `KnownEvent` and `Event`. A discriminator is a closed list, so `Event` also admits an unknown type."""
    mapping = {
        type_: _SCHEMAS + event.__name__
        for event in EVENTS
        for type_ in get_args(event.model_fields["type"].annotation)
    }
    schemas["UnknownEvent"]["properties"]["type"]["not"] = {"enum": list(mapping)}
    schemas["KnownEvent"] = {
        "description": "The events of this release, told apart by `type`.",
        "oneOf": [{"$ref": _SCHEMAS + event.__name__} for event in EVENTS],
        "discriminator": {"propertyName": "type", "mapping": mapping},
    }
    schemas["Event"] = {
        "description": "The `data` of one SSE frame.",
        "anyOf": [{"$ref": _SCHEMAS + name} for name in ("KnownEvent", "UnknownEvent")],
    }


def _add_user_events(schemas: Json) -> None:
    """Add `UserEvent`, and the field that a session's events have only in a user's stream."""
    for name in (*(event.__name__ for event in EVENTS), "UnknownEvent"):
        schemas[name]["properties"]["session_id"] = {
            "type": "string",
            "description": "Only in a user's stream, where every event has it.",
        }
    schemas["UserEvent"] = {
        "description": "The `data` of one SSE frame of a user's stream.",
        "anyOf": [{"$ref": _SCHEMAS + name} for name in ("Event", *(event.__name__ for event in LIST_EVENTS))],
    }


def _with_public_names(spec: Json) -> Json:
    """Rename the schemas so that generated clients get good type names: `PageView_SendView_` becomes `SendPage`."""
    schemas = spec["components"]["schemas"]
    # Dropping the suffix `View` would clash with the domain classes that an export holds, so those become `Archived…`.
    exported = "|".join(name for name in schemas if f"{name}View" in schemas)
    text = re.sub(rf'(?<=["/])({exported})(?=")', r"Archived\1", json.dumps(spec))
    text = re.sub(r"(?<=[a-z])View(?![a-z])", "", text)
    text = re.sub(r'(?<=["/])Page[_\[](\w+)[_\]](?=")', r"\1Page", text)
    named: Json = json.loads(re.sub(r'(?<=[a-z])-(Input|Output)(?=")', r"\1", text))
    # Some generators name a class by its schema's title, which an input and an output would otherwise share.
    for name, schema in named["components"]["schemas"].items():
        schema["title"] = name
    return named
