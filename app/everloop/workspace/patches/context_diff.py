"""Rewrites a context diff, which `diff -c` writes, as a unified diff."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

_HUNK = "*" * 15
_OLD_RANGE = re.compile(r"\*\*\* (\d{1,9})(?:,\d+)? \*\*\*\*")
_NEW_RANGE = re.compile(r"--- (\d{1,9})(?:,\d+)? ----")


def matches(lines: list[str]) -> bool:
    return any(line.startswith(_HUNK) and _OLD_RANGE.match(below) for line, below in pairwise(lines))


def to_unified(lines: list[str]) -> list[str]:
    rest, result = deque(lines), list[str]()
    while rest:
        line = rest.popleft()
        if line.startswith(_HUNK) and rest and (old_range := _OLD_RANGE.match(rest.popleft())):
            old = _take_side(rest)
            new_range = _NEW_RANGE.match(rest.popleft()) if rest else None
            new = _take_side(rest)
            old_start, new_start = (found[1] if found else "1" for found in (old_range, new_range))
            result.append(f"@@ -{old_start}{',0' * (old_start == '0')} +{new_start}{',0' * (new_start == '0')} @@")
            result += _merge(old, new)
        elif line.startswith("*** ") and rest and rest[0].startswith("--- "):
            result += f"--- {line[4:]}", f"+++ {rest.popleft()[4:]}"
        else:
            result.append(line)
    return result


def _take_side(rest: deque[str]) -> deque[str]:
    side = deque[str]()
    while rest and rest[0][:2].rstrip() in ("", "-", "+", "!", "\\") and len(rest) + len(rest[0]) > 1:
        side.append(rest.popleft() or " ")
    return side


def _merge(old: deque[str], new: deque[str]) -> Iterator[str]:
    """Interleave the two sides of a hunk. Both list the unchanged lines, unless one has no changes and is left out."""
    while old or new:
        for side, mark in ((old, "-"), (new, "+")):
            while side and side[0][0] != " ":
                line = side.popleft()
                yield line if line[0] == "\\" else mark + line[2:]
        if context := [side.popleft() for side in (old, new) if side]:
            yield " " + context[0][2:]
