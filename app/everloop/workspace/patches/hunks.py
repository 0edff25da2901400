"""Finds where each hunk of a patch belongs in a file, and applies it.

Models miscount lines, so a hunk is located by its text. Its line number only chooses between several matches.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from everloop.domain.errors import Conflict
from everloop.workspace.indentation import Reindenter
from everloop.workspace.near_misses import nearest_lines
from everloop.workspace.text import Text, to_plain

HUNK_START = re.compile(r"@@+ *-(\d{1,9})\b")


@dataclass(slots=True)
class Hunk:
    """One run of changed lines in a patch, with the unchanged lines around them."""

    lines: list[tuple[str, str]] = field(default_factory=list)
    """Pairs of a mark and a line. The mark is " " for context, "-" for a removal and "+" for an addition."""
    start: int | None = None
    """The line number in the hunk's header, if it has one."""
    anchors: list[str] = field(default_factory=list)
    """Lines that come somewhere before the hunk in the file, such as the `def` line of its function."""
    at_end: bool = False
    """Whether the patch says that the hunk is at the end of the file."""
    final_newline: bool | None = None
    """Whether the file should end with a newline, or None if the patch does not say."""

    @property
    def old(self) -> list[str]:
        """The lines that the hunk expects to find in the file."""
        return [line for mark, line in self.lines if mark != "+"]

    def add_line(self, line: str) -> None:
        """Add a line of the patch. A line without a mark gets an empty one, which `parse_patch` resolves later."""
        if line.startswith("\\ ") and self.lines:
            # After a removed line, "\ No newline" describes only the old file, so the new file has the newline.
            self.final_newline = self.lines[-1][0] == "-" and self.final_newline is not False
            self.at_end = True
        elif line.startswith((" ", "-", "+")):
            self.lines.append((line[0], line[1:]))
        else:
            self.lines.append(("", line))


def apply_hunks(file: Text, hunks: list[Hunk]) -> Text:
    """Return the file with the hunks applied, or raise Conflict.

    A tool's patch has the file's CRs and BOM in its lines, and may be about nothing else. If those fit byte for byte,
    they are taken as they are. Otherwise the file keeps its own.
    """
    if any(to_plain(line) != line for hunk in hunks for _, line in hunk.lines) and (
        not file.raw or all(hunk.old or "\r\n" in file.raw for hunk in hunks)
    ):
        with suppress(Conflict):
            return Text(_apply(file.raw, hunks, exactly=True))
    plain = [replace(hunk, lines=[(mark, to_plain(line.rstrip("\r"))) for mark, line in hunk.lines]) for hunk in hunks]
    return file.with_content(_apply(file.plain, plain, exactly=False))


def _apply(text: str, hunks: list[Hunk], exactly: bool) -> str:
    lines = text.removesuffix("\n").split("\n") if text else []
    final_newline = text.endswith("\n") or not text
    views = [_SearchableLines(lines, simplify) for simplify in (str, str.rstrip, str.strip)[: 1 if exactly else None]]
    removed: set[int] = set()
    added: dict[int, list[str]] = {}
    position = 0
    for number, hunk in enumerate(hunks, 1):
        try:
            position = _locate_hunk(hunk, lines, views, position)
        except LookupError as error:
            raise Conflict("bad_patch", f"Hunk {number} {error}") from None
        first, actual = position, lines[position : position + len(hunk.old)]
        reindenter = None
        if [*map(str.rstrip, actual)] != [*map(str.rstrip, hunk.old)]:
            reindenter = Reindenter(lines, hunk.old, actual, [line for _, line in hunk.lines])
        for mark, line in hunk.lines:
            if mark == "+":
                fitted = reindenter.indent(line, position - first - 1) if reindenter else line
                added.setdefault(position, []).append(fitted)
                continue
            if mark == "-":
                if position in removed:
                    raise Conflict("bad_patch", f"Hunk {number} changes line {position + 1}, as an earlier one does.")
                removed.add(position)
            position += 1
        if hunk.final_newline is not None and position == len(lines):
            final_newline = hunk.final_newline
    result: list[str] = []
    for index, line in enumerate(lines):
        result += added.get(index, ())
        if index not in removed:
            result.append(line)
    result += added.get(len(lines), ())
    return "\n".join(result) + "\n" * (final_newline and bool(result))


class _SearchableLines:
    """A file's lines, searched as one string so that a search takes linear time however repetitive they are."""

    def __init__(self, lines: list[str], simplify: Callable[[str], str]) -> None:
        """`simplify` removes from a line what should not count."""
        self._whole_lines = lines
        self.simplify = simplify

    @cached_property
    def lines(self) -> list[str]:
        return [*map(self.simplify, self._whole_lines)]

    @cached_property
    def _joined(self) -> str:
        return "\n".join(["", *self.lines, ""])

    def has_at(self, wanted: list[str], index: int) -> bool:
        return index >= 0 and self.lines[index : index + len(wanted)] == wanted

    def find_first_two(self, wanted: list[str], since: int) -> list[int]:
        """Return the indexes of the first two occurrences from line `since`. A second one shows ambiguity."""
        needle, found = "\n".join(["", *wanted, ""]), list[int]()
        offset = sum(map(len, self.lines[:since])) + since - 1
        while len(found) < 2 and (offset := self._joined.find(needle, offset + 1)) >= 0:
            found.append(self._joined.count("\n", 0, offset))
        return found


def _locate_hunk(hunk: Hunk, lines: list[str], views: list[_SearchableLines], position: int) -> int:
    """Return the index of the line where the hunk starts, preferring one at or after `position`.

    The views are tried in turn. The message of a LookupError completes the sentence "Hunk N …".
    """
    old = hunk.old
    for anchor in hunk.anchors:
        position = _locate_anchor(lines, anchor, position)
    if not old:
        if hunk.start is not None:
            return min(hunk.start, len(lines))
        return position + 1 if hunk.anchors and not hunk.at_end else len(lines)
    for file in views:
        wanted = [*map(file.simplify, old)]
        if hunk.at_end and file.has_at(wanted, len(lines) - len(old)):
            return len(lines) - len(old)
        if hunk.start and file.has_at(wanted, hunk.start - 1):
            return hunk.start - 1
        found = file.find_first_two(wanted, position) or ([] if hunk.anchors else file.find_first_two(wanted, 0))
        if len(found) > 1 and _has_anchors_between(lines, hunk.anchors, *found):
            raise LookupError(f"fits at line {found[0] + 1} and at line {found[1] + 1}. Give it more context.")
        if found:
            return found[0]
    present = set(views[-1].lines)
    absent = [line for line in old if views[-1].simplify(line) not in present]
    cause = f"no line {absent[0][:200]!r}" if absent else "its lines, but not together and in that order"
    raise LookupError(f"does not fit: the file has {cause}. {nearest_lines(lines, old) or ''}".strip())


def _has_anchors_between(lines: list[str], anchors: list[str], first: int, second: int) -> bool:
    """Return whether the anchors come again on the way to a second match, and so choose neither."""
    between = (line.strip() for line in lines[first + 1 : second + 1])
    return all(anchor in between for anchor in anchors)


def _locate_anchor(lines: list[str], anchor: str, position: int) -> int:
    """Return the index of a line that equals the anchor or, failing that, of one that starts with it."""
    for matches in (str.__eq__, str.startswith):
        for span in (range(position, len(lines)), range(position)):
            for index in span:
                if matches(lines[index].strip(), anchor):
                    return index
    raise LookupError(f"comes after {anchor[:200]!r}, and the file has no such line.")
