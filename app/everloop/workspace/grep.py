"""The program behind the `grep` tool, which finds the lines that match a regular expression.

It runs as a separate process so that it can be killed, because compiling or matching a pattern may never end.
"""

import io
import json
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import regex

from everloop.domain.errors import Problem
from everloop.workspace.folder import ConfinedFolder, ResolvedPath
from everloop.workspace.globs import find_matches
from everloop.workspace.guarded import GuardedFolder
from everloop.workspace.restrictions import PathRules, Scanner
from everloop.workspace.text import is_binary

_MAX_MATCHES = 200
_MAX_SHOWN_CHARS = 300
_MAX_PIECE_CHARS = 2**20


def grep(folder: ConfinedFolder, pattern: str, path: str, glob: str, ignore_case: bool) -> Iterator[str]:
    """Yield each matching line as `path:number:text`. A long line is cut to the part around the match."""
    compiled = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    matches = 0
    for resolved in find_matches(folder, glob if "/" in glob else f"**/{glob or '**'}", path):
        for number, line in _read_lines(resolved):
            if found := compiled.search(line):
                if (matches := matches + 1) > _MAX_MATCHES:
                    yield f"[Only the first {_MAX_MATCHES} matches are shown. Narrow the search.]"
                    return
                start = max(0, min(found.start() - _MAX_SHOWN_CHARS // 3, len(line) - _MAX_SHOWN_CHARS))
                end = start + _MAX_SHOWN_CHARS
                yield f"{resolved.path}:{number}:{'…' * (start > 0)}{line[start:end]}{'…' * (end < len(line))}"
    if not matches:
        yield "Nothing matches."


def _read_lines(resolved: ResolvedPath) -> Iterator[tuple[int, str]]:
    """Yield numbered lines, or nothing for a binary or unreadable file. A very long line comes in pieces."""
    if not (resolved.status and stat.S_ISREG(resolved.status.st_mode)):
        return
    with suppress(OSError, Problem), resolved.open() as file:
        if is_binary(file.read(8192)):
            return
        file.seek(0)
        text, number = io.TextIOWrapper(file, "utf-8-sig", "replace"), 1
        for piece in iter(partial(text.readline, _MAX_PIECE_CHARS), ""):
            yield number, piece.removesuffix("\n")
            number += piece.endswith("\n")


def main(root: str, arguments: str, rules: str = "") -> str | None:
    """Print the matches, and return an error message for `sys.exit` if the search fails.

    `arguments` is a JSON list of the arguments that `grep` takes after `folder`. `rules` is given in a project: a JSON
    list of its hidden patterns and its scanner's `link_log`.
    """
    folder = ConfinedFolder(Path(root))
    if rules:
        hidden, link_log = json.loads(rules)
        folder = GuardedFolder(Scanner(folder.root, PathRules(tuple(hidden)), Path(link_log)))
    try:
        for line in grep(folder, *json.loads(arguments)):
            sys.stdout.buffer.write(f"{line}\n".encode(errors="replace"))
            sys.stdout.flush()
    except (Problem, TimeoutError) as error:
        return str(error)
    except regex.error as error:
        return f"The pattern is not a regular expression: {error}."
    except (MemoryError, RecursionError, OverflowError):
        return "The pattern is too complex. Simplify it."
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
