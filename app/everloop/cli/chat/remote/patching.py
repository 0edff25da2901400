"""Works out what a service's patches do to the user's folder. The service is not trusted.

Git applies them to copies of the files, and only the outcome, once it has been checked, is written to the folder.
"""

import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path, PurePosixPath

from everloop.cli.chat.git import BlankGit, complaint
from everloop.cli.chat.remote.files import Content, Secrets, read
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.git.protected import new_bare_repository, why_protected

_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)
# The user's own settings could otherwise have git change whitespace, or match lines that differ in it.
_APPLY = ("apply", "--whitespace=nowarn", "--no-ignore-whitespace")


class Refused(Exception):
    """The patch cannot be applied. The message says why."""


@dataclass(slots=True)
class Patch:
    """One of the service's patches, without the files that the user's git ignores."""

    text: bytes
    paths: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Change:
    before: Content | None
    after: Content | None


class Patcher:
    """Reads patches for one folder. `shared` holds the paths that the service was given, or has given back."""

    def __init__(self, folder: Path, git: BlankGit, stage: Path, shared: Container[str], secrets: Secrets) -> None:
        """`stage` is an empty folder for the copies."""
        self._folder, self._stage = ConfinedFolder(folder), ConfinedFolder(stage)
        self._git = git
        self._shared = shared
        self._secrets = secrets

    def parse(self, text: bytes) -> Patch:
        listed = self._git.run(self._stage.root, *_APPLY, "--numstat", "-z", data=text)
        paths = [line.split("\t", 2)[-1] for line in os.fsdecode(listed.stdout).split("\0")[:-1]]
        start, *sections = _SECTION.split(text)
        if listed.returncode or start or len(paths) != len(sections):
            raise Refused("it is not a patch as git writes one")
        if outside := [path for path in paths if {"", ".", ".."} & set(path.split("/"))]:
            raise Refused(f"{outside[0]} is not a path inside the folder")
        ignored = self._git.ignored(path for path in paths if path not in self._shared)
        kept = b"".join(section for path, section in zip(paths, sections, strict=True) if path not in ignored)
        return Patch(kept, [path for path in paths if path not in ignored], sorted(ignored))

    def changes(self, patches: Sequence[Patch]) -> dict[str, Change]:
        """Return what the patches do, one after the other, to the files as they are now. Raise `Refused`."""
        paths = dict.fromkeys(path for patch in patches for path in patch.paths)
        before = {path: self._checked_content(path, paths) for path in paths}
        for path, content in before.items():
            if content:
                self._copy(path, content)
        for patch in (patch for patch in patches if patch.text):
            if (applied := self._git.run(self._stage.root, *_APPLY, data=patch.text)).returncode:
                raise Refused(f"it does not fit your files as they are now ({complaint(applied)})")
        if unnamed := [path for path in self._staged_paths() if path not in paths]:
            raise Refused(f"it writes {unnamed[0]} without naming it")
        changes = {path: Change(old, _with_mode_of(old, read(self._stage, path))) for path, old in before.items()}
        changes = {path: change for path, change in changes.items() if change.before != change.after}
        for path, change in changes.items():
            if change.after and change.after.is_link:
                self._check_link(path, os.fsdecode(change.after.data))
        if bare := new_bare_repository(self._folder.root, (path for path, change in changes.items() if change.after)):
            raise Refused(f"it would make {bare} a git repository, whose settings could run programs")
        return changes

    def overtaken(self, changes: dict[str, Change]) -> str | None:
        """Return a path that the user has saved since its change was worked out, if there is one."""
        return next((path for path, change in changes.items() if read(self._folder, path) != change.before), None)

    def _checked_content(self, path: str, patched: Container[str]) -> Content | None:
        root = self._folder.root
        for parent in map(str, reversed(PurePosixPath(path).parents[:-1])):
            if (root / parent).is_symlink() and parent not in patched:
                raise Refused(f"{path} is reached through a link")
        if reason := why_protected(root, path):
            raise Refused(reason.partition(". ")[0])
        if self._secrets.covers(path):
            raise Refused(f"{path} is a file for secrets, which the agent may not change")
        content = read(self._folder, path)
        if content and path not in self._shared:
            raise Refused(f"you have a {path} of your own, which the agent has not seen")
        return content

    def _copy(self, path: str, content: Content) -> None:
        (copy := self._stage.root / path).parent.mkdir(parents=True, exist_ok=True)
        if content.is_link:
            copy.symlink_to(os.fsdecode(content.data))
        else:
            copy.write_bytes(content.data)
            copy.chmod(content.mode)

    def _staged_paths(self) -> Iterator[str]:
        return (each.path for each in self._stage.walk("", lambda _: True) if not each.is_directory)

    def _check_link(self, path: str, target: str) -> None:
        """Refuse a link that may leave the folder. After a name, `..` could follow another link."""
        downward = list(dropwhile("..".__eq__, PurePosixPath(target).parts))
        reached = os.path.normpath(PurePosixPath(path).parent / target)
        is_inside = not (target.startswith("/") or ".." in downward or reached.partition("/")[0] == "..")
        real = Path(os.path.realpath(self._folder.root / reached))
        if not is_inside or not real.is_relative_to(self._folder.root) or self._secrets.covers(reached):
            raise Refused(f"it makes {path} a link to {target}, which is not among the project's files")


def _with_mode_of(old: Content | None, new: Content | None) -> Content | None:
    """Keep a file's permissions, of which a patch knows only whether it is a program."""
    if not (old and new) or old.is_link or new.is_link:
        return new
    if not (old.mode ^ new.mode) & 0o100:
        return Content(new.data, old.mode)
    return Content(new.data, old.mode | (old.mode & 0o444) >> 2 if new.mode & 0o100 else old.mode & ~0o111)
