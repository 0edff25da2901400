"""The back end `bubblewrap`.

Inside the sandbox, a program can read the system's programs and can change only its workspace and temporary folders.
"""

import asyncio
import os
import re
import shutil
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import get_args

from everloop.workspace.folder import MOUNT
from everloop.workspace.sandboxes.backend import Backend, Part, SandboxProcess, SandboxRefused, SandboxSpec
from everloop.workspace.sandboxes.local import local_process
from everloop.workspace.sandboxes.mounts import mount_arguments, system_mounts, workspace_arguments
from everloop.workspace.sandboxes.proxy_port import PROXY_ENVIRONMENT, opening_command, serving
from everloop.workspace.sandboxes.system_calls import open_filter
from everloop.workspace.sandboxes.toolchain import Toolchain, find_toolchain

_SEARCH_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
# Once process ids have wrapped around, Linux does not use the lowest again.
_RESERVED_PIDS = 300


def bubblewrap(private: Sequence[Path]) -> Backend:
    """Return the back end. The `private` paths stay hidden even if they are under the system's folders."""
    return Backend("bubblewrap", partial(_start, private), frozenset(get_args(Part)))


@asynccontextmanager
async def _start(private: Sequence[Path], spec: SandboxSpec) -> AsyncIterator[SandboxProcess]:
    async with AsyncExitStack() as running:
        with ExitStack() as opened:
            command, descriptors = await asyncio.to_thread(_command_line, spec, private, opened)
            if spec.proxy:
                channel = opened.enter_context(await running.enter_async_context(serving(spec.proxy)))
                command += opening_command(channel.fileno())
                descriptors.append(channel.fileno())
            # Bubblewrap stays in the sandbox as process 1, so its own environment has to be clean too.
            starting = local_process(
                [*command, *spec.command], Path("/"), {"PATH": os.defpath}, spec.limits, descriptors
            )
            process = await running.enter_async_context(starting)
        yield process


def _command_line(spec: SandboxSpec, private: Sequence[Path], opened: ExitStack) -> tuple[list[str], list[int]]:
    """Return the command line that runs its arguments in the sandbox, and the descriptors that it needs.

    `--new-session` is left out, because the launcher starts a session itself.
    """
    if not (bwrap_path := shutil.which("bwrap")):
        raise SandboxRefused("bubblewrap (bwrap) is not installed")
    isolation = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--cap-drop", "ALL"]
    isolation += [] if spec.network else ["--unshare-net"]
    privileges, change_user = _user_arguments(owner := spec.folder.stat())
    scratch = ("--perms", "1777", "--size", str(spec.limits.memory_mb * 2**20), "--tmpfs")
    workspace, descriptors = workspace_arguments(spec, opened)
    opened.callback(os.close, seccomp := open_filter())
    mounts = [*system_mounts(spec.network, [*private, spec.folder]), *spec.mounts]
    toolchain = find_toolchain(spec.folder, mounts, private) if spec.is_bound else Toolchain()
    environment = {
        "PATH": ":".join([*toolchain.first, _search_path(spec), *toolchain.last]),
        "HOME": "/tmp",
        **toolchain.variables,
        **(PROXY_ENVIRONMENT if spec.proxy else {}),
        **spec.environment,
    }
    is_root = os.geteuid() == owner.st_uid == 0
    return [
        *(_restraints_on_root(spec.limits.processes) if is_root else ()),
        *(
            bwrap_path,
            *isolation,
            *privileges,
            "--seccomp",
            str(seccomp),
            "--die-with-parent",
            "--hostname",
            "localhost",
        ),
        # Root needs no capability to change the kernel's settings, some of which name programs for it to run.
        *("--proc", "/proc", *(("--remount-ro", "/proc") if is_root else ())),
        *("--dev", "/dev", *scratch, "/dev/shm", *scratch, "/tmp"),
        *workspace,
        *mount_arguments([*mounts, *toolchain.mounts]),
        *toolchain.arguments(),
        *("--chdir", "/", "--remount-ro", "/dev", "--remount-ro", "/", "--", *change_user),
        # Linux counts processes for each user namespace, so this limit must be set inside the sandbox's own.
        *("prlimit", f"--nproc={spec.limits.processes}", "--"),
        # The folder and the variables are set last, so that they affect no program that still has privileges.
        *("env", f"--chdir={MOUNT}", "--", *(f"{name}={value}" for name, value in environment.items())),
    ], [*descriptors, seccomp]


def _user_arguments(folder: os.stat_result) -> tuple[list[str], list[str]]:
    """Return bubblewrap's arguments for the program's user, and the commands that then switch to that user.

    If the service is root, the program runs as the folder's owner, in a user namespace that is made after the switch.
    """
    if os.geteuid() != 0 or folder.st_uid == 0:
        return ["--unshare-user", "--disable-userns"], []
    # Some systems let only a process with CAP_SYS_ADMIN make a user namespace. Entering it drops the capability.
    privileges = ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SYS_ADMIN"]
    identity = [f"--reuid={folder.st_uid}", f"--regid={folder.st_gid}", "--clear-groups"]
    kept = ["--inh-caps=-all,+sys_admin", "--ambient-caps=+sys_admin"]
    return privileges, ["/usr/bin/setpriv", *identity, *kept, "/usr/bin/unshare", "--map-current-user", "--"]


def _restraints_on_root(processes: int) -> list[str]:
    """Return a command that prepares for a program which has to run as root, since root owns its folder.

    Even without capabilities, root could change the permissions of the machine's devices, and has no process limit.
    """
    script = "mount --rbind -o ro /dev /dev"
    # Before Linux 6.14, this file would set the whole machine's limit, and not that of the new namespace.
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 14):
        script += f" && echo {processes + _RESERVED_PIDS} > /proc/sys/kernel/pid_max"
    namespaces = ["unshare", "--pid", "--kill-child", "--mount-proc"]
    return ["setpriv", "--pdeathsig", "KILL", *namespaces, "sh", "-c", f'{script} && exec "$@"', "sh"]


def _search_path(spec: SandboxSpec) -> str:
    toolchains = [mount.target for mount in spec.mounts if (mount.source / "bin").is_dir()]
    programs = [f"{folder}/bin" for folder in (*toolchains, sys.base_prefix) if folder != "/usr"]
    return ":".join(dict.fromkeys((*programs, *_SEARCH_PATH)))
