"""The request of an HTTP tool, whose URL may name arguments, as in `https://shop.example/orders/{id}?lang={lang}`."""

import re
from collections.abc import Callable
from functools import cache, partial
from urllib.parse import urlsplit

from yarl import URL

from everloop.domain.agent import HttpToolSpec
from everloop.domain.jsontext import Json, dump
from everloop.tools.arguments import BadArguments
from everloop.tools.http_request import (
    PLACEHOLDER,
    Request,
    fill_path,
    join_url,
    literal,
    query_pairs,
    styled,
    substitute,
)
from everloop.tools.offered_schema import offered_schema

_METHODS_WITH_BODY = ("POST", "PUT", "PATCH")
_LOOKS_LIKE_NAME = re.compile(r"[\w.-]+")


def template_fault(spec: HttpToolSpec) -> str | None:
    """Return why the placeholders in the tool's URL cannot work, or None if they can."""
    if "{" not in spec.url:
        return None
    parts, declared = urlsplit(spec.url), offered_schema(spec.parameters)["properties"]
    if "{" in parts.netloc:
        return "an argument can go in the path or the query, and never in the host"
    names = [name for name in PLACEHOLDER.findall(spec.url) if name in declared or _LOOKS_LIKE_NAME.fullmatch(name)]
    unknown = [name for name in names if name not in declared]
    # A tool with no method and no argument in its URL may come from 0.2.0, where braces were ordinary characters.
    if unknown and (spec.method or unknown != names):
        return f"{{{unknown[0]}}} is not one of the properties in `parameters`; write a real brace as %7B or %7D"
    misplaced = [parts.fragment, *(pair.partition("=")[0] for pair in parts.query.split("&"))]
    if any(name in declared for text in misplaced for name in PLACEHOLDER.findall(text)):
        return "after the path, an argument can only be a value, as in ?q={text}"
    return None


def request_builder(spec: HttpToolSpec) -> Callable[[str, Json], Request]:
    """Return a function from the tool's URL, with its keys, and a call's arguments to the request."""
    return partial(_build_request, spec.method or "POST", cache(partial(offered_schema, spec.parameters)))


def _build_request(method: str, flat_schema: Callable[[], Json], url: str, arguments: Json) -> Request:
    """Put the arguments where `url` names them, and the rest in the body or, if the method has none, in the query."""
    parts, has_body = urlsplit(url), method in _METHODS_WITH_BODY
    schema: Json = flat_schema() if "{" in url or not has_body else {"properties": {}}
    named = {name: arguments.get(name) for name in PLACEHOLDER.findall(url) if name in schema["properties"]}
    if has_body and not named:
        return Request(method, URL(url), dump(arguments))
    rest = {name: value for name, value in arguments.items() if name not in named}
    path = fill_path(parts.path, {name: styled(name, value) for name, value in named.items()})
    own_pairs = [filled for pair in parts.query.split("&") if pair for filled in _fill_pair(pair, named)]
    if has_body:
        return Request(method, join_url(url, path, own_pairs, ()), dump(rest))
    # An API may have switches that the tool's author left out on purpose.
    is_closed = schema["properties"] and not {"additionalProperties", "patternProperties"} & set(schema)
    if is_closed and (unknown := [name for name in rest if name not in schema["properties"]]):
        raise BadArguments(f"The tool has no argument {unknown[0][:80]}. Call again without it.")
    added = (
        pair
        for name, value in rest.items()
        for pair in query_pairs(name, value, "json" if isinstance(value, dict) else "form")
    )
    return Request(method, join_url(url, path, own_pairs, added))


def _fill_pair(pair: str, named: Json) -> list[str]:
    """Fill in one pair of the URL's query. A value that is only an argument may be missing, or be a list."""
    name, _, template = pair.partition("=")
    used = {each: named[each] for each in PLACEHOLDER.findall(template) if each in named}
    if not used:
        return [literal(pair)]
    if PLACEHOLDER.fullmatch(template):
        (value,) = used.values()
        pairs = query_pairs("", value, "json" if isinstance(value, dict) else "form")
        return [literal(name) + rest for rest in pairs]
    # The rest of the pair may be a filter, as in `q=owner:7 {text}`, without which the API would return too much.
    if missing := [each for each, value in used.items() if value is None]:
        raise BadArguments(f"{missing[0]} is part of the URL's query, so it needs a value.")
    return [f"{literal(name)}={substitute(template, {each: styled(each, value) for each, value in used.items()})}"]
