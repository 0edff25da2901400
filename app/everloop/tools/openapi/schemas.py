"""Converts the schemas of OpenAPI into the JSON Schema of a request, which stands alone and has nothing read-only."""

import re
from collections.abc import Iterator
from typing import Any

from everloop.domain import offload
from everloop.domain.jsontext import Json
from everloop.tools.openapi.document import Document

# Any other keyword, such as `example`, `xml` or `x-internal`, would only cost tokens.
_COPIED = frozenset(
    """type description format enum const default deprecated pattern minLength maxLength minimum maximum multipleOf
    exclusiveMinimum exclusiveMaximum minItems maxItems uniqueItems minProperties maxProperties dependentRequired
    contentMediaType contentEncoding""".split()  # noqa: SIM905
)
_SUBSCHEMAS = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_CHOICES = ("anyOf", "oneOf")
_BESIDE_REFERENCE = ("description", "default", "deprecated")
_CONSTRAINTS = _COPIED.difference(_BESIDE_REFERENCE).union(_SUBSCHEMAS, _CHOICES, ["properties", "required"])


class Schemas:
    """Converts the schemas of one operation. What they refer to is converted once, so cycles stay finite."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._names: dict[int, str] = {}
        self._defined: dict[str, Any] = {}

    def convert(self, schema: Any) -> Json:
        """Convert a schema, with the parts that it refers to or is `allOf` merged into it."""
        parts = list(self._parts(schema, set()))
        converted = self._convert_merged(_merged(parts, self._document))
        return _or_null(converted) if any(part.get("nullable") is True for part in parts) else converted

    def definitions(self) -> Json:
        """Return the `$defs` that the converted schemas need."""
        converted: Json = {}
        while waiting := [name for name in self._defined if name not in converted]:
            converted |= {name: self.convert(self._defined[name]) for name in waiting}
        return converted

    def _parts(self, schema: Any, seen: set[int]) -> Iterator[Json]:
        """Yield the schemas that all apply to a value, the most general first."""
        offload.checkpoint()
        if isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            if "$ref" in schema:
                yield from self._parts(self._document.target(schema["$ref"]), seen)
            for part in schema.get("allOf") or ():
                yield from self._parts(part, seen)
            yield schema

    def _convert_merged(self, schema: Json) -> Json:
        converted = {
            key: value for key, value in schema.items() if key in _COPIED and (value is not None or key == "const")
        }
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(converted.get(exclusive), bool) and converted.pop(exclusive) and bound in converted:
                converted[exclusive] = converted.pop(bound)
        converted |= {key: self._nested(schema[key]) for key in _SUBSCHEMAS if key in schema}
        if "prefixItems" in schema:
            converted["prefixItems"] = [self._nested(item) for item in schema["prefixItems"]]
        if "patternProperties" in schema:
            converted["patternProperties"] = {
                key: self._nested(one) for key, one in schema["patternProperties"].items()
            }
        # Documents often leave it to a `discriminator` to tell branches apart, so a value may fit several.
        if choices := [{"anyOf": [self._nested(one) for one in branches]} for branches in schema["choices"]]:
            converted |= choices[0] if len(choices) == 1 else {"allOf": choices}
        read_only = {name for name, inner in schema["properties"].items() if self._is_read_only(inner)}
        if schema["properties"]:
            writable = (name for name in schema["properties"] if name not in read_only)
            converted["properties"] = {name: self._nested(schema["properties"][name]) for name in writable}
        if required := [name for name in schema["required"] if name not in read_only]:
            converted["required"] = required
        return converted

    def _nested(self, schema: Any) -> Any:
        """Convert a subschema. One that can be part of a cycle becomes a reference."""
        if not isinstance(schema, dict):
            return schema if isinstance(schema, bool) else {}
        parts = [{"$ref": schema["$ref"]}] if "$ref" in schema else []
        if not (parts := parts + (schema.get("allOf") or [])):
            return self.convert(schema)
        only = parts[0] if len(parts) == 1 and _CONSTRAINTS.isdisjoint(schema) else None
        if not (isinstance(only, dict) and set(only) == {"$ref"}):
            return self._reference("part", schema)
        reference = self._reference(str(only["$ref"]).rpartition("/")[2], self._document.target(only["$ref"]))
        beside = {key: schema[key] for key in _BESIDE_REFERENCE if schema.get(key) is not None}
        return (_or_null(reference) if schema.get("nullable") is True else reference) | beside

    def _reference(self, name: str, schema: Any) -> Json:
        if id(schema) not in self._names:
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
            name = f"{name}_{len(self._defined)}" if name in self._defined else name
            self._names[id(schema)], self._defined[name] = name, schema
        return {"$ref": f"#/$defs/{self._names[id(schema)]}"}

    def _is_read_only(self, schema: Any) -> bool:
        return any(part.get("readOnly") is True for part in self._parts(schema, set()))


def _merged(parts: list[Json], document: Document) -> Json:
    """Return one schema for all the parts. Where two disagree, the later wins, and the API has the last word."""
    merged: Json = {}
    properties: Json = {}
    required: dict[str, None] = {}
    choices = []
    own = {id(part) for part in parts}
    for part in parts:
        merged |= part
        for name, inner in (part.get("properties") or {}).items():
            both = properties.get(name), inner
            is_plain = all(isinstance(each, dict) and not {"$ref", "allOf"} & set(each) for each in both)
            properties[name] = properties[name] | inner if is_plain else inner
        # Many documents keep Swagger's `required: true` on a property, which means nothing here.
        required |= dict.fromkeys(part["required"] if isinstance(part.get("required"), list) else ())
        for branches in filter(None, map(part.get, _CHOICES)):
            # A cat that is `allOf` a pet, which is `oneOf` cat and dog, has made its choice.
            targets = (document.target(one["$ref"]) for one in branches if isinstance(one, dict) and "$ref" in one)
            if own.isdisjoint(map(id, targets)):
                choices.append(branches)
    return merged | {"properties": properties, "required": list(required), "choices": choices}


def _or_null(schema: Json) -> Json:
    if "anyOf" in schema and not {"type", "enum", "const"} & set(schema):
        return schema | {"anyOf": [*schema["anyOf"], {"type": "null"}]}
    if {"$ref", "anyOf", "allOf", "const"} & set(schema):
        return {"anyOf": [schema, {"type": "null"}]}
    if isinstance(schema.get("type"), str) and schema["type"] != "null":
        schema = schema | {"type": [schema["type"], "null"]}
    return schema | {"enum": [*schema["enum"], None]} if None not in schema.get("enum", [None]) else schema
