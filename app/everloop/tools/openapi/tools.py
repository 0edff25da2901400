"""Builds the tools of an `openapi` entry from the operations that were stored with it."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from urllib.parse import unquote, urlsplit

from everloop.domain.agent import OpenApiToolSpec, OperationChoice
from everloop.domain.endpoint import SAFE_METHODS
from everloop.domain.jsontext import Json
from everloop.domain.operation import Operation, Parameter
from everloop.domain.permissions import Approval
from everloop.tools.arguments import BadArguments
from everloop.tools.http import Sender
from everloop.tools.http_request import (
    PLACEHOLDER,
    Request,
    competes,
    fill_path,
    join_url,
    literal,
    query_pairs,
    styled,
)
from everloop.tools.mcp.listing import offered_name
from everloop.tools.openapi.bodies import write_body
from everloop.tools.tool import NoSuchTool, Tool

_ACCEPT = {"Accept": "application/json, */*;q=0.8"}


def openapi_tools(spec: OpenApiToolSpec, sender: Sender) -> Iterator[tuple[Tool, OperationChoice]]:
    """Yield a tool for each operation, with the item of `operations` whose options apply to it."""
    choices = spec.choices
    if not (spec.url and spec.resolved and spec.is_resolved):
        raise NoSuchTool("its `resolved` is missing, or is for other operations")
    for stored in spec.resolved.operations:
        if stored.choice >= len(choices):
            raise NoSuchTool("its `resolved` was changed; leave it out, and the document is read again")
        choice, operation = choices[stored.choice], _without_configured(stored, spec)
        says = next((each for each in (choice.read_only, spec.read_only) if each is not None), None)
        read_only = operation.method in SAFE_METHODS if says is None else says
        name = choice.name or offered_name(spec.name, operation.id)
        send = replace(sender, attach_as=name if choice.attach else None).send
        tool = Tool(
            name,
            choice.description or operation.description,
            operation.arguments,
            partial(send, partial(_build_request, operation, spec.resolved.base_path), read_only),
            read_only=read_only,
            # Nobody has looked at an operation that only a pattern chose, and a new document can add more.
            approval=Approval() if choice.is_pattern and not read_only else None,
            group=spec.name,
        )
        yield tool, choice


def _without_configured(operation: Operation, spec: OpenApiToolSpec) -> Operation:
    """Take away the arguments that the entry's own headers and URL already give."""
    headers = {name.lower() for name in spec.headers or ()}
    in_query = [pair for pair in urlsplit(spec.url or "").query.split("&") if pair]
    given = {
        each.argument
        for each in operation.parameters
        if (each.place == "header" and each.name.lower() in headers)
        or (each.place == "query" and competes(literal(each.name), in_query))
    }
    if not given:
        return operation
    schema = operation.arguments
    properties = {name: inner for name, inner in schema.get("properties", {}).items() if name not in given}
    required = [name for name in schema.get("required", ()) if name not in given]
    return operation.model_copy(update={"arguments": schema | {"properties": properties, "required": required}})


def _build_request(operation: Operation, base_path: str, url: str, arguments: Json) -> Request:
    def placed(place: str) -> list[Parameter]:
        return [each for each in operation.parameters if each.place == place and each.argument in arguments]

    in_path = {each.name: _styled(each, arguments) for each in operation.parameters if each.place == "path"}
    path, base = fill_path(operation.path, in_path), urlsplit(url)
    if other := next((other for other in operation.other_paths if _leads_to(path, other)), None):
        raise BadArguments(f"With these arguments the URL would be that of another operation, {other}.")
    own_pairs = [literal(pair) for pair in base.query.split("&") if pair]
    pairs = (pair for p in placed("query") for pair in query_pairs(p.name, arguments[p.argument], p.style, p.explode))
    whole_url = join_url(url, literal(base.path.rstrip("/") or base_path) + path, own_pairs, pairs)
    headers = {each.name: _header(each, arguments) for each in placed("header") if arguments[each.argument] is not None}
    request = Request(operation.method, whole_url, headers=_ACCEPT | headers)

    fields, whole = {each.name: arguments[each.argument] for each in placed("field")}, placed("body")
    if not (operation.body and (fields or whole or operation.body.required)):
        return request
    body, media_type = write_body(operation.body, arguments[whole[0].argument] if whole else fields)
    return replace(request, body=body, media_type=media_type)


def _styled(parameter: Parameter, arguments: Json) -> str:
    return styled(parameter.name, arguments.get(parameter.argument), parameter.style, parameter.explode)


def _header(parameter: Parameter, arguments: Json) -> str:
    text = unquote(_styled(parameter, arguments))
    if not (text.isascii() and text.isprintable()):
        raise BadArguments(f"{parameter.argument} is sent as a header, so it can hold only printable ASCII.")
    return text


def _leads_to(path: str, template: str) -> bool:
    """Return whether some server would route the path to the template.

    Python's decode `%2F` before they route, and others ignore case or repeated slashes.
    """
    steps, wanted = ([step for step in text.lower().split("/") if step] for text in (unquote(path), template))
    # A document does not say whether its last parameter takes the rest of the path, as a file's name may.
    if wanted and PLACEHOLDER.fullmatch(wanted[-1]) and len(wanted) > len([*filter(None, path.split("/"))]):
        steps = steps[: len(wanted)]
    return len(steps) == len(wanted) and all(
        fnmatchcase(step, PLACEHOLDER.sub("?*", glob.escape(want))) for step, want in zip(steps, wanted, strict=True)
    )
