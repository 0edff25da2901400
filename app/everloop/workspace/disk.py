"""Caps how much a workspace may grow, in bytes and in files. Every function here blocks.

A filesystem quota would need privileges, so the files are measured. The size that a workspace had when it was first
measured is kept in the file `usage`, beside its latest size, so that the file tools seldom have to measure.
"""

import json
import os
import secrets
import stat
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from everloop.domain.errors import Conflict, Problem
from everloop.workspace.folder import ConfinedFolder

_BLOCK_BYTES = 4096
# A busy sandbox's files are measured for at most one part in this many of the time, unless the disk fills quickly.
_REST_FACTOR = 50
_CHEAP_SECONDS = 0.02
_ADVICE = "Delete files to make room"


@dataclass(frozen=True, slots=True)
class Size:
    """An amount of disk space, and a number of files, folders and links."""

    bytes: int = 0
    files: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.bytes + other.bytes, self.files + other.files)

    def __sub__(self, other: "Size") -> "Size":
        return Size(self.bytes - other.bytes, self.files - other.files)

    def at_least(self, other: "Size") -> "Size":
        return Size(max(self.bytes, other.bytes), max(self.files, other.files))

    def at_most(self, other: "Size") -> "Size":
        return Size(min(self.bytes, other.bytes), min(self.files, other.files))

    def exceeds(self, other: "Size") -> bool:
        return self.bytes > other.bytes or self.files > other.files


NO_CAP = Size(2**63, 2**63)
_NOTICEABLE = Size(100 * 2**20, 10_000)


class DiskUsage:
    """How much one workspace has grown, and how much it may."""

    def __init__(self, directory: Path, folder: Path, cap: Size) -> None:
        """`directory` is the service's own place for the workspace, and `folder` holds its files."""
        self.folder = folder
        self.cap = cap
        self._record = directory / "usage"
        self.is_a_persons = not folder.is_relative_to(directory)

    def reserve(self, sizes: Mapping[str, int | None]) -> None:
        """Count a change to files, or raise Conflict if it passes the cap. Hold the workspace's lock.

        `sizes` gives each path's new length, or None if it is deleted. A change that adds nothing is always allowed.
        """
        added = sum((self._added_by(path, length) for path, length in sizes.items()), Size())
        first, latest = self._load() or self._measure(by_others=True)
        if (latest - first + added).exceeds(self.cap) and added.exceeds(Size()):
            # Files may have been deleted since the last measurement.
            first, latest = self._measure(by_others=True)
            growth = latest - first
            if (growth + added).exceeds(ceiling := self.cap.at_least(growth)):
                limit = self.limit_passed(growth + added, ceiling)
                raise Conflict(
                    "workspace_full", f"Nothing was written: the workspace would grow by over {limit}. {_ADVICE}."
                )
        self._save(first, latest + added)

    def growth(self, by_others: bool = False) -> Size:
        """Measure how much the workspace has grown. `by_others` says that no command has run since the last time."""
        first, latest = self._measure(by_others)
        return latest - first

    def is_full(self) -> bool:
        """Return whether the workspace is over its cap on bytes. It is measured only if it was so the last time."""
        first, latest = self._load() or (Size(), Size())
        return (latest - first).bytes > self.cap.bytes and self.growth(by_others=True).bytes > self.cap.bytes

    def limit_passed(self, growth: Size, ceiling: Size) -> str:
        """Name the cap that `growth` passes, with its setting."""
        if growth.bytes > ceiling.bytes:
            return f"{self.cap.bytes // 2**20} MB (EVERLOOP_WORKSPACE_DISK_MB)"
        return f"{self.cap.files} files (EVERLOOP_WORKSPACE_FILES)"

    def _added_by(self, path: str, length: int | None) -> Size:
        old = Size()
        with suppress(Problem), ConfinedFolder(self.folder).locate(path, follow=False) as resolved:
            if resolved.status:
                old = _size_of_file(0 if resolved.is_directory else resolved.status.st_size)
        return (Size() if length is None else _size_of_file(length)) - old

    def _measure(self, by_others: bool) -> tuple[Size, Size]:
        now = measure([self.folder])
        first, latest = self._load() or (now, now)
        if by_others and self.is_a_persons:
            # What people add to their own folder, such as a build, is not the agent's doing.
            first += (now - latest).at_least(Size())
        self._save(first, now)
        return first, now

    def _load(self) -> tuple[Size, Size] | None:
        with suppress(FileNotFoundError, ValueError):
            first, latest = json.loads(self._record.read_bytes())
            return Size(*first), Size(*latest)
        return None

    def _save(self, first: Size, latest: Size) -> None:
        draft = self._record.parent / "drafts" / secrets.token_hex(12)
        # On a full disk, the model must still be able to delete files.
        with suppress(OSError):
            try:
                draft.write_text(json.dumps([astuple(first), astuple(latest)]))
                draft.replace(self._record)
            finally:
                draft.unlink(missing_ok=True)


class DiskWatch:
    """Tells when a running sandbox has made its workspace pass the cap. Creating it measures the workspace."""

    def __init__(self, usage: DiskUsage, other_folders: Sequence[Path] = ()) -> None:
        """What the sandbox adds to `other_folders` counts too."""
        self._usage = usage
        self._others = other_folders
        self._others_at_start = measure(other_folders)
        self._may_have_written = False
        self._measure(by_others=True)
        # A workspace that is already over the cap may stay so, or else no command could delete anything.
        self._ceiling = usage.cap.at_least(self._growth)

    def check(self, has_run: bool | None, eagerly: bool = False) -> str | None:
        """Return a clause for the model if the cap is passed. The files are measured only if that is worth its cost.

        `has_run` says whether a process has run since the last check, or is None if that is unknown. With `eagerly`, a
        small workspace is always measured.
        """
        filled = _used_on_volume(self._usage.folder) - self._volume
        self._may_have_written |= filled != Size() if has_run is None else has_run
        rested = time.monotonic() - self._measured_at
        factor = 1 if filled.exceeds(self._ceiling - self._growth) else _REST_FACTOR
        is_due = self._may_have_written and rested >= factor * self._seconds
        is_by_others = has_run is False and not self._may_have_written
        # A command is about to run, and must not be blamed for what a person has added in the meantime.
        is_due |= eagerly and is_by_others and self._usage.is_a_persons and filled.exceeds(_NOTICEABLE)
        if not (is_due or (eagerly and self._seconds < _CHEAP_SECONDS)):
            return None
        self._measure(is_by_others)
        if self._growth.exceeds(self._ceiling):
            # A folder that was moved during the measurement may have been counted twice.
            self._measure()
        if self._growth.exceeds(self._ceiling):
            limit = self._usage.limit_passed(self._growth, self._ceiling)
            return f"the workspace grew by over {limit}. {_ADVICE}, with a command that writes nothing"
        self._ceiling = self._usage.cap.at_least(self._growth.at_most(self._ceiling))
        return None

    def _measure(self, by_others: bool = False) -> None:
        self._volume, began = _used_on_volume(self._usage.folder), time.thread_time()
        self._growth = self._usage.growth(by_others) + measure(self._others) - self._others_at_start
        self._seconds, self._measured_at = time.thread_time() - began, time.monotonic()
        self._may_have_written = False


def measure(folders: Iterable[Path]) -> Size:
    """Return what is in the folders, at any depth. No link is followed, and hard links share their space."""
    waiting, blocks, files, linked = list(map(str, folders)), 0, 0, set()
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                try:
                    status = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                files += 1
                if stat.S_ISDIR(status.st_mode):
                    waiting.append(entry.path)
                elif status.st_nlink > 1:
                    if status.st_ino in linked:
                        continue
                    linked.add(status.st_ino)
                blocks += status.st_blocks
    return Size(blocks * 512, files)


def _size_of_file(length: int) -> Size:
    return Size(-(-length // _BLOCK_BYTES) * _BLOCK_BYTES, 1)


def _used_on_volume(folder: Path) -> Size:
    with suppress(OSError):
        volume = os.statvfs(folder)
        return Size((volume.f_blocks - volume.f_bfree) * volume.f_frsize, volume.f_files - volume.f_ffree)
    return Size()
