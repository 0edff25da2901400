"""The git directory that a sandbox gets in place of a person's real one.

Its config and hooks are its own. It borrows the real objects read-only, and the service copies objects, refs, reflogs,
the index and unfinished operations between the two around each command. Nothing else ever reaches the real directory.

dir/      what the sandbox sees as `.git`
gitfile   what it sees as `.git` if the real one is a file, as in a submodule or a linked worktree
index     the real index when they last agreed
agreed    the stamps that each file had on both sides when they last agreed

A file with the same content on both sides counts as agreed, so an exchange that a crash cut short is just run again.
"""

import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from everloop.domain.errors import Conflict, Problem
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.git import config, data, operations
from everloop.workspace.git.config import Setting
from everloop.workspace.git.files import GitFiles, Stamp
from everloop.workspace.git.hidden import is_among
from everloop.workspace.git.index import Index
from everloop.workspace.git.repositories import Repository
from everloop.workspace.sandboxes.backend import SandboxMount

_ALTERNATES = "objects/info/alternates"
_STASH_LOG = "logs/refs/stash"
_STASH = ("refs/stash", _STASH_LOG)
_OUTSIDE = "worktrees/outside-"
_COPIED_IN = ("info/exclude", "info/attributes", "info/sparse-checkout")
_CREDENTIALS = re.compile(r"(?<=^http://)[^/]*@|(?<=^https://)[^/]*@")
_OWN_SETTINGS = (
    Setting("core", None, "bare", "false"),
    Setting("core", None, "splitindex", "false"),
    Setting("gc", None, "auto", "0"),
    Setting("maintenance", None, "auto", "false"),
)


@dataclass(slots=True)
class _Agreed:
    real: dict[str, Stamp | None] = field(default_factory=dict)
    own: dict[str, Stamp | None] = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)
    """The paths that the sandbox's index tells git not to look at."""


class _Refused(Exception):
    """The sandbox's changes cannot be given to the real repository. The message says why."""


def why_unsupported(repository: Repository, root: Path) -> str | None:
    """Return why a repository in the folder `root` cannot have a shadow, or None if it can."""
    git_dir, common = repository.git_dir, repository.common_dir
    settings = {each.key: each.value for each in config.parse(config.read_text(common / "config"))}
    if (repository.work_tree / ".git").is_symlink():
        return "its .git is a link"
    if not os.path.isfile(git_dir / "HEAD"):
        return "its .git leads to no repository"
    # A downloaded folder could otherwise name any repository on the machine, and so open it to the sandbox.
    if not ((git_dir == common and git_dir.is_relative_to(root)) or repository.names_its_work_tree):
        return "its .git names a repository elsewhere, which does not name this folder as its work tree"
    if os.path.islink(common / "objects") or config.read_text(common / _ALTERNATES).strip():
        return "it borrows objects from another repository"
    if settings.get("extensions.refstorage", "files") != "files":
        return "it keeps its refs in a reftable"
    if any(name.startswith("sharedindex.") for name in os.listdir(git_dir)):
        return "its index is split"
    return None


class Shadow:
    """One repository's shadow, kept in the folder `path`. The caller holds a lock that covers it."""

    def __init__(self, path: Path, repository: Repository) -> None:
        self._path, self._repository = path, repository
        self._real = GitFiles(repository.git_dir, repository.common_dir, path / "real-note")
        self._own = GitFiles(path / "dir", path / "dir", path / "own-note")
        self._base = f"/git/{path.name}"
        self._hash_bytes = config.hash_bytes(config.parse(config.read_text(repository.common_dir / "config")))

    def mounts(self, target: str) -> list[SandboxMount]:
        """Return the mounts that put the shadow at `target`, which is where the sandbox would see the real `.git`."""
        objects = SandboxMount(self._repository.common_dir / "objects", f"{self._base}/objects")
        if (self._repository.work_tree / ".git").is_dir():
            return [objects, SandboxMount(self._path / "dir", target, writable=True)]
        own = SandboxMount(self._path / "dir", f"{self._base}/dir", writable=True)
        return [objects, own, SandboxMount(self._path / "gitfile", target)]

    def submodules(self) -> set[str]:
        has_any = os.path.lexists(self._repository.work_tree / ".gitmodules")
        return self._real_index().submodules if has_any else set()

    def prepare(self, owner: os.stat_result) -> None:
        """Create the shadow, or clear the locks and settings that earlier sandboxes left. None may be running."""
        (self._path / "dir").mkdir(parents=True, exist_ok=True)
        (self._path / "dir").chmod(0o700)
        if os.geteuid() == 0:
            os.chown(self._path / "dir", owner.st_uid, owner.st_gid)
        (self._path / "gitfile").write_text(f"gitdir: {self._base}/dir\n")
        (self._path / "gitfile").chmod(0o644)
        folder = ConfinedFolder(self._path / "dir")
        stale = [each.path for each in folder.walk("", lambda _: True) if each.name.endswith(".lock")]
        for path in (*stale, "hooks", "config", "commondir", "info", "worktrees"):
            self._own.delete(path)

    def exchange(self, hidden: Collection[str]) -> str | None:
        """Bring the two sides into agreement. Return what the model must be told, if anything.

        `hidden` are the paths, relative to the work tree, that the sandbox cannot read.
        """
        agreed, notice = self._load(), None
        self._real.recover()
        self._own.recover()
        try:
            if not self._is_intact(agreed):
                notice = "was damaged or removed in the sandbox, and has been put back" if agreed.own else None
                agreed = self._start_again()
            self._write_settings()
            self._write_other_worktrees()
            try:
                self._send(agreed)
            except _Refused as refusal:
                self._keep_new_stashes(agreed)
                notice = self._describe(refusal, agreed)
            self._receive(agreed, sorted(hidden))
        except Problem as problem:
            notice = f"is not in step with the user's yet: {problem.detail} The next command tries again"
        finally:
            (self._path / "agreed.new").write_text(json.dumps(asdict(agreed)))
            (self._path / "agreed.new").replace(self._path / "agreed")
        return notice

    def _load(self) -> _Agreed:
        with suppress(FileNotFoundError, ValueError):
            return _Agreed(**json.loads((self._path / "agreed").read_bytes()))
        return _Agreed()

    def _is_intact(self, agreed: _Agreed) -> bool:
        """Return False after the likes of `rm -rf .git`, which must not be taken for deleting every branch."""
        needed = ["HEAD", "refs", _ALTERNATES, *["packed-refs"] * bool(agreed.own.get("packed-refs"))]
        return bool(agreed.own) and all(map(self._own.exists, needed))

    def _start_again(self) -> _Agreed:
        (self._path / "agreed").unlink(missing_ok=True)
        for name in os.listdir(self._path / "dir"):
            self._own.delete(name)
        for path in ("refs/heads", "refs/tags"):
            self._own.make_folder(path)
        self._own.write(_ALTERNATES, f"{self._base}/objects\n".encode())
        return _Agreed()

    def _write_settings(self) -> None:
        """Give the shadow the real settings that are plain data, unless it has a config already."""
        if self._own.exists("config"):
            return
        real = [each for settings in self._repository.config_files().values() for each in settings]
        public = [each._replace(value=_CREDENTIALS.sub("", each.value)) for each in real if each.section != "user"]
        # Without its filter, a file of Git LFS or git-crypt would be committed in full. This makes git refuse instead.
        filters = [Setting("filter", each.subsection, "required", "true") for each in real if each.section == "filter"]
        for path in _COPIED_IN:
            if content := self._real.read(path):
                self._own.write(path, content)
        settings = [*(each for each in public if each.is_data), *dict.fromkeys(filters), *_OWN_SETTINGS]
        self._own.write("config", config.render(settings))

    def _write_other_worktrees(self) -> None:
        """List the person's other worktrees, so that git refuses to move or delete a branch that is in use there."""
        heads = {f"{_OUTSIDE}{name}": head for name, head in self._repository.other_heads().items()}
        listed = {os.path.dirname(path) for path, _ in self._own.listing("worktrees") if path.endswith("/locked")}
        for folder in listed - heads.keys():
            if folder.startswith(_OUTSIDE):
                self._own.delete(folder)
        for folder, head in heads.items():
            # Git would prune a worktree that it cannot find, unless it is locked.
            files = {"locked": "", "commondir": "../..\n", "gitdir": f"/{folder}/.git\n", "HEAD": head}
            for name, text in files.items():
                self._own.write(f"{folder}/{name}", os.fsencode(text))

    def _send(self, agreed: _Agreed) -> None:
        """Give the sandbox's changes to the real repository. If any of them is refused, none is made."""
        own, real = self._own.stamps(), self._real.stamps()
        contents = {path: self._own.read(path) for path in _changed(own, agreed.own) if path in own}
        if gone := [path for path, content in contents.items() if content is None]:
            raise Conflict("bad_path", f"{gone[0]} has just been changed.")
        changes = dict.fromkeys(_changed(own, agreed.own)) | contents
        # The refs were read first, so every object that they name is among these.
        self._send_objects()
        if index := changes.get("index"):
            changes["index"] = self._checked_index(index, agreed.hidden)
        deleted = changes.keys() - own.keys()
        for path, content in list(changes.items()):
            theirs = self._real.read(path) if path in real else None
            if content and operations.is_operation_file(path):
                changes[path] = operations.for_person(path, content, theirs or b"")
            if content is not None and not data.is_well_formed(path, content):
                raise _Refused(f"{path} is not valid")
            if changes[path] == theirs:
                agreed.own[path], agreed.real[path] = own.get(path), real.get(path)
                del changes[path]
        clashes = _changed(real, agreed.real) & changes.keys()
        # An editor's `git status` rewrites the index all the time, which must not cost the sandbox its commit.
        if clashes and not (clashes == {"index"} and self._has_staged_nothing()):
            raise _Refused(f"the user changed {min(clashes)} at the same time")
        # Deleting a loose ref before the packed ones are written would lose it, if the exchange were cut short.
        for path in sorted(changes, key=lambda path: (path != "index", path != "packed-refs", path in own, path)):
            modified_ns = own[path][2] if path in own else 0
            agreed.real[path] = self._real.replace(path, changes[path], real.get(path), modified_ns)
            agreed.own[path] = own.get(path)
            self._remember(path, changes[path])
        self._real.end_operations(deleted)

    def _keep_new_stashes(self, agreed: _Agreed) -> None:
        """Pass on new stashes although the rest is refused, since they may be all that holds the person's edits."""
        own, real = self._own.stamps(), self._real.stamps()
        if not _changed(own, agreed.own).issuperset(_STASH) or _changed(real, agreed.real).intersection(_STASH):
            return
        contents = {path: self._own.read(path) or b"" for path in _STASH}
        only_adds = contents[_STASH_LOG].startswith(self._real.read(_STASH_LOG) or b"")
        if only_adds and all(data.is_well_formed(path, content) for path, content in contents.items()):
            for path, content in contents.items():
                agreed.own[path], agreed.real[path] = own.get(path), self._real.replace(path, content, real.get(path))

    def _remember(self, path: str, content: bytes | None) -> None:
        if path == "index":
            (self._path / "index").write_bytes(content or b"")

    def _has_staged_nothing(self) -> bool:
        """Return whether the real index has the same entries as when the two sides last agreed."""
        with suppress(FileNotFoundError):
            before = Index.parse((self._path / "index").read_bytes(), self._hash_bytes)
            return before is not None and before.staged == self._real_index().staged
        return False

    def _send_objects(self) -> None:
        paths = [path for path, _ in self._own.listing("objects") if data.OBJECT.fullmatch(path)]
        # A pack counts only once its `.idx` exists, and so that comes last.
        whole = {path.removesuffix(".idx") for path in paths if path.endswith(".idx")}
        paths = [path for path in paths if "." not in path or path.partition(".")[0] in whole]
        for path in sorted(paths, key=lambda path: path.endswith(".idx")):
            with self._own.open(path) as source:
                self._real.add_object(path, source)
        for path in sorted(paths, key=lambda path: not path.endswith(".idx")):
            self._own.delete(path)

    def _checked_index(self, content: bytes, hidden: Collection[str]) -> bytes:
        """Return the sandbox's index as the real repository should have it."""
        if not (index := Index.parse(content, self._hash_bytes)):
            raise _Refused("the index is damaged or split")
        if (path := index.forbidden_path) is not None:
            raise _Refused(f"the index holds the path {path!r}")
        if hidden or index.submodules:
            real = self._real_index()
            # The user's `git status` enters each submodule, and would obey a config that a command wrote there.
            if added := index.submodules - real.submodules:
                raise _Refused(f"only the user can add a nested repository such as {min(added)}. Add it to .gitignore")
            skipped, covered = {entry.path for entry in real.entries if entry.is_skipped}, set(hidden)
            index = index.with_skipped(
                lambda entry: entry.is_skipped and (entry.path in skipped or not is_among(entry.path, covered))
            )
        return index.render()

    def _real_index(self) -> Index:
        return Index.parse(self._real.read("index") or b"", self._hash_bytes) or Index([], {}, self._hash_bytes)

    def _describe(self, refusal: _Refused, agreed: _Agreed) -> str:
        """Say what is about to be undone, and mark it to be overwritten."""
        tips = []
        for path in sorted(_changed(own := self._own.stamps(), agreed.own)):
            agreed.own[path], agreed.real[path] = own.get(path), []
            names_commit = path.startswith(("refs/", "HEAD")) or path.lower().endswith("autostash")
            content = self._own.read(path) if path in own and names_commit else None
            if content and data.is_well_formed(path, content) and not content.startswith(b"ref:"):
                tips.append(f"{path} was at {content[:12].decode()}")
        kept = f" Your commits still exist: {', '.join(tips[:10])}." if tips else ""
        return (
            f"had its branches and index put back as the user has them, because {refusal}.{kept} "
            "The files are as you left them"
        )

    def _receive(self, agreed: _Agreed, hidden: list[str]) -> None:
        """Give the real repository's changes to the sandbox."""
        real, covered = self._real.stamps(), set(hidden)
        changed = _changed(real, agreed.real) | ({"index"} & real.keys() if hidden != agreed.hidden else set())
        for path in sorted(changed, key=lambda path: (path != "packed-refs", path in real, path)):
            if path in real or agreed.own.get(path):
                content = self._real.read(path) if path in real else None
                if content is None and path in real:
                    # The person's git has just packed or removed it, and the next exchange shows which.
                    continue
                self._remember(path, content)
                content = content and operations.for_sandbox(path, content)
                if path == "index" and hidden and (index := Index.parse(content or b"", self._hash_bytes)):
                    content = index.with_skipped(lambda each: each.is_skipped or is_among(each.path, covered)).render()
                modified_ns = real[path][2] if path in real else 0
                agreed.own[path] = self._own.replace(path, content, agreed.own.get(path), modified_ns)
            agreed.real[path] = real.get(path)
        self._own.end_operations(changed - real.keys())
        agreed.hidden = hidden


def _changed(now: dict[str, Stamp], agreed: dict[str, Stamp | None]) -> set[str]:
    return {path for path in now.keys() | agreed.keys() if now.get(path) != agreed.get(path)}
