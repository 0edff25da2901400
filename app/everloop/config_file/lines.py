"""Finds the line of each key in a TOML document. Neither `tomllib` nor `tomlkit` keeps positions."""

import re
import tomllib
from collections import deque

_TOKEN = re.compile(
    r"""
      "{3} (?: \\. | [^\\] )*? "{3,5} | '{3} .*? '{3,5}
    | " (?: \\. | [^"\\] )* " | ' [^']* '
    | \# [^\n]* | [\[\]{}=,\n] | [^\s\[\]{}=,\#"']+
    """,
    re.VERBOSE | re.DOTALL,
)


def key_lines(document: str) -> dict[str, int]:
    """Return the line on which each table, key and array item starts, by dotted path. The TOML must be valid."""
    return _Scanner(document).scan()


class _Scanner:
    def __init__(self, document: str) -> None:
        self._tokens = deque(token for token in _TOKEN.findall(document + "\n") if token[0] != "#")
        self._line = 1
        self._lines: dict[str, int] = {}
        self._last_item: dict[tuple[str, ...], int] = {}
        """The index of the latest table in each array of tables."""

    def scan(self) -> dict[str, int]:
        table: tuple[str, ...] = ()
        while self._skip("\n"):
            if self._tokens[0] == "[":
                table = self._header()
            else:
                self._value(table + self._key("="))
        return self._lines

    def _header(self) -> tuple[str, ...]:
        self._take()
        is_array = self._tokens[0] == "["
        self._skip("[")
        *parents, last = self._key("]")
        self._skip("]")
        path: tuple[str, ...] = ()
        for name in parents:
            path += (name,)
            if path in self._last_item:
                path += (str(self._last_item[path]),)
        path += (last,)
        if is_array:
            self._last_item[path] = self._last_item.get(path, -1) + 1
            path += (str(self._last_item[path]),)
        self._note(path)
        return path

    def _key(self, end: str) -> tuple[str, ...]:
        """Read a key, which may be dotted and quoted, and the token that ends it."""
        names, table = [], tomllib.loads("".join(iter(self._take, end)) + " = 0")
        while table:
            ((name, table),) = table.items()
            names.append(name)
        return tuple(names)

    def _value(self, path: tuple[str, ...]) -> None:
        self._note(path)
        if (opening := self._take()) not in ("[", "{"):
            # A date and its time may be two tokens.
            while self._tokens[0] not in (",", "]", "}", "\n"):
                self._take()
            return
        index = 0
        while self._skip(",", "\n") and self._tokens[0] not in ("]", "}"):
            self._value(path + ((str(index),) if opening == "[" else self._key("=")))
            index += 1
        self._take()

    def _note(self, path: tuple[str, ...]) -> None:
        parts = ".".join(path).split(".")
        for length in range(1, len(parts) + 1):
            self._lines.setdefault(".".join(parts[:length]), self._line)

    def _take(self) -> str:
        token: str = self._tokens.popleft()
        self._line += token.count("\n")
        return token

    def _skip(self, *tokens: str) -> bool:
        """Pass over these tokens, and return whether any other is left."""
        while self._tokens and self._tokens[0] in tokens:
            self._take()
        return bool(self._tokens)
