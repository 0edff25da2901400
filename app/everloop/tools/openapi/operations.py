"""Finds the chosen operations in a document, and works out each one's arguments and where they go."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, get_args

from everloop.domain import offload
from everloop.domain.endpoint import Method
from everloop.domain.jsontext import Json
from everloop.domain.operation import MAX_OPERATIONS, Body, Operation, Parameter
from everloop.domain.text import shorten
from everloop.tools.http_request import PLACEHOLDER
from everloop.tools.openapi.bodies import convert_body
from everloop.tools.openapi.document import Document, Unusable
from everloop.tools.openapi.schemas import Schemas

_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
}
# These say who is calling, or what the request is and where it goes, so they are never the model's to set.
_RESERVED_HEADER = re.compile(
    r"accept(-encoding)?|(proxy-)?authorization|cookie|host|connection|upgrade|te|expect|forwarded|idempotency-key"
    r"|content-(type|length|encoding)|transfer-encoding|(everloop|webhook|x-forwarded|x-original|x-rewrite)-.*"
    r"|x-(http-)?method(-override)?|x-real-ip"
)
# Anthropic refuses a tool whose arguments have other names.
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_PLAIN_OBJECT = {"type", "properties", "required", "description", "additionalProperties", "default", "deprecated"}
_MAX_DESCRIPTION_CHARS = 1024


@dataclass(frozen=True, slots=True)
class Listed:
    """An operation as the document has it."""

    method: Method
    path: str
    path_item: Json
    fields: Json

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def id(self) -> str:
        return str(self.fields.get("operationId") or _as_name(f"{self.method.lower()} {self.path}"))


def list_operations(document: Document) -> list[Listed]:
    """Return every operation. Those whose path is described in another file cannot be seen."""
    listed = []
    for path, item in (document.root.get("paths") or {}).items():
        offload.checkpoint()
        if path.startswith("/") and isinstance(item, dict) and str(item.get("$ref", "#")).startswith("#"):
            item = document.resolved(item, f"the path {path}")
            fields = {method: item.get(method.lower()) for method in get_args(Method)}
            listed += [Listed(method, path, item, each) for method, each in fields.items() if isinstance(each, dict)]
    if not listed:
        raise Unusable("it has no operations under `paths`; if they are in other files, bundle them into one")
    return listed


def choose(listed: list[Listed], selectors: Sequence[str]) -> list[tuple[Listed, int]]:
    """Return the chosen operations, each with the position of its selector. A name wins over a pattern."""
    chosen: dict[str, tuple[Listed, int]] = {}
    for position, selector in sorted(enumerate(selectors), key=lambda pair: "*" in pair[1]):
        found = [each for each in listed if _matches(selector, each)]
        if not found:
            names = [name for each in listed for name in (each.id, each.route)]
            like = get_close_matches(selector, names, 5) or [each.id for each in listed[:20]]
            raise Unusable(f"the document has no operation {selector}; among its {len(listed)} are {', '.join(like)}")
        if "*" not in selector and len(found) > 1:
            raise Unusable(f"{len(found)} operations have the id {selector}; choose one as in {found[0].route!r}")
        if "*" not in selector and found[0].route in chosen:
            raise Unusable(f"{found[0].route} is listed twice")
        chosen |= {each.route: (each, position) for each in found if each.route not in chosen}
    if len(chosen) > MAX_OPERATIONS:
        raise Unusable(f"{len(chosen)} operations are chosen, and the limit is {MAX_OPERATIONS}")
    return list(chosen.values())


def convert_operation(document: Document, listed: Listed, choice: int, others: list[Listed]) -> Operation:
    """Return what a tool needs to know of an operation. Raise `Unusable` if no tool could make its request."""
    schemas, arguments = Schemas(document), _Arguments()
    for parameter in _parameters(document, listed):
        arguments.add_parameter(parameter, schemas)
    body = None
    if given := listed.fields.get("requestBody"):
        request_body = document.resolved(given, "requestBody")
        # OpenAPI says to ignore a body for these methods. An API that requires one must really read it.
        if listed.method not in ("GET", "HEAD") or request_body.get("required"):
            body, schema = convert_body(request_body, schemas)
            arguments.add_body(body, schema)
    texts = dict.fromkeys(str(listed.fields.get(key) or "").strip() for key in ("summary", "description"))
    description = "\n\n".join(filter(None, texts)) or listed.route
    return Operation(
        id=_as_name(listed.id) or _as_name(listed.route),
        choice=choice,
        description=description[: _MAX_DESCRIPTION_CHARS - 1] + "…" * (len(description) >= _MAX_DESCRIPTION_CHARS),
        method=listed.method,
        # Some documents tell two operations on one path apart with a fragment.
        path=listed.path.partition("#")[0],
        arguments=arguments.schema(schemas.definitions()),
        parameters=arguments.parameters,
        body=body,
        other_paths=list(_other_paths(listed, others)),
    )


class _Arguments:
    """Collects the arguments of one tool, and gives each a name of its own."""

    def __init__(self) -> None:
        self.parameters: list[Parameter] = []
        self._properties: Json = {}
        self._required: list[str] = []

    def add_parameter(self, given: Json, schemas: Schemas) -> None:
        place, name = given["in"], given["name"]
        style = given.get("style") or _STYLES[place][0]
        if style not in _STYLES[place]:
            raise Unusable(f"the {place} parameter {name} has the style {style}, which is not for a {place}")
        schema, explode = given.get("schema"), given.get("explode", style == "form")
        for media_type, content in list((given.get("content") or {}).items())[:1]:
            schema, style = (content or {}).get("schema"), "json" if "json" in media_type else style
        converted = schemas.convert(schema) | (
            {"description": given["description"]} if given.get("description") else {}
        )
        parameter = Parameter(argument=name, place=place, name=name, style=style, explode=explode)
        self._add(parameter, converted, place == "path" or given.get("required") is True)

    def add_body(self, body: Body, schema: Json) -> None:
        """Add the body's fields beside the other arguments if that changes no meaning, and otherwise as one object."""
        fields, required = schema.get("properties", {}), schema.get("required", [])
        is_closed = set(schema) <= _PLAIN_OBJECT and schema.get("additionalProperties", False) is False
        has_free_names = all(_ARGUMENT_NAME.fullmatch(name) and name not in self._properties for name in fields)
        if fields and is_closed and has_free_names and set(required) <= set(fields if body.required else ()):
            for name, field in fields.items():
                self._add(Parameter(argument=name, place="field", name=name), field, name in required)
        else:
            self._add(Parameter(argument="body", place="body", name="body"), schema, body.required)

    def schema(self, definitions: Json) -> Json:
        schema = {"type": "object", "properties": self._properties, "required": self._required}
        return schema | {"additionalProperties": False} | ({"$defs": definitions} if definitions else {})

    def _add(self, parameter: Parameter, schema: Any, is_required: bool) -> None:
        name = parameter.name if _ARGUMENT_NAME.fullmatch(parameter.name) else _as_name(parameter.name)[:50]
        if not name or name in self._properties:
            name = f"{parameter.place}_{name[:50]}"
        if name in self._properties:
            name = f"{name}_{len(self._properties)}"
        self.parameters.append(parameter.model_copy(update={"argument": name}))
        self._properties[name] = schema
        self._required += [name] * is_required


def _parameters(document: Document, listed: Listed) -> Iterator[Json]:
    """Yield the parameters that the model fills in: those of the path, then of the query, then the headers."""
    in_path = PLACEHOLDER.findall(listed.path)
    found: dict[tuple[str, str], Json] = {
        ("path", name): {"in": "path", "name": name, "schema": {"type": "string"}} for name in in_path
    }
    for given in [*(listed.path_item.get("parameters") or ()), *(listed.fields.get("parameters") or ())]:
        parameter = document.resolved(given, "a parameter")
        place, name = parameter.get("in"), parameter.get("name")
        if place not in (*_STYLES, "cookie") or not isinstance(name, str):
            raise Unusable(
                f"the parameter {shorten(str(name), 80)} needs a name, and to be in the path, query or a header"
            )
        found[place, name.lower() if place == "header" else name] = parameter
    keys = _api_keys(document)
    for wanted in _STYLES:
        for (place, name), parameter in found.items():
            is_reserved = place == "header" and _RESERVED_HEADER.fullmatch(name.replace("_", "-"))
            is_unused = place == "path" and name not in in_path
            if place == wanted and not (is_reserved or is_unused or (place, name.lower()) in keys):
                yield parameter


def _api_keys(document: Document) -> set[tuple[Any, str]]:
    schemes = (document.root.get("components") or {}).get("securitySchemes") or {}
    return {(each.get("in"), str(each.get("name")).lower()) for each in schemes.values() if isinstance(each, dict)}


def _other_paths(listed: Listed, others: list[Listed]) -> Iterator[str]:
    """Yield the paths that a server would prefer to this one, if an argument spelt out a part of them."""
    if "{" not in listed.path:
        return
    start = listed.path[: listed.path.index("{")]
    for other in others:
        if other.method == listed.method and other.path.startswith(start) and _rank(other.path) > _rank(listed.path):
            yield other.path


def _rank(path: str) -> tuple[int, int, int]:
    """Rank `/jobs/{id}/log` above `/jobs/all`, that above `/jobs/{id}:cancel`, and that above `/jobs/{id}`."""
    path = path.rstrip("/")
    return path.count("/"), -path.count("{"), len(PLACEHOLDER.sub("", path))


def _matches(selector: str, listed: Listed) -> bool:
    offload.checkpoint()
    if "*" in selector:
        return fnmatchcase(listed.id, selector) or fnmatchcase(listed.route, selector)
    method, _, path = selector.partition(" ")
    return selector == listed.id or (method.upper(), path) == (listed.method, listed.path)


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_")
