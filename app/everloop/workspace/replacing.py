"""Finds the one place that an edit means, and replaces the text there."""

import re

from everloop.domain.errors import Conflict
from everloop.workspace.encodings import check_whole_characters
from everloop.workspace.indentation import Reindenter, indent_of
from everloop.workspace.near_misses import nearest_lines
from everloop.workspace.text import LineMatcher, Text, to_plain

_WITHIN_WORD = re.compile(r"\w\w")


def replace_once(file: Text, old: str, new: str) -> Text:
    """Replace `old` with `new`. Raise Conflict unless `old` occurs once: exactly, or else but for its indentation."""
    text, old, new = file.plain, to_plain(old), to_plain(new)
    if old == new:
        raise Conflict("bad_edit", "old_string and new_string are the same.")
    if (at := _find_once(text, old)) is not None:
        line_start = text[text.rfind("\n", 0, at) + 1 : at]
        if old[0] != new[:1]:
            check_whole_characters(file, line_start[-1:] + old[0])
        if line_start.isspace() and indent_of(old) and "\n" not in old.strip():
            return file.with_content(_replace_in_indent(text, at, line_start, old, new))
        return file.with_content(text[:at] + new + text[at + len(old) :])
    lines, old_lines = text.split("\n"), old.split("\n")
    if old.strip() and (place := _find_reindented(lines, old_lines)):
        return file.with_content("\n".join(_replace_reindented(lines, *place, old_lines, new.split("\n"))))
    advice = nearest_lines(lines, old_lines) or "Copy it exactly, and without line numbers."
    raise Conflict("bad_edit", f"old_string is not in the file. {advice}")


def _replace_in_indent(text: str, at: int, missing: str, old: str, new: str) -> str:
    """Replace one line that was quoted without the `missing` part of its indentation, which the new lines lack too."""
    rest = "" if "\n" in old else text[at + len(old) :].partition("\n")[0]
    old, new_lines = old + rest, (new + rest).split("\n")
    reindenter = Reindenter(text.split("\n"), [old], [missing + old], new_lines)
    new = "\n".join(reindenter.indent(line, 0) for line in new_lines)
    return text[: at - len(missing)] + new + text[at + len(old) :]


def _find_once(text: str, wanted: str) -> int | None:
    if (first := text.find(wanted)) < 0:
        return None
    if (second := text.find(wanted, first + 1)) >= 0:
        lines = " and ".join(str(text.count("\n", 0, at) + 1) for at in (first, second))
        advice = "Include more of the text around it."
        raise Conflict("bad_edit", f"old_string is in the file more than once, first at lines {lines}. {advice}")
    return first


def _find_reindented(lines: list[str], old: list[str]) -> tuple[int, int] | None:
    """Return the line where `old` starts if white space around lines is ignored, and its column after the indent.

    Whole lines are preferred. The last line may be a part of one, and so may the first if it has no indentation.
    """
    text, wanted = ("\n".join(line.strip() for line in each) for each in (lines, old))
    text = f"\n{text}\n"
    start, end = ("\n" if line.strip() else "" for line in (old[0], old[-1]))
    for before, after in ((start, end), (start, ""), (start if indent_of(old[0]) else "", "")):
        # The text's first newline is ours, so a match that starts with one is on the line that its number says.
        if (at := _find_once(text[not before :], before + wanted + after)) is not None:
            first, last = at + 1, at + 1 + len(wanted)
            if _WITHIN_WORD.match(text, first - 1) or _WITHIN_WORD.match(text, last - 1) or last == len(text):
                return None
            return text.count("\n", 0, first) - 1, first - text.rfind("\n", 0, first) - 1
    return None


def _replace_reindented(lines: list[str], row: int, column: int, old: list[str], new: list[str]) -> list[str]:
    actual = lines[row : row + len(old)]
    # The match leaves out `head` of its first line and `tail` of its last.
    first, last = actual[0], actual[-1]
    head = (first[: len(first) - len(first.lstrip()) + column] if column else "") if old[0].strip() else first
    tail = last.lstrip()[len(old[-1].strip()) + column * (len(old) == 1) :] if old[-1].strip() else last
    actual[-1] = last.removesuffix(tail)
    actual[0] = actual[0].removeprefix(head)
    reindenter = Reindenter(lines, ["", *old[1:]] if head else old, actual, new)
    result: list[str] = []
    for _, start, end, since, until in LineMatcher(_stripped(old), _stripped(new)).get_opcodes():
        for offset, line in enumerate(new[since:until]):
            near = max(0, min(start + offset, end - 1))
            is_kept = start + offset < end and line == old[near]
            result.append(actual[near] if is_kept else line if head and not result else reindenter.indent(line, near))
    return [*lines[:row], head + "\n".join(result) + tail, *lines[row + len(old) :]]


def _stripped(lines: list[str]) -> list[str]:
    return [line.strip() for line in lines]
