"""Draws a map of a workspace within a size limit. Its cost follows that limit, and not the number of files."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from everloop.domain.errors import Problem
from everloop.domain.text import clean
from everloop.workspace.folder import ConfinedFolder, Parts
from everloop.workspace.git.repositories import is_dot_git
from everloop.workspace.globs import SKIPPED_BY_GLOBSTAR
from everloop.workspace.patterns import Patterns

_MAX_FOLDERS = 200
_MAX_NAMES = 100
_MAX_IGNORE_BYTES = 32_000
_FILES_PER_LINE = (_MAX_NAMES, 40, 20, 12, 8, 5)
_MIN_FOLDERS_PER_LINE = 40
_PLAIN_NAME = re.compile(r"[^\s\"]+")

_Ignores = tuple[tuple[int, Patterns], ...]
"""The `.gitignore` files above a folder, outermost first, each with the depth of its own folder."""


@dataclass(slots=True)
class _Folder:
    parts: Parts
    folders: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    more_folders: int = 0
    more_files: int = 0

    def line(self, max_files: int) -> str:
        # Folders say more about a project than files do, and the top says more than the rest.
        max_files *= 1 if self.parts else 4
        folders, files = self.folders[: max(max_files * 3, _MIN_FOLDERS_PER_LINE)], self.files[:max_files]
        left_out = {
            "folders": len(self.folders) + self.more_folders - len(folders),
            "files": len(self.files) + self.more_files - len(files),
        }
        names = [*(f"{_shown(name)}/" for name in folders), *map(_shown, files)]
        names += [f"(+{_roughly(count)} {kind})" for kind, count in left_out.items() if count]
        return f"{_shown('/'.join(self.parts) or '.')}/: {' '.join(names)}"


class FileMap:
    """The top of a workspace's tree, without what git ignores and what is hidden. Reading it blocks."""

    def __init__(self, folder: ConfinedFolder) -> None:
        self._folder = folder
        self._listed = list(self._list_breadth_first())

    def render(self, max_chars: int) -> str:
        """Return a line for each folder. To fit, lines get shorter, and then the deepest folders are left out."""
        for max_files in _FILES_PER_LINE:
            lines = {folder.parts: folder.line(max_files) for folder in self._listed}
            if sum(len(line) + 1 for line in lines.values()) <= max_chars:
                break
        kept: dict[Parts, str] = {}
        room = max_chars
        for parts, line in lines.items():
            if len(line) >= room and kept:
                break
            kept[parts], room = line[:room], room - len(line) - 1
        return "\n".join(kept[parts] for parts in sorted(kept))

    def _list_breadth_first(self) -> Iterator[_Folder]:
        waiting: list[tuple[Parts, _Ignores]] = [((), self._with_ignores((), (), ".git/info/exclude"))]
        for _ in range(_MAX_FOLDERS):
            if not waiting:
                return
            parts, ignores = waiting.pop(0)
            ignores = self._with_ignores(ignores, parts, ".gitignore")
            found = self._list(parts, ignores)
            below = [((*parts, name), ignores) for name in found.folders if _is_worth_entering(name)]
            if parts and len(below) == len(found.folders) == 1 and not found.files:
                # A chain such as src/main/java/org takes one line, and does not count as deep.
                waiting[:0] = below
            elif found.folders or found.files:
                waiting += below
                yield found

    def _list(self, parts: Parts, ignores: _Ignores) -> _Folder:
        found, entries = _Folder(parts), []
        with suppress(Problem), self._folder.locate("/".join(parts), follow=False) as resolved:
            if resolved.status:
                descriptor = os.open(
                    resolved.name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=resolved.directory
                )
                try:
                    with os.scandir(descriptor) as listing:
                        entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
                finally:
                    os.close(descriptor)
        for name, is_folder in sorted(entries, key=lambda entry: (entry[0].startswith("."), entry[0])):
            names, path = found.folders if is_folder else found.files, (*parts, name)
            if len(names) >= _MAX_NAMES:
                found.more_folders += is_folder
                found.more_files += not is_folder
            elif not (is_dot_git(name) or _is_ignored(path, is_folder, ignores)):
                names += [name] * (not self._folder.is_hidden(path, is_folder))
        return found

    def _with_ignores(self, ignores: _Ignores, parts: Parts, name: str) -> _Ignores:
        with suppress(Problem), self._folder.locate("/".join((*parts, name)), follow=False) as resolved:
            with resolved.open() as file:
                lines = file.read(_MAX_IGNORE_BYTES).decode("utf-8-sig", "replace").splitlines()
            return (*ignores, (len(parts), Patterns(line for line in lines if len(line) < 300)))
        return ignores


def _is_ignored(path: Parts, is_folder: bool, ignores: _Ignores) -> bool:
    verdicts = (patterns.verdict(path[depth:], is_folder) for depth, patterns in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _is_worth_entering(name: str) -> bool:
    return name not in SKIPPED_BY_GLOBSTAR and (not name.startswith(".") or name == ".github")


def _shown(name: str) -> str:
    return clean(name if _PLAIN_NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False))


def _roughly(count: int) -> str:
    """Round a large count, so that one more file in a crowded folder does not make the whole map new."""
    return str(count) if count < 10 else f"~{round(count, 1 - len(str(count)))}"
