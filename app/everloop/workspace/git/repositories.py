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
        named = config.read_text(work_tree / ".git").removeprefix("gitdir: ").rstrip("\r\n\0")
        git_dir = Path(os.path.realpath(work_tree / (named or ".git")))
        common = config.read_text(git_dir / "commondir").rstrip("\r\n\0")
        return cls(work_tree, git_dir, Path(os.path.realpath(git_dir / common)))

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

    The root itself is the empty path. Links are not followed, and the paths in `skip` are left out.
    """
    waiting = [""]
    for folder in waiting:
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError), os.scandir(f"{root}/{folder}") as listing:
            entries = list(listing)
        if is_git_dir([entry.name for entry in entries]):
            yield folder.removesuffix("/")
        for entry in entries:
            if (path := folder + entry.name) in skip:
                continue
            if entry.name.lower() == ".git":
                yield path
            if entry.is_dir(follow_symlinks=False):
                waiting.append(f"{path}/")
