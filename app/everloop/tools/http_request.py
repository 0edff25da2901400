"""Writes the arguments of a call into a URL, so that a value is only ever text and never changes its form."""

import re
import string
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from yarl import URL

from everloop.domain.jsontext import dump
from everloop.domain.operation import Style
from everloop.tools.arguments import BadArguments

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")

_SEPARATORS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
# Tomcat reads `..;x` as `..`, and some proxies decode `%2F` and `%5C` before they resolve dots.
_DOT_SEGMENT = re.compile(r"(?:^|%2F|%5C)\.\.?(?:$|%2F|%5C|%3B)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: URL
    body: str | None = None
    media_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)
    """Headers to send unless the tool or its user has one of the same name."""


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        # JSON Schema counts 2.0 as an integer, and most servers do not.
        return str(int(value))
    return value if isinstance(value, str) else dump(value)


def escaped(value: Any) -> str:
    return quote(as_text(value), safe="")


def literal(text: str) -> str:
    """Percent-encode what a URL cannot hold, in a part that its author wrote. Its own escapes and delimiters stay."""
    return quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", text), safe="%/?:@!$&'()*+,;=")


def substitute(template: str, values: Mapping[str, str]) -> str:
    """Put values, which are already escaped, in place of their `{name}`s. Other braces are ordinary characters."""
    pieces = PLACEHOLDER.split(template)
    return "".join(
        values.get(piece, literal(f"{{{piece}}}")) if position % 2 else literal(piece)
        for position, piece in enumerate(pieces)
    )


def fill_path(template: str, values: Mapping[str, str]) -> str:
    """Do the same as `substitute` for a path. Raise `BadArguments` for a value that would lead to another resource."""
    segments = []
    for segment in template.split("/"):
        names = [name for name in PLACEHOLDER.findall(segment) if name in values]
        # Starlette decodes a value of only slashes, drops them, and redirects to the whole collection.
        if empty := [name for name in names if not unquote(values[name]).strip("/\\" + string.whitespace)]:
            raise BadArguments(f"{empty[0]} is part of the URL's path, so it needs a value that is not blank.")
        segments.append(filled := substitute(segment, values))
        if names and _DOT_SEGMENT.search(filled):
            raise BadArguments(f'{names[0]} is part of the URL\'s path, so it cannot be or hold the step "." or "..".')
    return "/".join(segments)


def styled(name: str, value: Any, style: Style = "simple", explode: bool = False) -> str:
    """Write a value for a path, in one of OpenAPI's styles. A value that is null or empty gives no text."""
    if value in (None, "", [], {}):
        return ""
    if style == "json":
        return escaped(dump(value))
    if style == "matrix":
        return "".join(f";{pair}" for pair in query_pairs(name, value, "form", explode))
    separator = "." if style == "label" and explode else ","
    if isinstance(value, dict) and explode:
        text = separator.join(f"{escaped(key)}={escaped(item)}" for key, item in value.items())
    else:
        text = separator.join(map(escaped, _flattened(value)))
    return f".{text}" if style == "label" else text


def query_pairs(name: str, value: Any, style: Style = "form", explode: bool = True) -> Iterator[str]:
    """Yield the `name=value` pairs of a query or a form. A null gives none."""
    if value is None:
        return
    if style == "json":
        yield f"{escaped(name)}={escaped(dump(value))}"
    elif style == "deepObject" and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from query_pairs(f"{name}[{key}]", item, style)
    elif explode and isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else ((name, item) for item in value)
        yield from (f"{escaped(key)}={escaped(item)}" for key, item in items if item is not None)
    elif parts := _flattened(value):
        yield f"{escaped(name)}={_SEPARATORS.get(style, ',').join(map(escaped, parts))}"


def competes(pair: str, own_pairs: Iterable[str]) -> bool:
    """Return whether some server would take this pair of a query to set the same thing as one of the others."""
    name = _as_servers_read(pair)
    return any(name.startswith(own) or own.startswith(name) for own in map(_as_servers_read, own_pairs))


def join_url(base: str, path: str, own_pairs: list[str], added_pairs: Iterable[str]) -> URL:
    """Return the URL with the origin of `base`. Raise `BadArguments` if a pair would compete with the URL's own."""
    added_pairs = list(added_pairs)
    if taken := next((pair for pair in added_pairs if competes(pair, own_pairs)), None):
        raise BadArguments(f"The tool sets {taken.partition('=')[0][:80]} itself. Call again without it.")
    query = "&".join([*own_pairs, *added_pairs])
    return URL(f"{URL(base).origin()}{path or '/'}{'?' * bool(query)}{query}", encoded=True)


def _as_servers_read(pair: str) -> str:
    # ASP.NET ignores case, PHP reads a dot or a space as an underscore, and to PHP and Rails `a[b]` is part of `a`.
    return re.sub(r"[. ]", "_", unquote_plus(pair.partition("=")[0]).lower().strip()) + "["


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [part for pair in value.items() for part in pair]
    return value if isinstance(value, list) else [value]
