"""Recognises a patch's format, and checks what its parser found."""

import re

from everloop.workspace.patches import context_diff, envelope, unified
from everloop.workspace.patches.file_patch import FilePatch, bad_patch
from everloop.workspace.patches.names import Exists

_MAX_FILES, _MAX_HUNKS = 200, 1000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_COLOURED_HEADER = re.compile(r"^\x1b\[[0-9;]*m(?:diff|---) ", re.MULTILINE)
_HEADER_ENDING = re.compile(r"(?:\A|(?<=[\r\n]))(?:@@|\+\+\+ |\*\*\* |diff )[^\r\n]*(\r\n|\r|\n)")


def parse_patch(text: str, exists: Exists) -> list[FilePatch]:
    """Return what the patch does to each file. Raise Conflict, with advice for the model, if it is invalid.

    `exists` chooses between the names that a header could mean.
    """
    lines = _split_lines(text)
    if envelope.matches(lines):
        files = envelope.parse(lines)
    else:
        files = unified.parse(context_diff.to_unified(lines) if context_diff.matches(lines) else lines, exists)
    if not files:
        raise bad_patch(
            "The patch names no file. Begin each with `--- a/PATH` and `+++ b/PATH`, then `@@` and its lines."
        )
    if len(files) > _MAX_FILES or sum(len(file.hunks) for file in files) > _MAX_HUNKS:
        raise bad_patch(f"A patch may have {_MAX_FILES} files and {_MAX_HUNKS} hunks. Split it.")
    for file in files:
        for hunk in file.hunks:
            hunk.lines = _new_file_lines(hunk.lines) if file.action == "add" else _resolve_unmarked(hunk.lines)
        file.hunks = [hunk for hunk in file.hunks if hunk.lines]
        changes_lines = any(mark != " " for hunk in file.hunks for mark, _ in hunk.lines)
        if file.action == "update" and not (changes_lines or file.move_to or file.executable is not None):
            raise bad_patch(f"The patch changes nothing in {file.path}. Mark lines with - and +.")
    return files


def _split_lines(text: str) -> list[str]:
    """Split a patch into lines. Where its headers end with LF, a CR belongs to the file's text and stays."""
    text = text.removeprefix("\ufeff")
    if _COLOURED_HEADER.search(text):
        text = _COLOUR.sub("", text)
    header = _HEADER_ENDING.search(text)
    return text.replace(header[1] if header else "\n", "\n").split("\n")


def _resolve_unmarked(lines: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Treat unmarked lines as context that lost its leading space. Drop trailing ones, which are blank or prose."""
    while lines and not lines[-1][0]:
        lines.pop()
    return [(mark or " ", line) for mark, line in lines]


def _new_file_lines(lines: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return the lines of a new file. Refuse a line without `+`, since it could be either content or prose."""
    while lines and lines[-1][0] != "+" and not "".join(lines[-1]).strip():
        lines.pop()
    for mark, line in lines:
        if mark != "+" and (mark + line).strip():
            raise bad_patch(f"Each line of a new file begins with +, and {(mark + line)[:200]!r} does not.")
    return [("+", line) for _, line in lines]
