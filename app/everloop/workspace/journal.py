"""Changes many paths of a workspace whole or not at all, even if the process dies half-way.

What each path holds is first copied to the journal, a folder beside the files. Its plan is written before the first
change and deleted after the last, so a plan that is found later means that its changes must be rolled back.
"""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal, cast
from unicodedata import normalize

from everloop.domain.errors import Conflict, Problem
from everloop.domain.jsontext import Json
from everloop.workspace.folder import ConfinedFolder

_PLAN = "plan.json"
_PIECE_BYTES = 2**20
_THREADS = 32


@dataclass(frozen=True, slots=True)
class File:
    content: bytes | Path | Iterator[bytes]
    """The bytes, whole or in pieces, or a file outside the workspace that has them."""
    mode: int = 0o644


@dataclass(frozen=True, slots=True)
class Link:
    target: str


@dataclass(frozen=True, slots=True)
class Folder:
    mode: int = 0o755


Contents = Mapping[str, File | Link | Folder | None]
"""What each path should hold, where None removes it. Paths are relative, and lead through no link."""


@dataclass(frozen=True, slots=True)
class _State:
    """What a path holds. Two states are equal if nobody could tell them apart."""

    kind: Literal["file", "link", "folder"]
    mode: int = 0
    value: str = ""
    """A link's target, or the hash of a file's content."""


@dataclass(frozen=True, slots=True)
class _Step:
    number: int
    path: str
    before: _State | None
    after: _State | None

    @property
    def clears_path(self) -> bool:
        """Whether what is there has to go first. A file replaces a file in one rename, and a folder stays."""
        before, after = self.before, self.after
        return bool(before and (not after or after.kind != before.kind or after.kind == "link"))


class Journal:
    """Applies changes to a folder. Hold the workspace's lock around `apply` and `roll_back`."""

    def __init__(self, path: Path, folder: ConfinedFolder) -> None:
        self._path = path
        self._folder = folder

    @property
    def is_open(self) -> bool:
        """Whether changes are under way, or were when a process died."""
        return self._path.exists()

    def apply(self, contents: Contents, when_ready: Callable[[], None] | None = None) -> None:
        """Make the changes, with any missing parent folders. A folder goes only if all that it holds goes too.

        If one change fails, the others are rolled back, and the error is raised. `when_ready` is called once the
        contents have been copied, and may still call the changes off by raising a `Problem`.
        """
        self._path.mkdir()
        try:
            steps = self._prepare(contents)
            _store([json.dumps([asdict(step) for step in steps]).encode()], self._path / "plan.new", 0o600)
            self._for_each_file(_flush)
            if when_ready:
                when_ready()
            (self._path / "plan.new").rename(self._path / _PLAN)
            _flush(self._path)
            self._make_writable(steps)
            for step in reversed(steps):
                if step.clears_path:
                    self._folder.remove_one(step.path)
            for step in steps:
                self._place(step, step.after, "new")
            self._settle({step.path: step.after for step in steps})
        except (Problem, OSError):
            self.roll_back()
            raise
        self._close()

    def roll_back(self) -> None:
        """Undo the changes of an open journal. A path that somebody has changed since is left as they made it."""
        if (plan := self._path / _PLAN).exists():
            steps = [_parse_step(**step) for step in json.loads(plan.read_bytes())]
            self._make_writable(steps)
            for step in reversed(steps):
                undoing = replace(step, before=step.after, after=step.before)
                if undoing.clears_path and self._holds(step.path, step.after):
                    # A folder stays if somebody has put a file in it.
                    with suppress(Problem):
                        self._folder.remove_one(step.path)
            restored = {}
            for step in steps:
                needs_undo = self._holds(step.path, step.after) or (step.clears_path and self._holds(step.path, None))
                if needs_undo and self._has_folder_above(step.path):
                    # If this fails, as on a full disk, the journal stays open and keeps the old content.
                    self._place(step, step.before, "old")
                if self._holds(step.path, step.before):
                    restored[step.path] = step.before
            self._settle(restored)
        self._close()

    def _prepare(self, contents: Contents) -> list[_Step]:
        """Store the old and the new contents, and return the steps with each parent before its children."""
        parents = {str(up) for path, new in contents.items() if new for up in PurePosixPath(path).parents[:-1]}
        wanted = {path: Folder() for path in parents - contents.keys() if not self._state_of(path, hashed=False)}
        steps = []
        for number, (path, new) in enumerate(sorted({**wanted, **contents}.items())):
            before, after = self._state_of(path, self._path / f"{number}.old"), self._stage(new, number)
            if before != after or _is_closed(before):
                steps.append(_Step(number, path, before, after))
        return steps

    def _make_writable(self, steps: list[_Step]) -> None:
        """Open the steps' read-only folders to their owner, until `_settle` gives them their modes."""
        for step in steps:
            if (_is_closed(step.before) or _is_closed(step.after)) and self._is_folder(step.path):
                self._folder.sync(step.path, stat.S_IRWXU)

    def _stage(self, new: File | Link | Folder | None, number: int) -> _State | None:
        match new:
            case File(Path() as path, mode):
                with path.open("rb") as source:
                    return self._stage(File(_pieces(source), mode), number)
            case File(bytes() as data, mode):
                return self._stage(File(iter([data]), mode), number)
            case File(Iterator() as pieces, mode):
                return _State("file", mode, _store(pieces, self._path / f"{number}.new", mode))
            case Link(target):
                return _State("link", value=target)
            case Folder(mode):
                return _State("folder", mode)
        return None

    def _state_of(self, path: str, copy: Path | None = None, hashed: bool = True) -> _State | None:
        """Return what a path holds now. With `copy`, a file's content is stored there."""
        if not self._has_folder_above(path):
            return None
        with self._folder.locate(path, follow=False) as resolved:
            if not resolved.status:
                return None
            mode = stat.S_IMODE(resolved.status.st_mode)
            if stat.S_ISLNK(resolved.status.st_mode):
                return _State("link", value=os.readlink(resolved.name, dir_fd=resolved.directory))
            if resolved.is_directory or not hashed:
                return _State("folder" if resolved.is_directory else "file", mode)
            with resolved.open() as file:
                return _State("file", mode, _store(_pieces(file), copy, mode) if copy else _digest(file))

    def _has_folder_above(self, path: str) -> bool:
        return self._is_folder(path.rpartition("/")[0])

    def _is_folder(self, path: str) -> bool:
        """Return whether the path leads to a folder through no link, since a step may replace a link."""
        with suppress(Problem), self._folder.locate(path, follow=False) as resolved:
            return resolved.is_directory and normalize("NFC", resolved.path) == normalize("NFC", path)
        return False

    def _holds(self, path: str, state: _State | None) -> bool:
        try:
            now = self._state_of(path)
        except Problem:
            return False
        # A folder gets its mode last.
        return now == state or bool(now and state and now.kind == state.kind == "folder")

    def _place(self, step: _Step, state: _State | None, side: str) -> None:
        if not state:
            return
        if not self._has_folder_above(step.path):
            raise Conflict("bad_path", f"{step.path}: Not a directory.")
        if state.kind == "file":
            self._folder.put(self._path / f"{step.number}.{side}", step.path)
        else:
            self._folder.make_one(step.path, state.value if state.kind == "link" else None)

    def _settle(self, states: Mapping[str, _State | None]) -> None:
        """Give folders their modes, now that they are filled, and flush the changed folders to the disk."""
        modes = {path: state.mode for path, state in states.items() if state and state.kind == "folder"}
        for path in sorted({path.rpartition("/")[0] for path in states} | modes.keys(), reverse=True):
            if self._is_folder(path):
                self._folder.sync(path, modes.get(path))

    def _close(self) -> None:
        with suppress(FileNotFoundError):
            (self._path / _PLAN).unlink()
            _flush(self._path)
        with suppress(FileNotFoundError):
            self._for_each_file(Path.unlink)
            self._path.rmdir()

    def _for_each_file(self, work: Callable[[Path], None]) -> None:
        """Flushing and deleting wait for the disk, which serves many requests at once faster than in turn."""
        with ThreadPoolExecutor(_THREADS) as threads:
            list(threads.map(work, self._path.iterdir()))


def _is_closed(state: _State | None) -> bool:
    return bool(state and state.kind == "folder" and state.mode & stat.S_IRWXU != stat.S_IRWXU)


def _parse_step(number: int, path: str, before: Json | None, after: Json | None) -> _Step:
    return _Step(number, path, _State(**before) if before else None, _State(**after) if after else None)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.read, _PIECE_BYTES), b"")


def _store(pieces: Iterable[bytes], path: Path, mode: int) -> str:
    """Write a new file, and return the hash of its content. It still has to be flushed, unless it is unreadable."""
    digest = hashlib.sha256()
    with path.open("xb") as file:
        for piece in pieces:
            file.write(piece)
            digest.update(piece)
        file.flush()
        os.fchmod(file.fileno(), mode)
        if not mode & stat.S_IRUSR:
            os.fsync(file.fileno())
    return digest.hexdigest()


def _digest(file: BinaryIO) -> str:
    return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()


def _flush(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:
        return
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
