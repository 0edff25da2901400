"""Knows which files make up a project, and which of them have changed."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import TypeAlias

Stamp: TypeAlias = tuple[int, int, int] | None
"""What tells one save of a file from another. It is None if there is no such file."""

_SUFFIXES = (".py", ".md", ".toml")
_CACHE_NAMES = ("__pycache__", "node_modules")
# Virtual environments and caches may have any name, but hold one of these.
_CACHE_MARKERS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}


def stamp_of(path: Path) -> Stamp:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_mtime_ns, status.st_size, status.st_ino
    return None


def _modified_at(folder: Path) -> int | None:
    with suppress(OSError):
        return folder.stat().st_mtime_ns
    return None


def is_source_name(name: str) -> bool:
    """Return whether a file of this name is code, instructions or config. Editors' working files are hidden."""
    return name.endswith(_SUFFIXES) and not name.startswith(".")


class Sources:
    """The code, instructions and config under a folder, and any other file that the project reads as it loads."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._read: set[Path] = set()
        self._outputs: set[Path] = set()
        self._folders: dict[Path, int | None] = {}
        """When each folder last gained or lost a file, as of the last scan."""
        self._stamps = self.scan()
        # It is read only if it exists.
        self.add(root / ".env", stamp_of(root / ".env"))

    @property
    def folders(self) -> set[Path]:
        """The folders in which a source may change, as of the last scan."""
        return {*self._folders, *(path.parent for path in self.paths if path.parent.is_dir())}

    @property
    def paths(self) -> set[Path]:
        """The known sources, and the files that they link to."""
        return {*self._stamps, *(Path(os.path.realpath(path)) for path in self._stamps)}

    def add(self, path: Path, stamp: Stamp) -> None:
        """Count a file as a source, wherever it is. `stamp` is from before the project read it."""
        if not self._is_output(path):
            self._read.add(path)
            self._stamps.setdefault(path, stamp)

    def exclude(self, path: Path) -> None:
        """Stop counting a file or folder that the service writes itself, since each reload would cause another."""
        if not self.root.is_relative_to(path):
            self._outputs.add(path)
            self._read = {each for each in self._read if not self._is_output(each)}
            self._stamps = {each: stamp for each, stamp in self._stamps.items() if not self._is_output(each)}

    def may_have_changed(self) -> bool:
        """Return whether a scan could find a change. This is quicker than one, since it lists no folder."""
        return any(stamp_of(path) != stamp for path, stamp in self._stamps.items()) or any(
            _modified_at(folder) != moment for folder, moment in self._folders.items()
        )

    def scan(self) -> dict[Path, Stamp]:
        """Return the present stamp of every source."""
        self._folders = {}
        return {path: stamp_of(path) for path in (*self._walk(), *self._read)}

    def update(self, scanned: dict[Path, Stamp]) -> list[Path]:
        """Take a scan as the new state, and return the files that were changed, added or deleted."""
        known = {path: stamp for path, stamp in self._stamps.items() if path in self._read}
        found = known | {path: stamp for path, stamp in scanned.items() if not self._is_output(path)}
        changed = sorted(path for path in {*found, *self._stamps} if found.get(path) != self._stamps.get(path))
        self._stamps = found
        return changed

    def _walk(self) -> Iterator[Path]:
        for name, subfolders, files in os.walk(self.root):
            folder = Path(name)
            if folder != self.root and (folder in self._outputs or _CACHE_MARKERS & {*subfolders, *files}):
                subfolders.clear()
                continue
            subfolders[:] = [each for each in subfolders if not each.startswith(".") and each not in _CACHE_NAMES]
            self._folders[folder] = _modified_at(folder)
            yield from (folder / each for each in files if is_source_name(each))

    def _is_output(self, path: Path) -> bool:
        return not self._outputs.isdisjoint((path, *path.parents))


def discard_bytecode(paths: Iterable[Path]) -> None:
    """Delete these files' bytecode. Python would keep using it after an edit of the same size in the same second."""
    for path in paths:
        if path.suffix == ".py":
            with suppress(OSError):
                Path(cache_from_source(path)).unlink()
