"""Lays out tool calls and their results as styled lines: edits as diffs, and commands with their output."""

import json
from collections.abc import Iterator
from contextlib import suppress

from everloop.cli.screen import Style, one_line
from everloop.domain.jsontext import Json

Line = tuple[str, Style]

WIDTH = 160
EDITING_TOOLS = ("write_file", "edit_file", "apply_patch")

_OUTPUT_HEAD, _OUTPUT_TAIL, _OUTPUT_WIDTH = 8, 16, 400
_SUBJECTS = {
    **dict.fromkeys(("read_file", "write_file", "edit_file"), "path"),
    **dict.fromkeys(("glob", "grep"), "pattern"),
    "ask_user": "question",
}
_DIFF_HEADERS = ("diff --git ", "--- ", "+++ ")


def call_lines(name: str, arguments: str) -> list[Line]:
    """Announce a call in one line."""
    given = _parsed(arguments)
    if name == "bash" and isinstance(command := given.get("command"), str):
        return [(f"  $ {one_line(command, WIDTH)}", "cyan")]
    subject = "" if name == "apply_patch" and "patch" in given else given.get(_SUBJECTS.get(name, ""), arguments)
    return [(f"  → {name} {one_line(str(subject), WIDTH)}".rstrip(), "cyan")]


def result_lines(name: str, text: str, is_error: bool) -> list[Line]:
    """Show an edit's diff, the start and end of a command's output, or one line of any other result."""
    style: Style = "red" if is_error else "dim"
    if name in EDITING_TOOLS and not is_error:
        return list(diff_lines(text, "  "))
    lines = text.removesuffix("\n").split("\n")
    if name == "read_file" and not is_error:
        return [(f"  ← {len(lines):,} line{'s' * (len(lines) > 1)}", style)]
    if name not in ("bash", "read_process"):
        return [(f"  ← {one_line(text, WIDTH)}", style)]
    if (omitted := len(lines) - _OUTPUT_HEAD - _OUTPUT_TAIL) > 1:
        lines[_OUTPUT_HEAD:-_OUTPUT_TAIL] = [f"[… {omitted:,} more lines]"]
    cut = (line if len(line) <= _OUTPUT_WIDTH else f"{line[:_OUTPUT_WIDTH]}…" for line in lines)
    return [(f"  │ {line}", "red" if is_error and line.startswith("[") else "plain") for line in cut]


def question_lines(arguments: str) -> list[Line]:
    given = _parsed(arguments)
    options: list[Line] = [(f"  {n}. {option}", "plain") for n, option in enumerate(given.get("options") or (), 1)]
    return [(f"  {given.get('question', arguments)}", "bold"), *options]


def approval_lines(name: str, arguments: str, preview: str | None) -> list[Line]:
    """Show all that a call would do, because the user decides from this text."""
    given = _parsed(arguments)
    if name == "bash" and preview and isinstance(command := given.get("command"), str):
        return _command_approval(command, given, preview)
    diff = list(diff_lines(preview, "  ")) if preview else []
    # The service cuts a very long preview, and the arguments are then the only whole account.
    if name in EDITING_TOOLS and preview and "\n…\n" not in preview:
        return diff
    return [(f"  {name} {arguments}", "bold"), *diff]


def _command_approval(command: str, given: Json, preview: str) -> list[Line]:
    typed = _with_visible_returns(command).split("\n")
    lines: list[Line] = [(f"  {'>' if number else '$'} {line}", "bold") for number, line in enumerate(typed)]
    if others := {key: value for key, value in given.items() if key not in ("command", "note")}:
        lines.append((f"  With {json.dumps(others)}", "yellow"))
    # Besides the command, a preview has comments that restate the other arguments, and warnings.
    warnings = (line for line in preview.removesuffix(command).split("\n") if line.strip() and line[0] != "#")
    return lines + [(f"  {line}", "red") for line in warnings]


def diff_lines(diff: str, indent: str = "") -> Iterator[Line]:
    # `splitlines` would also break at a form feed, and what follows it would pass for a line of the diff.
    for line in diff.removesuffix("\n").split("\n"):
        yield indent + _with_visible_returns(line.removesuffix("\r")), _diff_style(line)


def _with_visible_returns(text: str) -> str:
    """The screen drops carriage returns, and without one, code that runs can look like part of a comment."""
    return text.replace("\r", "\\u000d")


def _diff_style(line: str) -> Style:
    if line.startswith(_DIFF_HEADERS):
        return "bold"
    styles: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}
    return styles.get(line[:1], "dim")


def _parsed(arguments: str) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(arguments), dict):
            return value
    return {}
