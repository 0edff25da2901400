"""Finds the URLs in a session's messages, and says where each came from.

A page can ask the model to put what it knows into a URL. A URL that the model only copied holds nothing of the kind, so
what matters is whether a person or a result supplied it before the model wrote it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Literal
from urllib.parse import unquote

from yarl import URL

from everloop.context.edits import as_run
from everloop.domain.addresses import matches_host
from everloop.domain.jsontext import dump
from everloop.domain.lenient_json import parse_object
from everloop.domain.message import Message, ToolCall

UrlSource = Literal["person", "result", "model"]

# A bracket belongs to a URL only as part of a pair. Otherwise it closes a Markdown link or a remark. The escapes
# are curly quotes and CJK punctuation, which follow a URL without a space.
_PLAIN = r"""[^\s<>"`()\[\]\\\u201c\u201d\u3001\u3002\u300c\u300d\uff08\uff09\uff0c]"""
_REST = rf"(?:{_PLAIN}++|\({_PLAIN}*+\)|\[{_PLAIN}*+\])"
_URL = re.compile(rf"https?://{_REST}++", re.IGNORECASE)
_WITHOUT_SCHEME = re.compile(rf"(?<![\w@./:-])(?:[a-z0-9-]++\.)+[a-z]{{2,}}+(?:[/:?]{_REST}*+)?", re.IGNORECASE)
_JSON_ESCAPE = re.compile(r"\\(?:/|u00([2-7][0-9a-fA-F]))")
_WORD = re.compile(r"[^\W_]+")
_PUNCTUATION = ".,;:!?'*_~|}"
_MAX_URL_CHARS = 8000
_MAX_SUPPLIED_IN_MESSAGE = 5000


@dataclass(frozen=True, slots=True)
class UrlTools:
    """What the scan has to know about tools. It reads the logs of other agents too, so it goes by their names."""

    fetching: Mapping[str, str]
    """For each tool that requests a URL which the model gives, the argument that holds it."""
    echoing: Collection[str]
    """The tools whose results may hold the model's own words, which therefore supply no URL."""
    asking: Collection[str]
    """The tools whose result is a person's answer."""


@dataclass(frozen=True, slots=True)
class Sighting:
    url: str
    source: UrlSource
    seen_at: datetime


def normalise(text: str) -> str | None:
    """Return the URL as a request would send it, or None if it is not a web URL.

    Two texts have the same result only if a server cannot tell them apart, so their difference can carry no data.
    """
    try:
        url = URL(text.strip())
        if url.scheme not in ("http", "https") or not url.host:
            return None
        return f"{url.with_path('/')}{url.raw_path_qs[1:]}"
    except ValueError:
        return None


def is_on_host(url: str, patterns: Iterable[str]) -> bool:
    """Return whether a normalised URL's host is one of these. `*.example.com` stands for every name below that one."""
    return matches_host(_host(url), patterns)


def find(text: str, limit: int | None = None) -> set[str]:
    """Return the normalised URLs in a text. Where it is unclear where one ends, every reading is returned."""
    text = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1] or "2f", 16)), text)
    return {url for match in islice(_URL.finditer(text), limit) for url in _readings(match[0])}


def find_from_person(text: str) -> set[str]:
    """Like `find`, but also read an address such as `example.com/prices`, which is how people write them."""
    matches = islice(_WITHOUT_SCHEME.finditer(text), _MAX_SUPPLIED_IN_MESSAGE)
    bare = (f"{scheme}://{match[0]}" for match in matches for scheme in ("https", "http"))
    return find(text, _MAX_SUPPLIED_IN_MESSAGE).union(*map(_readings, bare))


def sightings(
    log: Iterable[Message], calls: Mapping[str, ToolCall], approved: Collection[str], tools: UrlTools
) -> list[Sighting]:
    """Return where each URL in the messages first came from, except that a person counts at any time.

    `calls` has the calls that the messages answer, and `approved` the ids of those that a person approved.
    """
    first: dict[str, Sighting] = {}
    for message in log:
        for source, urls in _urls_by_source(message, calls.get(message.tool_call_id or ""), approved, tools):
            for url in urls:
                if source == "person" or url not in first:
                    first[url] = Sighting(url, source, message.created_at)
    return list(first.values())


def _urls_by_source(
    message: Message, call: ToolCall | None, approved: Collection[str], tools: UrlTools
) -> Iterator[tuple[UrlSource, set[str]]]:
    # Any other input, such as a sub-agent's task or a task's report, repeats what is in another log of the family.
    if message.role == "assistant":
        yield "model", find("\n".join([message.text, *map(_arguments_text, message.tool_calls or ())]))
    elif message.source == "user":
        yield "person", find_from_person(message.text)
    elif message.source in ("timer", "event"):
        # If the model set the timer, its call came first. An event may quote a stranger, so it is no person's word.
        yield "result", find(message.text)
    elif call and call.name in tools.asking and not message.is_error:
        yield "person", find_from_person(message.text)
    elif call:
        call, argument = as_run(call, message), tools.fetching.get(call.name)
        fetched = normalise(str((parse_object(call.arguments) or {}).get(argument))) if argument else None
        if fetched and call.id in approved:
            yield "person", {fetched}
        if not (message.is_error or call.name in tools.echoing):
            found = find(message.text, _MAX_SUPPLIED_IN_MESSAGE)
            yield "result", _without_echoes(found, _arguments_text(call), fetched)


def _without_echoes(urls: set[str], arguments: str, fetched: str | None) -> set[str]:
    """Leave out the URLs that a tool may have made from its arguments, by adding to one or by joining its parts."""
    arguments = unquote(arguments)
    named_hosts, lowered = set(map(_host, find(arguments.replace("=http", " http")))), arguments.lower()
    # A site that has been sent a URL learns nothing more from its own links.
    own_host = _host(fetched) if fetched else None

    def is_echo(url: str) -> bool:
        words = _WORD.findall(unquote(url).partition("://")[2].lower())
        return (host := _host(url)) != own_host and (host in named_hosts or all(word in lowered for word in words))

    return {url for url in urls if not is_echo(url)}


def _readings(text: str) -> Iterator[str]:
    if len(text) <= _MAX_URL_CHARS:
        ends = {text, text.rstrip(_PUNCTUATION), text.removesuffix("."), text.partition("'")[0]}
        yield from filter(None, map(normalise, ends | {end.replace("&amp;", "&") for end in ends}))


def _arguments_text(call: ToolCall) -> str:
    """Return the arguments without the escapes that the model may have written."""
    return dump(parse_object(call.arguments) or call.arguments)


def _host(url: str) -> str:
    return URL(url).raw_host or ""
