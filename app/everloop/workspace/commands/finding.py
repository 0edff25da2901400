"""Reads a `find` command: what it runs, and whether what it finds may be part of a repository's `.git`."""

import posixpath
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import dropwhile, pairwise, takewhile

from everloop.workspace.commands.words import UNKNOWN, filled

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_NAME_TESTS = ("-name", "-iname", "-path", "-ipath", "-wholename", "-regex", "-iregex")
_OTHER_FILTERS = ("-empty", "-lname", "-xtype")
_NEGATIONS = ("!", "-not")
_PRUNE_OR = (("-prune", "-o"), ("-prune", "-or"), ("-prune", ")"))
_FILES_OF_GIT = (".git", ".git/HEAD", ".git/index", ".git/objects", ".git/refs", ".git/objects/pack/pack-0.pack")


def commands(arguments: Sequence[str]) -> Iterator[list[str]]:
    """Yield the commands that it runs on what it finds. `-delete` counts as `rm`."""
    words, paths = iter(arguments), found(arguments)
    for word in words:
        if word == "-delete":
            yield ["rm", *paths]
        elif word in _RUNS and (command := list(takewhile(lambda each: each not in (";", "+"), words))):
            yield from (filled(command, "{}", path) for path in paths)


def found(arguments: Sequence[str]) -> list[str]:
    """Return a path for each folder that is searched, which stands for the most that may be found there."""
    rest = list(dropwhile(lambda word: word in ("-H", "-L", "-P"), arguments))
    starts = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), rest))
    tests = list(takewhile(lambda word: word not in _RUNS, rest[len(starts) :]))
    return [_most_found(start, tests) for start in starts or ["."]]


def _most_found(start: str, tests: list[str]) -> str:
    wanted = []
    pairs = list(pairwise(tests))
    if ("-maxdepth", "1") in pairs and ("-type", "f") in pairs and "-o" not in tests:
        return posixpath.join(start, UNKNOWN)
    # What is pruned is spared only if the action is in another branch.
    last_prune = max((index for index, pair in enumerate(pairs) if pair in _PRUNE_OR), default=0)
    for index, test in enumerate(tests[:-1]):
        if test in _NAME_TESTS:
            is_negated = bool(index and tests[index - 1] in _NEGATIONS) or index < last_prune
            if not is_negated:
                wanted.append(tests[index + 1])
            elif ".git" in tests[index + 1]:
                return posixpath.join(start, UNKNOWN)
    if not wanted and not set(tests).intersection(_OTHER_FILTERS):
        return start
    for path in (posixpath.join(start, name) for name in _FILES_OF_GIT):
        if any(fnmatchcase(path, pattern) or fnmatchcase(posixpath.basename(path), pattern) for pattern in wanted):
            return path
    return posixpath.join(start, UNKNOWN + (".lock" if wanted and all(w.endswith(".lock") for w in wanted) else ""))
