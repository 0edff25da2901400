"""Checks git's index file. Git trusts the paths in it, and `git restore` would write to one such as `.git/config`."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from everloop.workspace.git.repositories import is_dot_git

_STAT_BYTES = 40
_GITLINK = 0o160000
_EXTENDED = 0x4000
_LONG_NAME = 0xFFF
_UNREADABLE = (ValueError, IndexError, struct.error)


def fault(index: bytes, hash_bytes: int) -> str | None:
    """Return why git must not be given this index, or None if it is sound."""
    try:
        for raw, _ in _entries(index, hash_bytes):
            path = os.fsdecode(raw)
            # A sparse index lists some folders, with a final slash.
            names = path.removesuffix("/").replace("\\", "/").split("/")
            is_suspect = "git" in path.lower() or not path.isascii()
            if "" in names or ".." in names or (is_suspect and any(map(is_dot_git, names))):
                return f"the index holds the path {path!r}"
    except _UNREADABLE:
        return "the index is damaged, or split into parts"
    return None


def submodules(index: bytes, hash_bytes: int) -> set[str]:
    """Return the paths of the submodules in as much of an index as can be read."""
    found = set()
    with suppress(*_UNREADABLE):
        for path, mode in _entries(index, hash_bytes):
            if mode & 0o170000 == _GITLINK:
                found.add(os.fsdecode(path))
    return found


def _entries(index: bytes, hash_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Yield each entry's path and mode, by the layout in gitformat-index(5)."""
    signature, version, count = struct.unpack_from(">4sII", index)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError
    position, path = 12, b""
    for _ in range(count):
        start = position
        mode, flags = struct.unpack_from(f">24xI12x{hash_bytes}xH", index, start)
        position += _STAT_BYTES + hash_bytes + (4 if flags & _EXTENDED else 2)
        dropped = len(path)
        if version == 4:
            dropped = index[position] & 0x7F
            while index[position] & 0x80 and dropped <= len(path):
                position += 1
                dropped = (dropped + 1) << 7 | index[position] & 0x7F
            position += 1
        end = index.index(0, position)
        if dropped > len(path):
            raise ValueError
        path = path[: len(path) - dropped] + index[position:end]
        # Git goes by the stated length, so a wrong one would show it other entries than we see.
        if flags & _LONG_NAME != min(len(path), _LONG_NAME):
            raise ValueError
        position = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        yield path, mode
    while position < len(index) - hash_bytes:
        name, size = struct.unpack_from(">4sI", index, position)
        # `link` takes entries from another file, and `IEOT` says where else in this one to look for them.
        if name in (b"link", b"IEOT"):
            raise ValueError
        position += 8 + size
    if position != len(index) - hash_bytes:
        raise ValueError
