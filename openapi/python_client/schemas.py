"""Writes the document's schemas as `TypedDict`s."""

import json
import keyword
import re
import textwrap
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_CHOSEN_BY_THE_CLIENT = ("input", "stream", "background")
_HEAD = '''"""The API's objects."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict
'''


def types_module(document: Json) -> str:
    schemas = dict(document["components"]["schemas"])
    # A member with any `type` would keep a type checker from telling the others apart.
    schemas["Event"] = schemas["Event"] | {"anyOf": schemas.pop("KnownEvent")["oneOf"]}
    del schemas["UnknownEvent"]
    schemas["SendInput"] = schemas["NewSend"]["properties"]["input"]
    schemas["SendFields"], schemas["ResumeFields"] = _keywords(schemas["NewSend"]), _keywords(schemas["Resume"])
    responses = [operation["responses"] for methods in document["paths"].values() for operation in methods.values()]
    returned = _reachable(responses, schemas)
    # An alias is evaluated where it stands, so the aliases come after the classes.
    names = sorted(schemas, key=lambda name: ("properties" not in schemas[name], name))
    definitions = [_definition(name, schemas[name], is_input=name not in returned) for name in names]
    return "\n\n".join([_HEAD, f"__all__ = {names}", *definitions])


def annotation(schema: Any, is_input: bool = False, prefix: str = "") -> str:
    """Write a schema as a type. What is only ever sent may also hold datetimes, and any sequence of objects."""
    return " | ".join(dict.fromkeys(_alternatives(schema, is_input, prefix)))


def name_of(reference: Json) -> str:
    return re.sub(r"\W", "", reference["$ref"].rpartition("/")[2])


def docstring(text: str, indent: int) -> str:
    paragraphs = re.split(r"\n\s*\n", text.strip().replace("\\", "\\\\").replace('"""', "'''"))
    lines = "\n\n".join(textwrap.fill(" ".join(each.split()), 112 - indent) for each in paragraphs)
    end = "\n" if "\n" in lines else " " if lines.endswith('"') else ""
    return textwrap.indent(f'"""{lines}{end}"""', " " * indent)


def _alternatives(schema: Any, is_input: bool, prefix: str) -> Iterator[str]:
    schema = schema if isinstance(schema, dict) else {}
    kind = schema.get("type")
    if "$ref" in schema:
        yield prefix + name_of(schema)
    elif members := schema.get("anyOf") or schema.get("oneOf"):
        for member in members:
            yield from _alternatives(member, is_input, prefix)
    elif "const" in schema or "enum" in schema:
        yield f"Literal{schema.get('enum') or [schema['const']]}"
    elif kind == "array":
        item = annotation(schema.get("items"), is_input, prefix)
        # A string is a sequence of strings, and would be accepted by mistake.
        yield f"Sequence[{item}]" if is_input and item != "str" else f"list[{item}]"
    elif kind == "object":
        values = next(iter(schema.get("patternProperties", {}).values()), schema.get("additionalProperties"))
        yield f"dict[str, {annotation(values, is_input, prefix)}]"
    else:
        yield _SCALARS.get(str(kind), "Any")
        if is_input and schema.get("format") == "date-time":
            yield "datetime"


def _definition(name: str, schema: Json, is_input: bool) -> str:
    if "properties" not in schema:
        return f"{name}: TypeAlias = {annotation(schema, is_input)}"
    fields = {key: annotation(value, is_input) for key, value in schema["properties"].items()}
    required = schema.get("required", ())
    if any(keyword.iskeyword(key) or not key.isidentifier() for key in fields):
        quoted = (
            f"{key!r}: {type_!r}" if key in required else f"{key!r}: NotRequired[{type_!r}]"
            for key, type_ in fields.items()
        )
        return f"{name} = TypedDict({name!r}, {{{', '.join(quoted)}}})"
    lines = [docstring(schema["description"], 4)] if "description" in schema else []
    for key, type_ in fields.items():
        lines.append(f"    {key}: {type_}" if key in required else f"    {key}: NotRequired[{type_}]")
        if description := schema["properties"][key].get("description"):
            lines.append(docstring(description, 4))
    return "\n".join([f"class {name}(TypedDict):", *(lines or ["    pass"])])


def _keywords(body: Json) -> Json:
    """Return the fields of a send or a resume that its caller gives as keywords."""
    return {"properties": {key: value for key, value in body["properties"].items() if key not in _CHOSEN_BY_THE_CLIENT}}


def _reachable(start: Any, schemas: Json) -> set[str]:
    """Return the names of the schemas that `start` refers to, at any depth."""
    found: set[str] = set()
    waiting = [start]
    while waiting:
        new = set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(waiting.pop()))) - found
        found |= new
        waiting += [schemas.get(name) for name in new]
    return found
