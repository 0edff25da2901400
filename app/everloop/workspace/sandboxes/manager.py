"""Describes sandboxes by the operator's settings, and starts them with the chosen back end."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from pathlib import Path

from everloop.config import DEFAULT_PATH
from everloop.domain.addresses import AddressPolicy
from everloop.domain.errors import Conflict, SetupError, describe_error
from everloop.domain.log import log
from everloop.settings import Settings
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.disk import DiskWatch
from everloop.workspace.git.sandboxed import SandboxedGit
from everloop.workspace.restrictions import Restrictions
from everloop.workspace.sandboxes.backend import (
    Backend,
    Part,
    SandboxLimits,
    SandboxMount,
    SandboxRefused,
    SandboxSpec,
)
from everloop.workspace.sandboxes.bubblewrap import bubblewrap
from everloop.workspace.sandboxes.local import usable_cores
from everloop.workspace.sandboxes.mounts import check_shareable, private_under
from everloop.workspace.sandboxes.protected_files import ProtectedFiles
from everloop.workspace.sandboxes.proxy import Proxy
from everloop.workspace.sandboxes.running import RunningSandbox
from everloop.workspace.sandboxes.unconfined import UNCONFINED

_NOBODY = 65534
# Bytecode caching is off, because Python misses an edit that keeps a file's size and comes within the same second.
_ENVIRONMENT = {"LANG": "C.UTF-8", "TERM": "dumb", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
_ABILITIES: dict[Part, str] = {
    "hidden": "hide paths",
    "read_only": "keep paths read-only",
    "mounts": "mount other folders",
    "limits": "limit CPU, memory and processes",
    "no_network": "cut off the network",
    "proxy": "limit the network to a list of hosts",
}


class Sandboxes:
    """Starts programs in sandboxes. Call `describe` in a thread, and pass its result to `start`."""

    def __init__(self, settings: Settings, root: Path, plugins: Mapping[str, Backend]) -> None:
        """`root` holds the workspaces. Raise SetupError if workspaces are on and a setting is unusable or unsafe."""
        self._private = [root, settings.data_dir, (settings.config or DEFAULT_PATH).resolve(), Path(".env").resolve()]
        backends = {"bubblewrap": bubblewrap(self._private), "off": UNCONFINED, **plugins}
        name = settings.workspace_sandbox if settings.workspace else "off"
        if name not in backends:
            raise SetupError(f"EVERLOOP_WORKSPACE_SANDBOX: {name!r} is not one of {', '.join(backends)}.")
        self._backend = backends[name]
        self.confines = self._backend is not UNCONFINED
        """False if the operator has turned the sandbox off. A program then sees the machine's own paths."""
        # Root owns the host's /dev/null, and has no process limit even without capabilities.
        self.owner = _NOBODY if self.confines and os.geteuid() == 0 else None
        """The user who gets the workspaces that the service creates, or None if they stay the service's."""
        self._network = settings.workspace_network is True or not self.confines
        self._hosts = settings.workspace_network if isinstance(settings.workspace_network, list) else []
        self._addresses = AddressPolicy(settings.outbound_allow)
        self._shared = [Path(path).expanduser() for path in settings.workspace_read_only if self.confines]
        self._limits = SandboxLimits(
            settings.workspace_cpus or max(len(usable_cores()) // 2, 1),
            settings.workspace_memory_mb,
            settings.workspace_processes,
            settings.workspace_file_mb,
        )
        can_mount = self.confines and "mounts" in self._backend.honours
        self.git = SandboxedGit(settings.workspace_git_name, settings.workspace_git_email, self.confines, can_mount)
        for path in self._shared:
            check_shareable(path, self._private)
        if settings.workspace and not self.confines:
            if self._hosts:
                raise SetupError("EVERLOOP_WORKSPACE_NETWORK lists hosts, which needs a sandbox, but that is off.")
            log.warning("EVERLOOP_WORKSPACE_SANDBOX is off: a model's commands can do all that this process can")
        if self.confines and self._network and not settings.api_key:
            raise SetupError("EVERLOOP_WORKSPACE_NETWORK lets commands reach this API, so it needs EVERLOOP_API_KEY.")

    def describe(
        self,
        workspace: WorkspaceDirectory,
        command: Sequence[str],
        *,
        hidden: Sequence[str] = (),
        read_only: Sequence[str] = (),
        mounts: Sequence[SandboxMount] = (),
        environment: Mapping[str, str] | None = None,
    ) -> SandboxSpec:
        """Create the workspace if needed, and describe a sandbox for it. This blocks.

        A project's hidden and read-only paths are added here, as they are now.
        Unless `confines` is True, `start` refuses a description with hidden paths, read-only paths or mounts.
        """
        workspace.make()
        folder = workspace.folder.root
        # A shared path must not be a second way into the folder, on which nothing is hidden.
        outside = [path for path in self._shared if not path.resolve().is_relative_to(folder)]
        closed = [*self._private, folder]
        shared = [SandboxMount(path, str(path), hidden=private_under(path, closed)) for path in outside]
        private = private_under(folder, self._private) if self.confines else ()
        # Turning the sandbox off gives up the default protections. A project's own rules are refused, not dropped.
        of_project = workspace.restrictions() if self.confines or workspace.has_own_rules else Restrictions()
        return SandboxSpec(
            tuple(command),
            folder,
            # Each new sandbox may write until it is first measured, so retries would otherwise fill the disk.
            replace(self._limits, file_mb=1) if workspace.disk.is_full() else self._limits,
            _ENVIRONMENT | dict(environment or {}),
            hidden=tuple(sorted({*hidden, *private, *of_project.hidden})),
            read_only=tuple(sorted({*read_only, *of_project.read_only})),
            mounts=(*shared, *mounts),
            network=self._network,
            proxy=Proxy(self._hosts, self._addresses) if self._hosts else None,
            is_bound=workspace.is_bound,
        )

    async def start(self, workspace: WorkspaceDirectory, spec: SandboxSpec) -> RunningSandbox:
        """Start a sandbox, or raise Conflict.

        A failure inside the back end's own program shows as the end of `stdout`. Raise `no_sandbox_error` with the
        text of `why_ended` then.
        """
        async with AsyncExitStack() as exits:
            whole, outdated = await exits.enter_async_context(self.git.equipped(workspace, spec))
            if missing := whole.parts - self._backend.honours:
                abilities = " or ".join(text for part, text in _ABILITIES.items() if part in missing)
                raise no_sandbox_error(f"the back end {self._backend.name!r} cannot {abilities}")
            files = exits.enter_context(closing(ProtectedFiles(whole, outdated)))
            writable = [mount.source for mount in whole.mounts if mount.writable]
            can_write = writable or "." not in whole.read_only
            disk = await asyncio.to_thread(DiskWatch, workspace.disk, writable) if can_write else None
            if isinstance(spec.proxy, Proxy):
                exits.callback(spec.proxy.close)
            try:
                process = await exits.enter_async_context(self._backend.start(whole))
            except SandboxRefused as refusal:
                raise no_sandbox_error(str(refusal)) from None
            except Exception as error:  # noqa: BLE001
                log.warning("a sandbox did not start", backend=self._backend.name, cause=describe_error(error))
                raise no_sandbox_error(describe_error(error)) from None
            return RunningSandbox(spec, process, exits.pop_all(), files, disk)


def no_sandbox_error(reason: str) -> Conflict:
    return Conflict(
        "no_sandbox",
        f"The command was not run, because there is no sandbox: {reason.rstrip('.')}. The operator chooses the sandbox "
        "with EVERLOOP_WORKSPACE_SANDBOX. The default needs bubblewrap (0.10 or later, or 0.8 with its security "
        "updates), and EVERLOOP_WORKSPACE_SANDBOX=off runs commands unconfined.",
    )
