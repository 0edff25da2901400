"""The interface of a sandbox's back end. `import everloop` loads this module, so it must stay light."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from asyncio import StreamReader, StreamWriter

Part = Literal["hidden", "read_only", "mounts", "limits", "no_network", "proxy"]
"""A part of a `SandboxSpec` that a back end may be unable to honour."""


class SandboxRefused(Exception):
    """A back end raises this if it cannot start the sandbox as described. The model is shown the message."""


@dataclass(frozen=True, slots=True)
class SandboxMount:
    """A file or folder of the service's machine that the program sees at `target`."""

    source: Path
    target: str
    writable: bool = False
    hidden: tuple[str, ...] = ()
    """The paths under `source`, relative to it, that the program must not read."""


@dataclass(frozen=True, slots=True)
class SandboxLimits:
    """What the program and everything that it starts may use together."""

    cpus: int
    memory_mb: int
    processes: int
    """Each thread counts as one."""
    file_mb: int
    """The largest file that may be written."""


@dataclass(frozen=True, slots=True)
class SandboxSpec:
    """Describes one sandbox, and the program to run in it."""

    command: tuple[str, ...]
    folder: Path
    """The workspace's folder on the service's machine. The program starts in it, and sees it as /workspace."""
    limits: SandboxLimits
    environment: Mapping[str, str] = field(default_factory=dict)
    """The program's variables. The back end adds `PATH` and `HOME`, and nothing of the service's own environment."""
    hidden: tuple[str, ...] = ()
    """The existing paths, relative to the folder, that the program must not read, change, rename or delete."""
    read_only: tuple[str, ...] = ()
    """The existing paths that it may only read. It must not be able to rename them, or a folder above them."""
    mounts: tuple[SandboxMount, ...] = ()
    network: bool = False
    """Whether the program may use the machine's network. If not, it has only a loopback interface of its own."""
    proxy: Callable[[StreamReader, StreamWriter], Awaitable[None]] | None = field(default=None, compare=False)
    """Serves one connection as an HTTP proxy for the listed hosts. The back end points `HTTP(S)_PROXY` at it."""
    is_bound: bool = False
    """Whether the folder is a person's own, whose virtual environment may name paths of the service's machine."""

    @property
    def parts(self) -> set[Part]:
        """The parts that a back end must honour to start this sandbox."""
        used: dict[Part, object] = {
            "hidden": self.hidden or any(mount.hidden for mount in self.mounts),
            "read_only": self.read_only,
            "mounts": self.mounts,
            "limits": True,
            "no_network": not self.network,
            "proxy": self.proxy,
        }
        return {part for part, is_used in used.items() if is_used}


class SandboxProcess(Protocol):
    """The pipes of a running program. An `asyncio.subprocess.Process` has this shape."""

    @property
    def stdin(self) -> StreamWriter | None: ...

    @property
    def stdout(self) -> StreamReader | None: ...

    @property
    def stderr(self) -> StreamReader | None:
        """If this is a pipe, its end explains a program that fails to start."""


@dataclass(frozen=True, slots=True)
class Backend:
    """A way to run sandboxes, with the name by which `EVERLOOP_WORKSPACE_SANDBOX` chooses it."""

    name: str
    start: Callable[[SandboxSpec], AbstractAsyncContextManager[SandboxProcess]]
    """Starts the program. Leaving the block stops it, with everything that it started."""
    honours: frozenset[Part]
    """A description that uses any other part is refused before `start` is called."""
