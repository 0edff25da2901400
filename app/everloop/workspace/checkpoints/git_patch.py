"""Writes the difference between two checkpoints as a patch that `git apply` accepts. A patch is always UTF-8."""

import os
import zlib
from base64 import b85encode
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from hashlib import sha1
from io import BytesIO
from string import ascii_lowercase, ascii_uppercase

from everloop.workspace.checkpoints.entry import Entry
from everloop.workspace.checkpoints.store import Store

_CONTEXT_LINES = 3
_MAX_MATCHED_LINES = 10_000
_MAX_TEXT_BYTES = 16 * 2**20
_LINE_LENGTHS = (ascii_uppercase + ascii_lowercase).encode()
"""The letters that say how many bytes a line of a binary patch holds, from 1 to 52."""
_ESCAPES = {ord('"'): b'\\"', ord("\\"): b"\\\\", ord("\t"): b"\\t", ord("\n"): b"\\n"}

_Opcode = tuple[str, int, int, int, int]


@dataclass(frozen=True, slots=True)
class _Blob:
    """A file or a link as git sees it."""

    mode: bytes
    data: bytes

    @property
    def id(self) -> bytes:
        if not self.mode:
            return b"0" * 40
        return sha1(b"blob %d\0%s" % (len(self.data), self.data), usedforsecurity=False).hexdigest().encode()

    @property
    def is_text(self) -> bool:
        if len(self.data) > _MAX_TEXT_BYTES or b"\0" in self.data:
            return False
        return self.data.decode(errors="ignore").encode() == self.data


_ABSENT = _Blob(b"", b"")
_LINK_MODE = b"120000"


def file_patch(store: Store, path: str, old: Entry | None, new: Entry | None) -> bytes:
    """Return the part of a patch for one path. Git has no folders, and no permission but that to execute."""
    name, before, after = os.fsencode(path), _blob(store, old), _blob(store, new)
    if before.mode and after.mode and (before.mode == _LINK_MODE) != (after.mode == _LINK_MODE):
        return b"".join([*_section(name, before, _ABSENT), *_section(name, _ABSENT, after)])
    return b"".join(_section(name, before, after)) if before != after else b""


def _blob(store: Store, entry: Entry | None) -> _Blob:
    if not entry or entry.kind == "folder":
        return _ABSENT
    mode = _LINK_MODE if entry.kind == "link" else b"100755" if entry.mode & 0o100 else b"100644"
    return _Blob(mode, b"".join(store.content(entry)))


def _section(name: bytes, before: _Blob, after: _Blob) -> Iterator[bytes]:
    old_name, new_name = _quoted(b"a/" + name), _quoted(b"b/" + name)
    yield b"diff --git %s %s\n" % (old_name, new_name)
    if not before.mode:
        yield b"new file mode %s\n" % after.mode
    elif not after.mode:
        yield b"deleted file mode %s\n" % before.mode
    elif before.mode != after.mode:
        yield b"old mode %s\nnew mode %s\n" % (before.mode, after.mode)
    if before.id != after.id:
        yield b"index %s..%s%s\n" % (before.id, after.id, b" " + after.mode if before.mode == after.mode else b"")
    if before.data == after.data:
        return
    if before.is_text and after.is_text:
        # The tab tells `patch` where a name with spaces ends.
        end = b"\t\n" if b" " in name else b"\n"
        yield b"--- " + (old_name + end if before.mode else b"/dev/null\n")
        yield b"+++ " + (new_name + end if after.mode else b"/dev/null\n")
        yield from _hunks(BytesIO(before.data).readlines(), BytesIO(after.data).readlines())
    else:
        # The second half is for `git apply --reverse`.
        yield from (b"GIT binary patch\n", *_literal(after.data), *_literal(before.data))


def _quoted(name: bytes) -> bytes:
    escaped = b"".join(_ESCAPES.get(c) or (bytes([c]) if 32 <= c < 127 else b"\\%03o" % c) for c in name)
    return name if escaped == name else b'"%s"' % escaped


def _literal(data: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(data)
    packed = zlib.compress(data)
    for start in range(0, len(packed), len(_LINE_LENGTHS)):
        piece = packed[start : start + len(_LINE_LENGTHS)]
        yield b"%c%s\n" % (_LINE_LENGTHS[len(piece) - 1], b85encode(piece, pad=True))
    yield b"\n"


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for edits in _grouped(_edits(old, new)):
        lead, trail = min(_CONTEXT_LINES, edits[0][1]), min(_CONTEXT_LINES, len(old) - edits[-1][2])
        position, end = edits[0][1] - lead, edits[-1][2] + trail
        yield b"@@ -%s +%s @@\n" % (_range(position, end), _range(edits[0][3] - lead, edits[-1][4] + trail))
        for _, old_start, old_end, new_start, new_end in edits:
            yield from _marked(b" ", old[position:old_start])
            yield from _marked(b"-", old[old_start:old_end])
            yield from _marked(b"+", new[new_start:new_end])
            position = old_end
        yield from _marked(b" ", old[position:end])


def _edits(old: list[bytes], new: list[bytes]) -> list[_Opcode]:
    """Return the stretches of lines that differ. Matching takes quadratic time, so a long stretch is replaced whole."""
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    if max(old_end, new_end) - head > _MAX_MATCHED_LINES:
        return [("replace", head, old_end, head, new_end)]
    opcodes = SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()
    return [(tag, a + head, b + head, c + head, d + head) for tag, a, b, c, d in opcodes if tag != "equal"]


def _common_start(old: list[bytes], new: list[bytes]) -> int:
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _grouped(edits: list[_Opcode]) -> list[list[_Opcode]]:
    """Put the edits whose context would touch into one hunk."""
    groups: list[list[_Opcode]] = []
    for edit in edits:
        if groups and edit[1] - groups[-1][-1][2] <= 2 * _CONTEXT_LINES:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    return groups


def _range(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + (line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
