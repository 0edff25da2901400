"""Guards a person's folder while sandboxes work in it, so that git runs nothing of theirs afterwards.

The repositories that are there before the first sandbox starts are the person's. Each gets a shadow or is read-only.
Whatever appears until the last sandbox has ended may be a command's work, and is swept. Every method here blocks.

lock       held during each step
running    each running sandbox holds a shared lock on it, which a crash releases
survey     what was the person's. It is removed after the last sweep, so finding it with nothing running means a crash
notices    what the model has not been told yet
shadows/   a shadow for each repository
"""

import fcntl
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path

from everloop.domain.errors import Problem
from everloop.domain.text import clean
from everloop.workspace.folder import MOUNT, ConfinedFolder
from everloop.workspace.git import config
from everloop.workspace.git.hidden import is_among
from everloop.workspace.git.protected import Protected, protected_paths
from everloop.workspace.git.repositories import Repository, enclosing, find_git_dirs
from everloop.workspace.git.shadow import Shadow, why_unsupported
from everloop.workspace.git.sweep import sweep
from everloop.workspace.sandboxes.backend import SandboxMount

# Each shadow is compared with its repository around every command.
_MAX_SHADOWS = 32
_MAX_NAMED = 10


@dataclass(slots=True)
class _Survey:
    """What the person had in the folder. Paths are relative to it."""

    trusted: dict[str, int] = field(default_factory=dict)
    """The inode of each `.git` and bare repository."""
    newcomers: list[str] = field(default_factory=list)
    """The `.git` files of the worktrees and submodules that the person has added since. Each sweep checks them."""
    shadowed: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """What every sandbox has been kept out of, such as the service's own data. It is not searched."""
    absent: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Cover:
    """What a sandbox's description needs in order to be guarded."""

    read_only: frozenset[str]
    mounts: tuple[SandboxMount, ...]


class GitGuard:
    """Guards the folder `root`, and keeps its own files in `state`."""

    def __init__(self, root: Path, state: Path) -> None:
        self._root, self._state = root, state

    @contextmanager
    def guarding(self, hidden: Collection[str], read_only: Collection[str]) -> Iterator[Cover]:
        """Yield the cover for one sandbox with these hidden and read-only paths. It must end before the block does."""
        self._state.mkdir(exist_ok=True)
        with (self._state / "running").open("a") as running:
            with self._locked():
                self._finish_if_idle(hidden)
                survey = self._load() or self._take_survey(hidden)
                survey.hidden = sorted(set(survey.hidden).intersection(hidden))
                self._update(survey)
                fcntl.flock(running, fcntl.LOCK_SH)
                self._exchange(survey, hidden)
                cover = self._cover(survey, {*hidden, *read_only})
            try:
                yield cover
            finally:
                if (self._state / "survey").exists():
                    self._release(running.fileno(), hidden)
                else:
                    # The project has been deleted meanwhile, and the folder must still be swept.
                    self._sweep(survey)

    def before_command(self, hidden: Collection[str]) -> None:
        """Bring in what the person has done with git meanwhile, and finish the work of a process that died."""
        with self._locked():
            self._finish_if_idle(hidden)
            if survey := self._load():
                self._update(survey)
                self._exchange(survey, hidden)

    def after_command(self, hidden: Collection[str]) -> list[str]:
        """Pass on what commands have done with git, and sweep. Return what the model has not been told yet."""
        with self._locked():
            if survey := self._load():
                self._settle(survey, hidden)
            notices = config.read_text(self._state / "notices").splitlines()
            (self._state / "notices").unlink(missing_ok=True)
        return list(dict.fromkeys(notices))[-_MAX_NAMED:]

    def uncovered(self, cover: Cover) -> str | None:
        """Return a path that the person has told git to run since a sandbox got this cover, if there is one."""
        if not (survey := self._load()):
            return None
        return min(self._protected(survey).present - {*cover.read_only, *survey.absent}, default=None)

    def _release(self, running: int, hidden: Collection[str]) -> None:
        with self._locked():
            fcntl.flock(running, fcntl.LOCK_UN)
            if not self._finish_if_idle(hidden) and (survey := self._load()):
                self._settle(survey, hidden)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._state.mkdir(exist_ok=True)
        with (self._state / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _finish_if_idle(self, hidden: Collection[str]) -> bool:
        """If no sandbox runs, settle what the last ones left and return True. The folder is then the person's again."""
        with (self._state / "running").open("a") as running:
            try:
                fcntl.flock(running, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        if survey := self._load():
            self._settle(survey, hidden)
            (self._state / "survey").unlink()
        return True

    def _load(self) -> _Survey | None:
        with suppress(FileNotFoundError):
            return _Survey(**json.loads((self._state / "survey").read_bytes()))
        return None

    def _take_survey(self, hidden: Collection[str]) -> _Survey:
        # A repository whose `.git` is hidden still runs files from its work tree.
        skipped = {path for path in hidden if os.path.basename(path) != ".git"}
        survey = _Survey(hidden=sorted(skipped))
        for path in find_git_dirs(self._root, skipped):
            skipped.add(path)
            with suppress(FileNotFoundError):
                survey.trusted[path] = (self._root / path).lstat().st_ino
        for path, repository in self._repositories(survey).items():
            if len(survey.shadowed) < _MAX_SHADOWS and not why_unsupported(repository, self._root):
                self._shadow(path).prepare(self._root.stat())
                survey.shadowed.append(path)
        return survey

    def _update(self, survey: _Survey) -> None:
        """Store the survey, with whatever the person's settings have come to name since it was taken."""
        protected = self._protected(survey)
        survey.absent, survey.links = sorted({*survey.absent, *protected.absent}), protected.links | survey.links
        if survey == self._load():
            return
        with (self._state / "survey.new").open("w") as file:
            json.dump(asdict(survey), file)
            file.flush()
            os.fsync(file.fileno())
        (self._state / "survey.new").replace(self._state / "survey")

    def _trusted(self, survey: _Survey) -> set[str]:
        """Return the person's repositories that are still in place. Removing one takes away the mount over it."""
        found = set()
        for path, inode in survey.trusted.items():
            with suppress(OSError):
                found |= {path} if (self._root / path).lstat().st_ino == inode else set()
        return found

    def _repositories(self, survey: _Survey) -> dict[str, Repository]:
        trusted = self._trusted(survey)
        paths = (path for path in survey.trusted if path in trusted and Path(path).name == ".git")
        return {path: Repository.at((self._root / path).parent) for path in paths}

    def _protected(self, survey: _Survey) -> Protected:
        """Return the protected paths, without those that a read-only folder already covers."""
        newcomers = (Repository.at((self._root / path).parent) for path in survey.newcomers)
        repositories = [*self._repositories(survey).values(), *newcomers, *enclosing(self._root.parent)]
        found = protected_paths(self._root, repositories)
        present = found.present | {path or "." for path in self._trusted(survey) - found.links.keys()}

        def is_exposed(path: str) -> bool:
            return not is_among(os.path.dirname(path), present)

        return Protected(
            set(filter(is_exposed, present)),
            set(filter(is_exposed, found.absent)),
            {path: target for path, target in found.links.items() if is_exposed(path)},
        )

    def _shadow(self, path: str) -> Shadow:
        repository = Repository.at((self._root / path).parent)
        key = sha256(os.fsencode(f"{path}\0{repository.git_dir}\0{repository.git_dir.stat().st_ino}")).hexdigest()[:16]
        return Shadow(self._state / "shadows" / key, repository)

    def _shadows(self, survey: _Survey) -> Iterator[tuple[str, Shadow]]:
        trusted = self._trusted(survey)
        for path in (path for path in survey.shadowed if path in trusted):
            with suppress(FileNotFoundError):
                yield path, self._shadow(path)

    def _cover(self, survey: _Survey, restricted: Collection[str]) -> Cover:
        read_only, mounts = self._protected(survey).present, []
        for path, shadow in self._shadows(survey):
            # A submodule that is not checked out is an empty folder, in which the user's git would enter a new `.git`.
            submodules = (os.path.join(os.path.dirname(path), each) for each in shadow.submodules())
            read_only |= {each for each in submodules if self._is_empty_folder(each)}
            if not (is_among(path, restricted) or any(each.startswith(f"{path}/") for each in restricted)):
                mounts += shadow.mounts(f"{MOUNT}/{path}")
        return Cover(frozenset(read_only), tuple(mounts))

    def _is_empty_folder(self, path: str) -> bool:
        with suppress(Problem), ConfinedFolder(self._root).locate(path, follow=False) as resolved:
            return resolved.path == path and resolved.is_directory and not os.listdir(self._root / path)
        return False

    def _settle(self, survey: _Survey, hidden: Collection[str]) -> None:
        if changed := self._sweep(survey):
            named = ", ".join(changed[:_MAX_NAMED]) + ", …" * (len(changed) > _MAX_NAMED)
            self._tell(
                f"These could make the user's own git run programs, so each was renamed to NAME.disabled: {named}. "
                "If one may be the user's own, tell them. A repository under /tmp can have any hooks and settings"
            )
        self._update(survey)
        self._exchange(survey, hidden)

    def _sweep(self, survey: _Survey) -> list[str]:
        found = list(find_git_dirs(self._root, {*self._trusted(survey), *survey.hidden}))
        survey.newcomers = [path for path in found if self._is_newcomer(path, survey)]
        return sweep(self._root, [path for path in found if path not in survey.newcomers], survey.absent, survey.links)

    def _is_newcomer(self, path: str, survey: _Survey) -> bool:
        """Return whether a git directory that no sandbox can write to claims this `.git` file."""
        file = self._root / path
        if file.name != ".git" or os.path.islink(file) or not os.path.isfile(file):
            return False
        repository, known = Repository.at(file.parent), self._repositories(survey).values()
        is_out_of_reach = any(each.common_dir in repository.git_dir.parents for each in known)
        return is_out_of_reach and repository.names_its_work_tree

    def _exchange(self, survey: _Survey, hidden: Collection[str]) -> None:
        for path, shadow in self._shadows(survey):
            top = path.removesuffix(".git")
            if notice := shadow.exchange([each.removeprefix(top) for each in hidden if each.startswith(top)]):
                self._tell(f"The repository {path} {notice}")

    def _tell(self, notice: str) -> None:
        with (self._state / "notices").open("a", encoding="utf-8") as file:
            file.write(" ".join(clean(notice).split())[:2000] + ".\n")
