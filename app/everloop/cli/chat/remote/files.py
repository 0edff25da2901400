"""Reads the user's folder without following links, and without its secrets."""

import os
import stat
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from everloop.domain.errors import Problem
from everloop.domain.project import DEFAULT_HIDDEN
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.git.repositories import is_dot_git
from everloop.workspace.patterns import compiled
from everloop.workspace.restrictions import PathRules, Scanner

MAX_FILE_BYTES = 16 * 2**20


class TooLarge(Exception):
    """A file has more than `MAX_FILE_BYTES`."""


@dataclass(frozen=True, slots=True)
class Content:
    """What a file or a link holds."""

    data: bytes
    """A file's bytes, or a link's target."""
    mode: int
    """The permissions, or 0 for a link."""

    @property
    def is_link(self) -> bool:
        return not self.mode

    @property
    def fingerprint(self) -> str:
        """Is the same for two contents that git would not tell apart."""
        return (
            f"{'link' if self.is_link else 'program' if self.mode & 0o100 else 'file'}:{sha256(self.data).hexdigest()}"
        )


def read(folder: ConfinedFolder, path: str, max_bytes: int | None = None) -> Content | None:
    """Return what is at a path, or None if that is neither a file nor a link, or is reached through a link.

    Raise `PermissionError` if the user may not read it.
    """
    try:
        with folder.locate(path, follow=False) as resolved:
            if not resolved.status or resolved.path != path:
                return None
            if stat.S_ISLNK(mode := resolved.status.st_mode):
                return Content(os.fsencode(os.readlink(resolved.name, dir_fd=resolved.directory)), 0)
            if not stat.S_ISREG(mode):
                return None
            if max_bytes and resolved.status.st_size > max_bytes:
                raise TooLarge
            if os.access(resolved.name, os.R_OK, dir_fd=resolved.directory):
                with resolved.open() as file:
                    return Content(file.read(), stat.S_IMODE(mode) & 0o777 | 0o400)
    except Problem:
        return None
    raise PermissionError(path)


class Secrets:
    """The paths of a folder that a project would hide, with the other names that links give them, and git's own."""

    def __init__(self, folder: Path, link_log: Path) -> None:
        self._found = set(Scanner(folder, PathRules(DEFAULT_HIDDEN), link_log).scan().hidden)

    def covers(self, path: str) -> bool:
        parts = tuple(path.split("/"))
        return (
            any(map(is_dot_git, parts))
            or compiled(DEFAULT_HIDDEN).covers(parts, False)
            or any("/".join(parts[: length + 1]) in self._found for length in range(len(parts)))
        )
