"""What a path holds at a checkpoint, and how that changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import msgspec

Reason = Literal["git", "too_large", "too_many_files", "too_deep", "special", "unreadable", "protected", "not_empty"]
"""Why checkpoints do not cover a path, or why a restore left it."""

USER = 0
"""The author of a change that no session made. Any other author is the internal id of a root session."""
UNSURE = -1
"""The author of a change that more than one party may have made."""


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """A file, a link, a folder, or something that is there but is not covered."""

    kind: Literal["file", "link", "folder", "uncovered"]
    mode: int = 0
    size: int = 0
    chunks: tuple[bytes, ...] = ()
    """The hashes of the pieces of a file's content, or of a link's target."""
    reason: Reason | None = None

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)


def unpack(packed: bytes | None) -> Entry | None:
    return msgspec.msgpack.decode(packed, type=Entry) if packed else None


def uncovered(reason: Reason) -> Entry:
    return Entry("uncovered", reason=reason)


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "folder"


def reason_of(*entries: Entry | None) -> Reason | None:
    """Return the reason of the first entry that is not covered, or None if all are."""
    return next((entry.reason for entry in entries if entry and entry.reason), None)


@dataclass(frozen=True, slots=True)
class Change:
    """One path's step from one state to another, where None means that nothing is there."""

    path: str
    before: Entry | None
    after: Entry | None
    author: int
    is_restore: bool = False
    is_guess: bool = False
    """Whether it counts as a command's only by its time, in a folder where a person may have saved the file."""


def parents(path: str) -> Iterator[str]:
    """Yield the folders above a path, nearest first and without the root."""
    while path := path.rpartition("/")[0]:
        yield path
