"""Keeps git working in a sandbox that has hidden files, and keeps it from showing those that have been committed.

Git cannot read the files themselves, and `git add -A` would fail on each.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from everloop.domain.errors import Problem
from everloop.workspace.git import config
from everloop.workspace.git.config import Setting
from everloop.workspace.git.files import GitFiles
from everloop.workspace.git.index import Index
from everloop.workspace.patterns import exactly

# Git puts the file's name after the command, which the comment sign drops.
DIFF_SETTINGS = (
    Setting("diff", "hidden", "textconv", "echo '[This file is hidden in this project.]' #"),
    Setting("diff", "hidden", "binary", "true"),
)
"""The settings with which a diff, a blame or a search shows none of a file that has the attribute `diff=hidden`."""


def is_among(path: str, hidden: Collection[str]) -> bool:
    """Return whether a path or a folder above it is hidden."""
    while path and path not in hidden:
        path = path.rpartition("/")[0]
    return bool(path)


def ignore_patterns(root: Path, hidden: Collection[str]) -> Iterator[str]:
    """Yield the patterns with which each repository under `root` ignores its hidden files that are not tracked."""
    for parts in (tuple(path.split("/")) for path in hidden if "\n" not in path):
        for depth in range(len(parts)):
            if not depth or os.path.lexists(root.joinpath(*parts[:depth], ".git")):
                yield exactly(parts[depth:])


def diff_attributes(patterns: Iterable[str]) -> Iterator[str]:
    """Yield the lines of an attributes file that give `diff=hidden` to what patterns of `.gitignore` cover."""
    for pattern in patterns:
        body = re.sub(r"(?<!\\)\s+$", "", pattern.removeprefix("!"))
        if pattern.startswith("#") or not (names := [name for name in body.split("/") if name not in ("", ".")]):
            continue
        is_anchored, is_negated = "/" in body.rstrip("/"), pattern.startswith("!")
        path = re.sub(r'["\\]', r"\\\g<0>", "/" * is_anchored + _in_any_case("/".join(names)))
        if not body.endswith("/"):
            yield f'"{path}" {"!diff" if is_negated else "diff=hidden"}'
        if not is_negated:
            # A folder's attribute does not reach the files below it.
            yield f'"{"" if is_anchored else "**/"}{path}/**" diff=hidden'


def _in_any_case(pattern: str) -> str:
    def both(match: re.Match[str]) -> str:
        return f"[{match[1].lower()}{match[1].upper()}]" if match[1] else match[0]

    return re.sub(r"\\.|\[[^]]*\]|([A-Za-z])", both, pattern)


def skip_tracked(root: Path, hidden: Collection[str], state: Path) -> None:
    """Have the repository of a workspace that the service keeps take its tracked, hidden files to be unchanged.

    The folder `state` records which those are, so that git looks at a file again once it is no longer hidden.
    """
    record, files = state / "skipped", GitFiles(root / ".git", root / ".git", state / "note")
    last_stamp, last_hidden = json.loads(config.read_text(record) or "[null, []]")
    stamp = dict(files.listing("index")).get("index")
    if not (stamp and (hidden or last_hidden)) or (stamp, sorted(hidden)) == (last_stamp, last_hidden):
        return
    now, before = set(hidden), set(last_hidden)
    with suppress(Problem):
        files.recover()
        hash_bytes = config.hash_bytes(config.parse(os.fsdecode(files.read("config") or b"")))
        if index := Index.parse(files.read("index") or b"", hash_bytes):
            wanted = index.with_skipped(
                lambda entry: is_among(entry.path, now) or (entry.is_skipped and not is_among(entry.path, before))
            )
            stamp = stamp if wanted == index else files.replace("index", wanted.render(), stamp, stamp[2])
        (state / "skipped.new").write_text(json.dumps([stamp, sorted(hidden)]))
        (state / "skipped.new").replace(record)
