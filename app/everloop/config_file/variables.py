"""Replaces `${NAME}` in `everloop.toml` with the environment variable of that name.

A variable is taken to hold a secret, so it is expanded only where its value is never shown or stored in clear. Other
text, such as instructions and shell commands, keeps any `${…}` as it is written.
"""

import re
from collections.abc import Mapping
from typing import Any

from everloop.domain.secrets import MASK, key_spans

_VARIABLE = r"\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^{}]*))?\}"
_MARK = re.compile(rf"(?P<escape>\$\$\{{)|{_VARIABLE}|\$\{{[^{{}}]*\}}")
_ORIGIN = re.compile(r"https?://[^/?#]*/?", re.IGNORECASE)

# These match a value's path, with a space between its parts.
_ENDPOINT = r"agents \S+ (tools|hooks) \d+"
_SECRET = re.compile(rf"providers \S+ (api_key|headers .+)|mcp_servers \S+ env .+|{_ENDPOINT} (secret|headers .+)")
_URL = re.compile(rf"providers \S+ base_url|web searxng_url|{_ENDPOINT} url")
_DOCUMENT = re.compile(r"agents \S+ tools \d+ document")
_ARGUMENT = re.compile(r"mcp_servers \S+ args \d+")
_FREE_TEXT = re.compile(rf"{_ARGUMENT.pattern}|agents \S+ (verify|output_schema|tools \d+ (parameters|document))( .*)?")

# These match a value. The first is one word that begins with a variable, or is a URL.
_ADDRESS = re.compile(r"(-[\w-]+=)?(\$?\$\{|[\w+.-]+://)\S*")
_NAME_OR_PATH = re.compile(rf"(Bearer )?\S*{_VARIABLE}(\S*|/.*)")
_WITHOUT_BRACES = re.compile(r"(Bearer )?\$[A-Z_][A-Z0-9_]*")

# The first is valid base64, as a signing secret must be. No name under `.invalid` ever resolves.
_UNSET_SECRET, _UNSET_HOST = "unset000" * 4, "unset.invalid"

_MALFORMED = "write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${"
_NOT_HERE = "a variable works only in a key, a header, a signing secret, a URL, or an MCP server's env and args"
_SHOWN_IN_URL = (
    "would be shown in clear. In a URL, a variable can be the scheme, host and port, or the value of a query "
    "parameter with a name such as key or token, with any & or # percent-encoded"
)


class Expansion:
    """Expands the variables of one document, and collects what is wrong with them."""

    def __init__(self, variables: Mapping[str, str], allow_unset: bool = False) -> None:
        self._allow_unset = allow_unset
        self._variables = variables
        self._used: set[str] = set()
        self.faults: list[tuple[str, str]] = []
        """A dotted path and a message for each value that could not be expanded. No message holds a value."""

    def expand(self, value: Any, path: tuple[str, ...] = ()) -> Any:
        """Return a copy of the document, or of the part at `path`, with its variables replaced."""
        if isinstance(value, dict):
            return {key: self.expand(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*path, str(index))) for index, item in enumerate(value)]
        try:
            return self._expand_text(value, " ".join(path)) if isinstance(value, str) and "$" in value else value
        except ValueError as error:
            self.faults.append((".".join(path), str(error)))
            return value

    def masked(self, message: str) -> str:
        """Return an error message without the variables' values, since a library may quote its input."""
        for value in sorted(self._used, key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", MASK, message)
        return message

    def _expand_text(self, text: str, place: str) -> str:
        if _SECRET.fullmatch(place) and _WITHOUT_BRACES.fullmatch(text):
            raise ValueError(_MALFORMED)
        # Any other argument may be a script or a template, whose variables the server expands itself.
        if _SECRET.fullmatch(place) or (_ARGUMENT.fullmatch(place) and _ADDRESS.fullmatch(text)):
            return self._substitute(text, _UNSET_SECRET)[0]
        if "${" in text and (_URL.fullmatch(place) or (_DOCUMENT.fullmatch(place) and _ADDRESS.fullmatch(text))):
            return self._expand_url(text)
        if _NAME_OR_PATH.fullmatch(text) and not _FREE_TEXT.fullmatch(place):
            raise ValueError(_NOT_HERE)
        return text

    def _expand_url(self, text: str) -> str:
        url, spans = self._substitute(text, _UNSET_HOST)
        if url.startswith(_UNSET_HOST):
            return f"http://{url}"
        if not (origin := _ORIGIN.match(url)):
            raise ValueError("with its variables replaced, this does not begin with http:// or https://")
        # A user's name before the host may be a token, and it is shown wherever the URL is.
        allowed = key_spans(url) if "@" in origin[0] else [origin.span(), *key_spans(url)]
        for name, start, end in spans:
            if not any(first <= start and end <= last for first, last in allowed):
                raise ValueError(f"the value of {name} {_SHOWN_IN_URL}")
        return url

    def _substitute(self, text: str, placeholder: str) -> tuple[str, list[tuple[str, int, int]]]:
        """Return the expanded text, and the name, start and end of each variable's value in it."""
        expanded, spans, position = "", [], 0
        for mark in _MARK.finditer(text):
            expanded, position = expanded + text[position : mark.start()], mark.end()
            if mark["escape"]:
                expanded += "${"
            elif not (name := mark["name"]):
                raise ValueError(_MALFORMED)
            # A secret that was read from a file often ends with a line break.
            elif value := self._variables.get(name, "").strip():
                spans.append((name, len(expanded), len(expanded) + len(value)))
                expanded += value
                self._used.add(value)
            elif mark["default"] is None and self._allow_unset:
                expanded += placeholder
            elif mark["default"] is None:
                raise ValueError(f"{name} is not set, or is empty. Set it in the environment or in .env")
            else:
                expanded += mark["default"]
        return expanded + text[position:], spans
