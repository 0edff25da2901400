"""Makes git work in a sandbox, and guards a person's folder against what commands leave in it.

Its files are in the workspace's `git/` folder. `settings/` is git's system config, and the rest is the guard's.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from everloop.domain.errors import Conflict
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.git import config
from everloop.workspace.git.config import Setting
from everloop.workspace.git.guard import GitGuard
from everloop.workspace.git.hidden import DIFF_SETTINGS, diff_attributes, ignore_patterns, skip_tracked
from everloop.workspace.sandboxes.backend import SandboxMount, SandboxSpec

_SETTINGS = "/etc/git"
# Nobody is there to answer a pager, an editor or a prompt.
_ENVIRONMENT = {"GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}

Outdated = Callable[[], str | None]
"""Returns why a running sandbox no longer guards its folder, or None if it does."""


class SandboxedGit:
    """Adds what git needs to a sandbox's description, and does git's chores around each command, which block."""

    def __init__(self, name: str, email: str, confines: bool, can_mount: bool) -> None:
        """`name` and `email` are the author of commits. The flags say what the sandbox's back end does."""
        self._name, self._email = name, email
        self._confines, self._can_mount = confines, can_mount

    @asynccontextmanager
    async def equipped(
        self, workspace: WorkspaceDirectory, spec: SandboxSpec
    ) -> AsyncIterator[tuple[SandboxSpec, Outdated]]:
        """Yield the description to start. The sandbox must end before the block does."""
        opened = ExitStack()
        try:
            try:
                equipped = await asyncio.to_thread(opened.enter_context, self._equipped(workspace, spec))
            except OSError as error:
                raise Conflict("workspace_unusable", f"The workspace's disk refused: {error.strerror}.") from None
            yield equipped
        finally:
            # The next use of the workspace finishes what fails here.
            with suppress(OSError):
                await asyncio.to_thread(opened.close)

    @contextmanager
    def _equipped(self, workspace: WorkspaceDirectory, spec: SandboxSpec) -> Iterator[tuple[SandboxSpec, Outdated]]:
        spec = replace(spec, environment={**_ENVIRONMENT, **self._identity(), **spec.environment})
        if self._can_mount:
            settings = SandboxMount(self._write_settings(workspace, spec.hidden), _SETTINGS)
            spec = replace(spec, mounts=(*spec.mounts, settings))
        if not (guard := self._guard(workspace)):
            yield spec, lambda: None
            return

        def outdated() -> str | None:
            path = guard.uncovered(cover)
            return path and f"the user's git now runs {path}, which has to become read-only"

        with guard.guarding(spec.hidden, spec.read_only) as cover:
            mounts = [replace(each, writable=False) if "." in spec.read_only else each for each in cover.mounts]
            read_only = tuple(sorted({*spec.read_only, *cover.read_only}))
            yield replace(spec, read_only=read_only, mounts=(*spec.mounts, *mounts)), outdated

    def before_command(self, workspace: WorkspaceDirectory) -> None:
        if guard := self._guard(workspace):
            guard.before_command(workspace.restrictions().hidden)
        elif self._confines and workspace.scanner:
            with workspace.locked():
                skip_tracked(workspace.folder.root, workspace.restrictions().hidden, _state(workspace))

    def after_command(self, workspace: WorkspaceDirectory) -> list[str]:
        """Return what the model must be told about git."""
        guard = self._guard(workspace)
        return guard.after_command(workspace.restrictions().hidden) if guard else []

    def _guard(self, workspace: WorkspaceDirectory) -> GitGuard | None:
        is_guarded = self._confines and workspace.is_bound
        return GitGuard(workspace.folder.root, workspace.path / "git") if is_guarded else None

    def _identity(self) -> dict[str, str]:
        # A config file is better where it can be mounted, since a repository's own `user.name` then wins over it.
        if self._can_mount:
            return {"GIT_CONFIG_SYSTEM": f"{_SETTINGS}/config"}
        parts = {"NAME": self._name, "EMAIL": self._email}
        return {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in parts.items()}

    def _write_settings(self, workspace: WorkspaceDirectory, hidden: Collection[str]) -> Path:
        settings = [
            Setting("user", None, "name", self._name),
            Setting("user", None, "email", self._email),
            Setting("safe", None, "directory", "*"),
            Setting("init", None, "defaultbranch", "main"),
            Setting("core", None, "excludesfile", f"{_SETTINGS}/ignore"),
            Setting("core", None, "attributesfile", f"{_SETTINGS}/attributes"),
            *DIFF_SETTINGS,
        ]
        present = list(ignore_patterns(workspace.folder.root, hidden))
        ignored = [_users_ignore_file() * workspace.is_bound, *present, ""]
        # The history may have files that the patterns match and that are no longer in the folder.
        attributes = diff_attributes([*(workspace.scanner.rules.hidden if workspace.scanner else ()), *present])
        contents = {
            "config": config.render(settings),
            "ignore": os.fsencode("\n".join(ignored)),
            "attributes": os.fsencode("\n".join(attributes)),
        }
        (folder := _state(workspace) / "settings").mkdir(exist_ok=True)
        folder.chmod(0o755)
        for name, content in contents.items():
            with workspace.draft(content, durable=False) as draft:
                draft.replace(folder / name)
        return folder


@contextmanager
def swept_afterwards(workspace: WorkspaceDirectory) -> Iterator[None]:
    """Guard a person's folder while the block writes files to it that a command may have made earlier."""
    with ExitStack() as opened:
        if workspace.is_bound:
            guard = GitGuard(workspace.folder.root, workspace.path / "git")
            opened.enter_context(guard.guarding(workspace.restrictions().hidden, ()))
        yield


def _state(workspace: WorkspaceDirectory) -> Path:
    (folder := workspace.path / "git").mkdir(exist_ok=True)
    return folder


def _users_ignore_file() -> str:
    """Return what the user has git ignore everywhere, which a command must not commit for them."""
    values = {each.key: each.value for settings in config.load(config.user_files()).values() for each in settings}
    return config.read_text(Path(os.path.expanduser(values.get("core.excludesfile", config.user_folder() / "ignore"))))
