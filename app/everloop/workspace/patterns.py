"""Matches paths against patterns in the syntax of `.gitignore`, whatever their letter case.

wcmatch translates each name of a pattern, and its expressions never backtrack over an earlier `*`. Libraries that
translate a whole pattern at once let a few stars make a match take hours.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from unicodedata import normalize

from everloop.workspace.folder import Parts

_TRAILING_SPACE = re.compile(r"(?<!\\)\s+$")

_NameTest = Callable[[str], object]


def folded(name: str) -> str:
    """Return the form that all spellings of a name share, since some file systems take them for one file."""
    return normalize("NFC", name.casefold())


def exactly(parts: Parts) -> str:
    """Return the pattern that matches only this path."""
    return "/" + re.sub(r"[\\*?\[\s]", r"\\\g<0>", "/".join(parts))


@dataclass(frozen=True, slots=True)
class _Pattern:
    is_negated: bool
    only_folders: bool
    names: tuple[_NameTest | None, ...]
    """A test for each name of a path. None stands for any number of names."""

    def matches(self, parts: Parts, is_folder: bool) -> bool:
        if (self.only_folders and not is_folder) or not (self.names[-1] and self.names[-1](parts[-1])):
            return False
        reached = {0}
        for test in self.names:
            if test:
                reached = {n + 1 for n in reached if n < len(parts) and test(parts[n])}
            elif reached:
                reached = set(range(min(reached), len(parts) + 1))
        return len(parts) in reached


class Patterns:
    """A list of patterns, of which the last that matches a path decides."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._patterns: list[_Pattern] = []
        last_names = ["(?!)"]
        for line in (_TRAILING_SPACE.sub("", folded(line)) for line in lines):
            body = line.removeprefix("!")
            if line.startswith("#") or not (names := _names_of(body)):
                continue
            tests = tuple(None if name == "**" else re.compile(_expression(name)).match for name in names)
            self._patterns.append(_Pattern(body != line, body.endswith("/"), tests))
            last_names += [_expression(names[-1])] * (body == line)
        # Most names match no pattern, and one expression says so.
        self._may_match = re.compile("|".join(last_names)).match

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def matches(self, parts: Parts, is_folder: bool) -> bool:
        """Return whether the path itself matches. The folders above it are not looked at."""
        return bool(self._may_match(folded(parts[-1])) and self.verdict(parts, is_folder))

    def verdict(self, parts: Parts, is_folder: bool) -> bool | None:
        """Return True if a pattern matches the path itself, False if one with `!` does, and None if none does."""
        parts = tuple(map(folded, parts))
        return next((not each.is_negated for each in reversed(self._patterns) if each.matches(parts, is_folder)), None)

    def covers(self, parts: Parts, is_folder: bool) -> bool:
        """Return whether the path or a folder above it matches."""
        return any(self.matches(parts[:n], is_folder or n < len(parts)) for n in range(1, len(parts) + 1))


@lru_cache(maxsize=256)
def compiled(lines: tuple[str, ...]) -> Patterns:
    return Patterns(lines)


def _names_of(pattern: str) -> list[str]:
    """Split a pattern at its slashes. Unless a slash comes before its end, it applies at any depth."""
    if not (names := [name for name in pattern.split("/") if name not in ("", ".")]):
        return []
    names = names if "/" in pattern.rstrip("/") else ["**", *names]
    return [*names, "*"] if names[-1] == "**" else names


def _expression(name: str) -> str:
    from wcmatch import fnmatch

    (expression,), _ = fnmatch.translate(name, flags=fnmatch.DOTMATCH | fnmatch.FORCEUNIX)
    return str(expression)
