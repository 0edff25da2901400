"""Checks and edits git's index file, by the layout in gitformat-index(5).

Git trusts the paths in an index, so `git restore` would write to one such as `.git/config`.
"""

import hashlib
import os
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace

from everloop.workspace.git.repositories import is_dot_git

_STAT_BYTES = 40
_GITLINK = 0o160000
_EXTENDED = _SKIP_WORKTREE = 0x4000
_LONG_NAME = 0xFFF
# These say where things are in the file, which a reader could trust over the order that we have checked.
_OFFSETS = (b"EOIE", b"IEOT")


@dataclass(frozen=True, slots=True)
class Entry:
    """One path in an index."""

    path: str
    head: bytes
    """The file's status and its object's id."""
    flags: int
    more_flags: int

    @property
    def is_submodule(self) -> bool:
        return int.from_bytes(self.head[24:28]) & 0o170000 == _GITLINK

    @property
    def is_skipped(self) -> bool:
        """Whether git takes the file to be unchanged, and never looks at it."""
        return bool(self.more_flags & _SKIP_WORKTREE)


@dataclass(frozen=True, slots=True)
class Index:
    """A parsed index file."""

    entries: list[Entry]
    extensions: dict[bytes, bytes]
    hash_bytes: int

    @classmethod
    def parse(cls, data: bytes, hash_bytes: int) -> "Index | None":
        """Return None if the index is damaged, or is split so that some of its entries are in another file."""
        try:
            entries, position = _read_entries(data, hash_bytes)
            extensions = {}
            while position < len(data) - hash_bytes:
                name, size = struct.unpack_from(">4sI", data, position)
                extensions[name], position = data[position + 8 : position + 8 + size], position + 8 + size
        except (ValueError, IndexError, struct.error):
            return None
        is_whole = position == len(data) - hash_bytes and b"link" not in extensions
        return cls(entries, extensions, hash_bytes) if is_whole else None

    @property
    def staged(self) -> list[tuple[str, bytes, bytes, int]]:
        """The entries without their files' status, which git refreshes without being asked."""
        return [(each.path, each.head[24:28], each.head[_STAT_BYTES:], each.flags >> 12) for each in self.entries]

    @property
    def submodules(self) -> set[str]:
        return {entry.path for entry in self.entries if entry.is_submodule}

    @property
    def forbidden_path(self) -> str | None:
        """A path that leads out of the work tree or into a `.git`, if there is one."""
        for entry in self.entries:
            # A sparse index lists some folders, with a final slash.
            names = entry.path.removesuffix("/").replace("\\", "/").split("/")
            is_suspect = "git" in entry.path.lower() or not entry.path.isascii()
            if "" in names or ".." in names or (is_suspect and any(map(is_dot_git, names))):
                return entry.path
        return None

    @property
    def has_offsets(self) -> bool:
        return b"IEOT" in self.extensions

    def with_skipped(self, should_skip: Callable[[Entry], bool]) -> "Index":
        entries = [
            entry
            if should_skip(entry) == entry.is_skipped
            else replace(entry, more_flags=entry.more_flags ^ _SKIP_WORKTREE)
            for entry in self.entries
        ]
        return replace(self, entries=entries)

    def render(self) -> bytes:
        version = 3 if any(entry.more_flags for entry in self.entries) else 2
        data = bytearray(struct.pack(">4sII", b"DIRC", version, len(self.entries)))
        for entry in self.entries:
            flags = (entry.flags | _EXTENDED, entry.more_flags) if entry.more_flags else (entry.flags & ~_EXTENDED,)
            record = entry.head + struct.pack(f">{len(flags)}H", *flags) + os.fsencode(entry.path)
            data += record + bytes(8 - len(record) % 8)
        for name, content in self.extensions.items():
            if name not in _OFFSETS:
                data += struct.pack(">4sI", name, len(content)) + content
        return bytes(data) + hashlib.new("sha1" if self.hash_bytes == 20 else "sha256", data).digest()


def is_safe(data: bytes, hash_bytes: int) -> bool:
    """Return whether git may be given this index as it is."""
    index = Index.parse(data, hash_bytes)
    return bool(index and not index.has_offsets and index.forbidden_path is None)


def _read_entries(data: bytes, hash_bytes: int) -> tuple[list[Entry], int]:
    """Return the entries, and the position after them."""
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError
    entries, position, path = [], 12, b""
    for _ in range(count):
        start = position
        head, flags, more_flags = struct.unpack_from(f">{_STAT_BYTES + hash_bytes}sHH", data, start)
        position += len(head) + (4 if flags & _EXTENDED else 2)
        dropped = len(path)
        if version == 4:
            dropped = data[position] & 0x7F
            while data[position] & 0x80 and dropped <= len(path):
                position += 1
                dropped = (dropped + 1) << 7 | data[position] & 0x7F
            position += 1
        end = data.index(0, position)
        if dropped > len(path) or len(path) > _LONG_NAME:
            raise ValueError
        path = path[: len(path) - dropped] + data[position:end]
        # Git goes by the stated length, so a wrong one would show it other entries than we see.
        if flags & _LONG_NAME != min(len(path), _LONG_NAME):
            raise ValueError
        position = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        entries.append(Entry(os.fsdecode(path), head, flags, more_flags if flags & _EXTENDED else 0))
    return entries, position
