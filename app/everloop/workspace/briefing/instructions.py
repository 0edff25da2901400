"""Finds the AGENTS.md files of the folders in which an agent works."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from everloop.domain import lenient_json
from everloop.domain.errors import Problem
from everloop.domain.message import ToolCall
from everloop.domain.text import clean
from everloop.workspace.folder import ConfinedFolder, Parts
from everloop.workspace.git.repositories import is_dot_git

NAME = "AGENTS.md"

_MAX_BYTES = 100_000
_MAX_WORDS = 30
_WORD = re.compile(r"[\w./@+-]{2,300}")


@dataclass(frozen=True, slots=True)
class InstructionsFile:
    path: str
    text: str


def read_instructions(folder: ConfinedFolder, parts: Parts) -> InstructionsFile | None:
    """Return a folder's AGENTS.md, in any letter case, unless it is empty, hidden or a link out of the workspace."""
    names: list[str] = []
    with suppress(OSError):
        # This only suggests spellings. The file itself is opened through `folder`.
        names = sorted(
            each.name for each in folder.root.joinpath(*parts).iterdir() if each.name.lower() == NAME.lower()
        )
    for path in ("/".join((*parts, name)) for name in sorted(names, key=lambda name: name != NAME)):
        with suppress(Problem), folder.locate(path) as resolved, resolved.open() as file:
            # A link to .git/config would show the tokens in its URLs.
            if not any(map(is_dot_git, resolved.parts)) and (text := _decode(file.read(_MAX_BYTES))):
                return InstructionsFile(clean(path), text)
    return None


def paths_in(call: ToolCall) -> list[str]:
    """Return what may be paths in a call's arguments."""
    arguments = lenient_json.parse_object(call.arguments) or {}
    path, command = arguments.get("path"), arguments.get("command")
    words = _WORD.findall(command[:2000])[:_MAX_WORDS] if isinstance(command, str) else []
    return [path, *words] if isinstance(path, str) else words


def folders_of(folder: ConfinedFolder, paths: Iterable[str]) -> Iterator[Parts]:
    """Yield the existing folders that lead to each path, the innermost first. The root is left out."""
    for path in paths:
        with suppress(Problem, ValueError), folder.locate(path) as resolved:
            if resolved.directory is not None:
                parts = resolved.parts if resolved.is_directory else resolved.parts[:-1]
                yield from (parts[:depth] for depth in range(len(parts), 0, -1))


def _decode(data: bytes) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return clean(re.sub(r"\r\n?", "\n", data.decode(encoding, "replace"))).strip()
