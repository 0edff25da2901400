"""A request that is ready to be sent any number of times, and the encoding of its path, query and body."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import IO, Any, TypedDict
from urllib.parse import quote
from uuid import UUID, uuid4

from everloop_client.errors import InvalidArgument
from everloop_client.json_forms import encode


class HasId(TypedDict):
    """Any of the API's objects that has an id, such as a session or a timer."""

    id: str


Id = str | HasId
FileContent = bytes | os.PathLike[str] | IO[bytes]

# No other id holds a slash, and a proxy that decodes the path would make one lead to another route.
_MAY_HOLD_SLASHES = ("user", "path")
_IDS_OF_OTHER_ROUTES = {
    "/v1/workflows/{name}": re.compile("runs|schema"),
    "/v1/workflows/{name}/versions": re.compile("runs"),
}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytes | None = None
    idempotency_key: str | None = None


def build(
    method: str,
    template: str,
    *ids: Id | int,
    query: Mapping[str, Any] | None = None,
    headers: Mapping[str, str | None] | None = None,
    body: Mapping[str, Any] | None = None,
    content: bytes | None = None,
    key: str | None = None,
) -> Request:
    """Make a request. One that changes something always has an idempotency key, which makes it safe to repeat."""
    given = {name: value for name, value in (headers or {}).items() if value is not None}
    if body is not None:
        content, given["Content-Type"] = encode(body).encode(), "application/json"
    if method != "GET":
        key = given["Idempotency-Key"] = str(uuid4() if key is None else key)
    parameters = {name: _in_query(value) for name, value in (query or {}).items() if value is not None}
    return Request(method, _path(template, ids), parameters, given, content, key)


def id_of(thing: Id | int) -> str:
    """Return an id that was given by itself, or in the object that it names."""
    value = thing.get("id") if isinstance(thing, Mapping) else thing
    if not isinstance(value, str | int | UUID):
        raise InvalidArgument(f"Give an id, or an object that has one, and not {type(thing).__name__}.")
    return str(value)


def read_file(file: FileContent) -> bytes:
    """Read all of a file before it is sent, so that a retry sends the same bytes."""
    if isinstance(file, os.PathLike):
        return Path(file).read_bytes()
    data = file.read() if hasattr(file, "read") else file
    if not isinstance(data, bytes | bytearray):
        raise InvalidArgument("Give a file as bytes, as a Path, or open in binary mode.")
    return bytes(data)


def name_of(file: FileContent) -> str | None:
    """Return a file's name without its folder, if it has one."""
    name = getattr(file, "name", None)
    return Path(name).name if isinstance(name, str) else None


def _path(template: str, ids: tuple[Id | int, ...]) -> str:
    """Fill in a path. Raise for an id that would lead to another route, however it was escaped."""
    values = dict(zip(re.findall(r"{(\w+)}", template), map(id_of, ids), strict=True))
    for name, value in values.items():
        has_stray_slash = "/" in value and name not in _MAY_HOLD_SLASHES
        is_other_route = template in _IDS_OF_OTHER_ROUTES and _IDS_OF_OTHER_ROUTES[template].fullmatch(value)
        if value in ("", ".", "..") or "\n" in value or has_stray_slash or is_other_route:
            raise InvalidArgument(f"{value!r} cannot be used as the {name.replace('_', ' ')}.")
    return template.format_map({name: quote(value, safe="", errors="surrogatepass") for name, value in values.items()})


def _in_query(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date) else value
