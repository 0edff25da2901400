"""Finds the git repositories in and around a folder."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unicodedata import category

from everloop.workspace.git import config


@dataclass(frozen=True, slots=True)
class Repository:
    """Where a repository keeps its files on the host."""

    work_tree: Path
    git_dir: Path
    common_dir: Path
    """The folder with the objects, refs and config. It differs from `git_dir` in a linked worktree."""

    @classmethod
    def at(cls, work_tree: Path) -> "Repository":
        """Return the repository of a folder that has a `.git`, which may be a folder, a link or a `gitdir:` file."""
        named = _path_in(work_tree / ".git").removeprefix("gitdir: ")
        git_dir = Path(os.path.realpath(work_tree / (named or ".git")))
        common = _path_in(git_dir / "commondir")
        return cls(work_tree, git_dir, Path(os.path.realpath(git_dir / common)))

    @property
    def names_its_work_tree(self) -> bool:
        """Whether the git directory points back at the work tree, as that of a linked worktree or a submodule does."""
        if self.git_dir != self.common_dir:
            named = os.path.realpath(self.git_dir / _path_in(self.git_dir / "gitdir"))
            return self.git_dir.parent.parent == self.common_dir and named == str(self.work_tree / ".git")
        settings = {each.key: each.value for each in config.parse(config.read_text(self.git_dir / "config"))}
        return os.path.realpath(self.git_dir / settings.get("core.worktree", "")) == str(self.work_tree)

    def other_heads(self) -> dict[str, str]:
        """Return the HEAD of each other worktree that is on a branch, by a name for that worktree."""
        git_dirs = {f"linked-{each.name}": each for each in self.common_dir.glob("worktrees/*")}
        settings = {each.key: each.value for each in config.parse(config.read_text(self.common_dir / "config"))}
        if settings.get("core.bare") != "true":
            git_dirs["main"] = self.common_dir
        heads = {name: config.read_text(each / "HEAD") for name, each in git_dirs.items() if each != self.git_dir}
        return {name: head for name, head in heads.items() if head.startswith("ref: ")}

    def config_files(self) -> dict[Path, list[config.Setting]]:
        """Return every config file that git may read for this repository, with the one that wins last."""
        return config.load([*config.user_files(), self.common_dir / "config", self.git_dir / "config.worktree"])


def enclosing(folder: Path) -> list[Repository]:
    """Return the repositories whose work trees hold this folder, innermost first."""
    return [Repository.at(each) for each in (folder, *folder.parents) if os.path.lexists(each / ".git")]


def is_dot_git(name: str) -> bool:
    """Return whether any file system could take this name for `.git`.

    Some ignore letter case, invisible characters or trailing dots, and Windows also has short names and streams.
    """
    if not name.isascii():
        name = "".join(character for character in name if category(character) != "Cf")
    return any(part.partition(":")[0].rstrip(". ") in (".git", "git~1") for part in name.lower().split("\\"))


def is_git_dir(names: Collection[str]) -> bool:
    """Return whether git may take a folder with these entries for a repository, whatever the folder is called."""
    lowered = {name.lower() for name in names}
    return "head" in lowered and ("commondir" in lowered or {"objects", "refs"} <= lowered)


def find_git_dirs(root: Path, skip: Collection[str] = ()) -> Iterator[str]:
    """Yield the path of every `.git` under a folder and of every bare repository, the shallowest first.

    The root itself is the empty path. Links are not followed. The paths in `skip` are left out with all that is under
    them, and the caller may add to it meanwhile.
    """
    _reveal(None, str(root))
    waiting, top = [""], os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for folder in (folder for folder in waiting if folder not in skip):
            folders, others = _list(top, folder)
            is_bare = any(name.lower() == "head" for name in others) and is_git_dir([*folders, *others])
            if is_bare and os.path.basename(folder).lower() != ".git":
                yield folder
            if folder not in skip:
                found = (os.path.join(folder, name) for name in (*folders, *others) if name.lower() == ".git")
                yield from (path for path in found if path not in skip)
                waiting += (os.path.join(folder, name) for name in folders)
    finally:
        os.close(top)


def _path_in(file: Path) -> str:
    return config.read_text(file).rstrip("\r\n").partition("\0")[0]


def _list(top: int, folder: str) -> tuple[list[str], list[str]]:
    """Return the names of a folder's subfolders, and those of its other entries."""
    folders: list[str] = []
    others: list[str] = []
    with suppress(OSError):
        descriptor = os.open(folder or ".", os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=top)
        try:
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    (folders if entry.is_dir(follow_symlinks=False) else others).append(entry.name)
            for name in folders:
                _reveal(descriptor, name)
        finally:
            os.close(descriptor)
    return folders, others


def _reveal(parent: int | None, name: str) -> None:
    """Let the owner list a folder that they can only enter. Git needs no more, so a repository could hide in it."""
    with suppress(OSError, NotImplementedError, ValueError):
        if (mode := os.lstat(name, dir_fd=parent).st_mode) & 0o500 == 0o100:
            os.chmod(name, mode & 0o7777 | 0o400, dir_fd=parent, follow_symlinks=False)
