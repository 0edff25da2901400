"""Runs git on the host without giving it a repository's config, which can name programs for it to run."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from everloop.cli.errors import CommandError
from everloop.workspace.git.config import read_text
from everloop.workspace.git.repositories import enclosing

_CONFIG_SECONDS = 5
_RUN_SECONDS = 120


def setting(folder: Path, key: str) -> str | None:
    """Return a setting as git sees it in the folder. `git config` only reads files, and runs nothing that they name."""
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["git", "-C", str(folder), "config", "--get", key]
        found = subprocess.run(command, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=_CONFIG_SECONDS)
        return found.stdout.decode(errors="replace").strip() or None
    return None


class BlankGit:
    """Runs git on a folder with an empty git directory of our own. The folder need not be in a repository."""

    def __init__(self, folder: Path, git_dir: Path) -> None:
        """`git_dir` must be empty."""
        self._folder, self._git_dir = folder, git_dir
        self._repository = next(iter(enclosing(folder)), None)
        self._top = self._repository.work_tree if self._repository else folder
        excludes = setting(folder, "core.excludesFile")
        self._options = ["-c", "core.fsmonitor=false", *(["-c", f"core.excludesFile={excludes}"] if excludes else [])]
        for name in ("objects", "refs", "info"):
            (git_dir / name).mkdir()
        (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
        # A folder's `.gitattributes` could choose one of the user's filters, or have line endings changed.
        (git_dir / "info/attributes").write_text("* -filter -text -eol -ident -working-tree-encoding\n")
        if self._repository:
            (git_dir / "info/exclude").write_bytes(os.fsencode(read_text(self._repository.common_dir / "info/exclude")))

    def run(
        self, work_tree: Path, *arguments: str, data: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> "subprocess.CompletedProcess[bytes]":
        """Run a command at the top of `work_tree`."""
        kept = {
            name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG") or name[:4] != "GIT_"
        }
        own = {"GIT_DIR": str(self._git_dir), "GIT_WORK_TREE": str(work_tree), **(variables or {})}
        command = ["git", *self._options, *arguments]
        try:
            return subprocess.run(
                command, cwd=work_tree, env=kept | own, input=data, capture_output=True, timeout=_RUN_SECONDS
            )
        except FileNotFoundError:
            raise CommandError("Working on a folder through a remote service needs git. Install it.") from None
        except subprocess.TimeoutExpired:
            raise CommandError(f"git did not finish reading {work_tree} in {_RUN_SECONDS} seconds.") from None

    def unignored(self) -> list[str]:
        """List the folder's paths that git tracks or does not ignore, also in repositories inside it."""
        scope = ("--", f":(literal){self._folder.relative_to(self._top)}")
        listed = self.run(self._top, "ls-files", "-z", "--others", "--exclude-standard", *scope)
        if listed.returncode:
            raise CommandError(f"git cannot list {self._folder}: {complaint(listed)}")
        output = listed.stdout
        if self._repository:
            # This adds the tracked files that a pattern also matches. An index that cannot be read adds nothing.
            index = {"GIT_INDEX_FILE": str(self._repository.git_dir / "index")}
            output += self.run(self._top, "ls-files", "-z", "--cached", *scope, variables=index).stdout
        paths: list[str] = []
        for entry in dict.fromkeys(filter(None, os.fsdecode(output).split("\0"))):
            if ".." in (path := self._top / entry).parts or self._folder not in path.parents:
                continue
            name = str(path.relative_to(self._folder))
            # Git names a repository inside another, and does not enter it.
            if entry.endswith("/") and path.resolve() == path and os.path.lexists(path / ".git"):
                with blank_git(path, self._git_dir) as inner:
                    paths += [f"{name}/{each}" for each in inner.unignored()]
            else:
                paths.append(name)
        return paths

    def ignores_everything(self) -> bool:
        """Return whether a repository around the folder ignores the folder itself, and tracks nothing in it."""
        return self._top != self._folder and bool(self.ignored(["."])) and not self.unignored()

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Return those of the folder's paths that a pattern ignores. They need not exist."""
        names = {f"./{(self._folder / path).relative_to(self._top)}": path for path in paths}
        data = b"".join(os.fsencode(name) + b"\0" for name in names)
        found = self.run(self._top, "check-ignore", "--no-index", "-z", "--stdin", data=data).stdout
        return {names[name] for name in os.fsdecode(found).split("\0") if name in names}


@contextmanager
def blank_git(folder: Path, scratch: Path) -> Iterator[BlankGit]:
    with TemporaryDirectory(dir=scratch) as git_dir:
        yield BlankGit(folder, Path(git_dir))


def outer_repository(folder: Path) -> Path | None:
    """Return the top of the repository that the folder is only a part of, if there is one."""
    return next((each.work_tree for each in enclosing(folder)[:1] if each.work_tree != folder), None)


def ignored_in(folder: Path, scratch: Path, paths: list[str]) -> set[str]:
    """Return those of a folder's paths that git ignores and does not track. Without git, there are none."""
    with suppress(CommandError), blank_git(folder, scratch) as git:
        return git.ignored(paths).difference(git.unignored())
    return set()


def complaint(process: "subprocess.CompletedProcess[bytes]") -> str:
    """Return the last thing that a failed git said."""
    return process.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("error: ")
