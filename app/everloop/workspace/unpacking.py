"""Unpacks an archive into a workspace, whole or not at all. Every function here blocks."""

import os
import shutil
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path
from typing import IO, Literal

from everloop.domain.errors import Conflict, Invalid, TooLarge
from everloop.domain.response_size import MB
from everloop.domain.text import clean
from everloop.workspace.archive_formats import DAMAGE, Entry, bad_entry, entries
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.folder import MAX_DEPTH, Parts
from everloop.workspace.journal import File, Folder, Link

MAX_ARCHIVE_BYTES = 500 * MB
MAX_UNPACKED_BYTES = 2000 * MB
MAX_ENTRIES = 100_000

_MAX_EXPANSION, _ANY_EXPANSION_BYTES = 200, 100 * MB
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 4095
_MAX_SKIPPED_LISTED = 100
_APPLE_DOUBLE = b"\0\5\x16\7"

OutsideLinks = Literal["refuse", "skip"]


@dataclass(frozen=True, slots=True)
class Placement:
    """Where an archive's entries go."""

    path: str = ""
    strip_components: int = 0
    outside_links: OutsideLinks = "refuse"


@dataclass(slots=True)
class Unpacked:
    """What an archive held."""

    files: int = 0
    size: int = 0
    skipped: list[str] = field(default_factory=list)


def unpack(workspace: WorkspaceDirectory, archive: IO[bytes], placement: Placement) -> Unpacked:
    """Add an archive's entries to the workspace, in place of any files of the same paths."""
    with workspace.locked():
        with workspace.unguarded.locate(placement.path) as top:
            if top.status and not top.is_directory:
                raise Conflict("bad_path", f"{placement.path} is not a folder.")
        # The name is fixed, so that the next upload removes what a crash left here.
        staging = workspace.path / "drafts" / "unpacking"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            plan = _Plan(staging, top.parts, placement, archive.seek(0, os.SEEK_END))
            plan.read(archive)
            workspace.disk.reserve(plan.lengths())
            workspace.unguarded_journal.apply(plan.contents)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    files = [each for each in plan.contents.values() if not isinstance(each, Folder)]
    return Unpacked(len(files), plan.size, plan.skipped[:_MAX_SKIPPED_LISTED])


class _Plan:
    """Checks each entry and stores its content aside, under a name that the archive has no say in."""

    def __init__(self, staging: Path, top: Parts, placement: Placement, archive_bytes: int) -> None:
        self._staging, self._top, self._placement = staging, top, placement
        self._max_bytes = min(max(archive_bytes * _MAX_EXPANSION, _ANY_EXPANSION_BYTES), MAX_UNPACKED_BYTES)
        self._parents: set[str] = set()
        self.contents: dict[str, File | Link | Folder] = {}
        self.skipped: list[str] = []
        self.size = 0

    def read(self, archive: IO[bytes]) -> None:
        try:
            for count, entry in enumerate(entries(archive), 1):
                self._count_bytes(entry.size)
                self._add(entry, self._staging / str(count))
                if max(count, len(self._parents)) > MAX_ENTRIES:
                    raise _too_large(f"{MAX_ENTRIES:,} files, folders and links")
        except DAMAGE as error:
            reason = clean(str(error))[:200]
            raise Invalid(
                ("body", f"send a whole tar, tar.gz or zip file as the body; this is not one: {reason}")
            ) from None
        for path in self._parents:
            if not isinstance(self.contents.get(path, Folder()), Folder):
                raise bad_entry(path, "is a file or a link, and other entries are below it")

    def lengths(self) -> dict[str, int]:
        """Return the length of what each path will hold, which is 0 for a folder or a link."""
        lengths = dict.fromkeys((*self._parents, *self.contents), 0)
        for path, each in self.contents.items():
            if isinstance(each, File) and isinstance(each.content, Path):
                lengths[path] = each.content.stat().st_size
        return lengths

    def _add(self, entry: Entry, stored: Path) -> None:
        if not (parts := self._parts_of(entry.name)):
            if entry.kind != "folder" and "__MACOSX" not in entry.name and not _is_apple_name(entry.name):
                raise bad_entry(entry.name, "has no name left once strip_components is applied")
            return
        if not (content := self._content_of(entry, parts, stored)):
            return
        self.contents["/".join(parts)] = content
        self._parents.update("/".join(parts[:n]) for n in range(1, len(parts)))

    def _content_of(self, entry: Entry, parts: Parts, stored: Path) -> File | Link | Folder | None:
        """Return what the entry puts at its path, or None if it is left out."""
        # Nobody else may write, and the owner must be able to read what is unpacked.
        mode = entry.mode & 0o755 | 0o400
        if entry.kind == "folder":
            return Folder(mode | 0o700)
        if entry.kind == "link":
            if _stays_inside(entry.target, len(parts) - 1):
                return Link(entry.target)
            if self._placement.outside_links == "refuse":
                advice = "Add ?outside_links=skip to leave such links out"
                raise bad_entry(entry.name, f"is a link that may lead outside the workspace. {advice}")
            self.skipped.append(clean("/".join(parts)))
            return None
        if entry.kind == "hard link":
            original = self.contents.get("/".join(self._parts_of(entry.target)))
            if not isinstance(original, File):
                raise bad_entry(entry.name, "is a hard link to no earlier file of the archive")
            assert isinstance(original.content, Path)
            self._count_bytes(original.content.stat().st_size)
            return original
        if not (source := entry.open()):
            raise bad_entry(entry.name, "is a pipe or a device")
        with source, stored.open("xb") as file:
            # macOS adds a file of attributes beside each file that it packs.
            if (start := source.read(len(_APPLE_DOUBLE))) == _APPLE_DOUBLE and _is_apple_name(entry.name):
                return None
            file.write(start)
            shutil.copyfileobj(source, file)
        return File(stored, mode)

    def _parts_of(self, name: str) -> Parts:
        """Return where an entry goes, or an empty tuple if it has no place."""
        names = [each for each in name.split("/") if each not in ("", ".")]
        if name.startswith("/") or ".." in names or "\0" in name:
            raise bad_entry(name, "leads outside the workspace")
        if names[:1] == ["__MACOSX"] or not (names := names[self._placement.strip_components :]):
            return ()
        parts = (*self._top, *names)
        sizes = [len(os.fsencode(each)) for each in parts]
        if len(parts) >= MAX_DEPTH or max(sizes) > _MAX_NAME_BYTES or sum(sizes) + len(parts) > _MAX_PATH_BYTES:
            raise bad_entry(name, "has a path that is too long or too deep")
        return parts

    def _count_bytes(self, size: int) -> None:
        self.size += size
        if self.size > self._max_bytes:
            raise _too_large(f"{self._max_bytes // MB} MB, given its own size")


def _is_apple_name(name: str) -> bool:
    return name.rpartition("/")[2].startswith("._")


def _stays_inside(target: str, depth: int) -> bool:
    """Return whether a link this many folders deep stays inside. After a name, `..` could climb from another link."""
    names = [name for name in target.split("/") if name not in ("", ".")]
    down = list(dropwhile("..".__eq__, names))
    return target[:1] not in ("", "/") and "\0" not in target and ".." not in down and len(names) - len(down) <= depth


def _too_large(limit: str) -> TooLarge:
    return TooLarge("archive_too_large", f"This archive may unpack to at most {limit}. Split it.")
