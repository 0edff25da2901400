"""Keeps git working in a sandbox that has hidden files. Git cannot read them, and `git add -A` would fail on each."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from everloop.domain.errors import Problem
from everloop.workspace.git import config
from everloop.workspace.git.files import GitFiles
from everloop.workspace.git.index import Index
from everloop.workspace.patterns import exactly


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
