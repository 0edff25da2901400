"""Disarms what no mount can prevent: a new repository in a person's folder, or a file where git would look for one.

Nothing is deleted. A file that git would run or obey gets `.disabled` added to its name.
"""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from everloop.workspace.git import config, index, operations

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_BYTES = 256 * 2**20
_MAX_STEM_BYTES = 200
# These are programs, or lead git to another folder's settings.
_NEVER_KEPT = re.compile(r"commondir|config\.worktree|hooks/[^/]+(?<!\.sample)|(remotes|branches)/.+")
_DISABLED = re.compile(r"\.disabled(-\d+)?(/|$)")


def sweep(root: Path, git_dirs: Iterable[str], absent: Collection[str], links: Mapping[str, str]) -> list[str]:
    """Disarm each `.git` and bare repository in `git_dirs`, and return the paths that were changed.

    The paths in `absent` must not exist, and each of `links` must lead where it did.
    """
    changed: list[str] = []
    for path, target in links.items():
        with suppress(OSError), _parent(root, path) as (directory, name):
            if _link_target(directory, name) != target:
                with suppress(FileNotFoundError):
                    _disable(directory, name)
                os.symlink(target, name, dir_fd=directory)
                changed.append(path)
    for path in absent:
        changed += _disable_if_reachable(root, path)
    for path in git_dirs:
        with suppress(OSError):
            changed += _disarm(root, path)
    return changed


def _disable_if_reachable(root: Path, path: str) -> Iterator[str]:
    """Disable what is at a path, or else a link on the way to it, which could lead anywhere."""
    parts = path.split("/")
    for step in ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1)):
        if os.path.islink(root / step) or (step == path and os.path.lexists(root / step)):
            with suppress(OSError), _parent(root, step) as (directory, name):
                _disable(directory, name)
                yield step
            return


def _disarm(root: Path, path: str) -> Iterator[str]:
    if path.rpartition("/")[2].lower() == ".git":
        with _parent(root, path) as (directory, name):
            if stat.S_ISDIR(os.lstat(name, dir_fd=directory).st_mode):
                with _opened(directory, name) as git_dir:
                    yield from (f"{path}/{inner}" for inner in _disarm_git_dir(git_dir))
            else:
                _disable(directory, name)
                yield path
        return
    # A bare repository may be mixed in with the user's files, so only the file that makes it one is touched.
    with _parent(root, f"{path}/HEAD") as (directory, _):
        for name in [name for name in os.listdir(directory) if name.lower() == "head"]:
            _disable(directory, name)
            yield f"{path}/{name}".lstrip("/")


def _disarm_git_dir(git_dir: int) -> Iterator[str]:
    _make_writable(git_dir)
    settings = _read(git_dir, "config")
    safe = config.data_only(settings)
    if safe != settings:
        if not all(setting.is_data for setting in config.parse(os.fsdecode(settings[: config.MAX_BYTES]))):
            yield "config"
            _disable(git_dir, "config")
        else:
            os.unlink("config", dir_fd=git_dir)
        _create(git_dir, "config", safe)
    yield from _disarm_folders(git_dir, config.hash_bytes(config.parse(os.fsdecode(safe))))


def _disarm_folders(top: int, hash_bytes: int) -> Iterator[str]:
    waiting = [""]
    for folder in waiting:
        with suppress(OSError), ExitStack() as opened:
            directory = _descend(top, folder, opened)
            with os.scandir(directory) as entries:
                found = [(entry.name, entry.is_dir(follow_symlinks=False), entry.is_symlink()) for entry in entries]
            for name, is_folder, is_link in found:
                path = f"{folder}{name}"
                # Git would write a reflog through a link, to any file of the user's.
                if (is_link and not _DISABLED.search(name)) or _is_armed(directory, name, path.lower(), hash_bytes):
                    with suppress(OSError):
                        _disable(directory, name)
                        yield path
                elif is_folder:
                    waiting.append(f"{path}/")


def _is_armed(directory: int, name: str, path: str, hash_bytes: int) -> bool:
    if path == "index":
        return not index.is_safe(_read(directory, name), hash_bytes)
    if operations.is_operation_file(path):
        return (
            len(content := _read(directory, name)) == _MAX_BYTES or operations.for_person(path, content, b"") != content
        )
    return bool(_NEVER_KEPT.fullmatch(path)) and not (_DISABLED.search(path) or path.startswith(("refs/", "logs/")))


def _disable(directory: int, name: str) -> None:
    _make_writable(directory)
    taken, stem = set(os.listdir(directory)), os.fsdecode(os.fsencode(name)[:_MAX_STEM_BYTES])
    names = (f"{stem}.disabled{f'-{number}' * (number > 1)}" for number in count(1))
    os.rename(name, next(each for each in names if each not in taken), src_dir_fd=directory, dst_dir_fd=directory)


def _make_writable(directory: int) -> None:
    if (mode := stat.S_IMODE(os.fstat(directory).st_mode)) & 0o700 != 0o700:
        os.fchmod(directory, mode | 0o700)


def _read(directory: int, name: str) -> bytes:
    with suppress(OSError):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
        with ExitStack() as opened:
            opened.callback(os.close, descriptor)
            if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                return os.read(descriptor, min(status.st_size, _MAX_BYTES))
    return b""


def _create(directory: int, name: str, content: bytes) -> None:
    with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=directory), "wb") as file:
        file.write(content)
        if os.geteuid() == 0:
            owner = os.fstat(directory)
            os.fchown(file.fileno(), owner.st_uid, owner.st_gid)


def _link_target(directory: int, name: str) -> str | None:
    with suppress(OSError):
        return os.readlink(name, dir_fd=directory)
    return None


@contextmanager
def _opened(parent: int | None, name: str | Path) -> Iterator[int]:
    descriptor = os.open(name, _FOLDER, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _descend(directory: int, path: str, opened: ExitStack) -> int:
    """Open a folder one name at a time, because a command that still runs could swap any of them for a link."""
    for name in filter(None, path.split("/")):
        with opened.pop_all():
            directory = opened.enter_context(_opened(directory, name))
    return directory


@contextmanager
def _parent(root: Path, path: str) -> Iterator[tuple[int, str]]:
    """Yield a path's folder and its last name. Unlike `ConfinedFolder`, this has no limit on depth to hide behind."""
    folder, _, name = path.rpartition("/")
    with _opened(None, root) as top, ExitStack() as opened:
        yield _descend(top, folder, opened), name
