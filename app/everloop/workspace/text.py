"""Edits and diffs text files while preserving their BOM, line endings and undecodable bytes.

The model reads and writes plain text, which has no BOM and ends each line with LF. `Text` converts in both directions.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import Match, SequenceMatcher

from everloop.domain.errors import Conflict

_BOM = "\ufeff"
_ENDING = re.compile(r"\r\n|\n|\r")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+")
_MAX_SHOWN_LINE_CHARS = 2000
# With more pairs of lines than this, difflib may take seconds.
_MAX_LINE_PAIRS = 40_000
_MAX_SPLITS = 16


def to_plain(text: str) -> str:
    """Remove a BOM, and turn every line ending into LF."""
    return text.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n")


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8192]


@dataclass(frozen=True, slots=True)
class Text:
    """The exact content of a text file."""

    raw: str
    """The decoded content. Bytes that are not UTF-8 are held as surrogates, so they are written back unchanged."""

    @classmethod
    def of(cls, data: bytes) -> "Text":
        return cls(data.decode("utf-8", "surrogateescape"))

    @property
    def data(self) -> bytes:
        return self.raw.encode("utf-8", "surrogateescape")

    @property
    def plain(self) -> str:
        """The content without a BOM, and with LF for every line ending."""
        return to_plain(self.raw)

    def with_content(self, content: str) -> "Text":
        """Return new content, given as plain text, with this file's BOM and line endings.

        If the endings are mixed, an existing line keeps its own and a new line takes its neighbour's.
        """
        bom = _BOM if self.raw.startswith(_BOM) else ""
        endings = _ENDING.findall(self.raw) or ["\n"]
        if len(set(endings)) == 1:
            return Text(bom + content.replace("\n", endings[0]))
        lines, pieces = content.split("\n"), [bom]
        for _, start, end, first, last in LineMatcher(self.plain.split("\n"), lines).get_opcodes():
            for offset, line in enumerate(lines[first:last]):
                pieces += line, endings[max(0, min(start + offset, end - 1, len(endings) - 1))]
        return Text("".join(pieces[:-1]))

    def numbered_page(self, first: int, count: int, max_chars: int) -> str:
        """Return up to `count` numbered lines from line `first`, with a note on how to read on if more follow."""
        lines = self.plain.removesuffix("\n").split("\n")
        if first > len(lines):
            raise Conflict("past_the_end", f"The file ends at line {len(lines)}.")
        shown: list[str] = []
        for number, line in enumerate(lines[first - 1 : first - 1 + count], first):
            if (extra := len(line) - _MAX_SHOWN_LINE_CHARS) > 0:
                line = f"{line[:_MAX_SHOWN_LINE_CHARS]}[… {extra} more characters]"
            row = f"{number}\t{line}"
            if (max_chars := max_chars - len(row) - 1) < 0 and shown:
                break
            shown.append(row)
        if (next_line := first + len(shown)) <= len(lines):
            shown.append(f"[Lines {first}-{next_line - 1} of {len(lines)}. Read on with offset {next_line}.]")
        return "\n".join(shown)


def diff(before: Text, after: Text) -> Iterator[str]:
    """Yield the lines of a unified diff's hunks, without the file header."""
    old, new = _LINE.findall(before.raw), _LINE.findall(after.raw)
    for group in LineMatcher(old, new).get_grouped_opcodes():
        yield f"@@ -{_format_range(group[0][1], group[-1][2])} +{_format_range(group[0][3], group[-1][4])} @@"
        for tag, start, end, first, last in group:
            sides = {" ": old[start:end]} if tag == "equal" else {"-": old[start:end], "+": new[first:last]}
            for mark, lines in sides.items():
                for line in lines:
                    yield mark + line.removeprefix(_BOM).rstrip("\r\n")
                    if not line.endswith(("\r", "\n")):
                        yield "\\ No newline at end of file"


def _format_range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


class LineMatcher(SequenceMatcher[str]):
    """A SequenceMatcher that stays fast on long files.

    It splits the texts at lines that occur once in each, and gives difflib only the short stretches.
    """

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for block in _matching_blocks(self._old, self._new, 0, 0, _MAX_SPLITS):
            if blocks and (last := blocks[-1]).a + last.size == block.a and last.b + last.size == block.b:
                blocks[-1] = last._replace(size=last.size + block.size)
            elif block.size:
                blocks.append(block)
        return [*blocks, Match(len(self._old), len(self._new), 0)]


def _matching_blocks(
    old: list[str], new: list[str], old_offset: int, new_offset: int, splits_left: int
) -> Iterator[Match]:
    """Yield the runs of lines that both lists share. The lists start at the given offsets in their files."""
    head = _common_prefix_length(old, new)
    tail = _common_prefix_length(old[head:][::-1], new[head:][::-1])
    yield Match(old_offset, new_offset, head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    old_offset, new_offset = old_offset + head, new_offset + head
    if len(old) * len(new) <= _MAX_LINE_PAIRS:
        for block in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
            yield Match(old_offset + block.a, new_offset + block.b, block.size)
    elif splits_left:
        in_new = Counter(new)
        if anchors := [line for line, count in Counter(old).items() if count == 1 == in_new[line]]:
            i, j = old.index(anchors[len(anchors) // 2]), new.index(anchors[len(anchors) // 2])
            yield from _matching_blocks(old[:i], new[:j], old_offset, new_offset, splits_left - 1)
            yield from _matching_blocks(old[i:], new[j:], old_offset + i, new_offset + j, splits_left - 1)
    yield Match(old_offset + len(old), new_offset + len(new), tail)


def _common_prefix_length(old: list[str], new: list[str]) -> int:
    """Return the number of leading lines that the two lists share."""
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
