"""Starts a sandbox's first process on this machine, and stops it with its descendants."""

import asyncio
import os
import random
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from everloop.workspace.file_limit import with_original_file_limit
from everloop.workspace.sandboxes.backend import SandboxLimits
from everloop.workspace.sandboxes.process_tree import ProcessTree

_LINE_BYTES = 2**24
_EXIT_SECONDS = 2
# This script sets the kernel's limits and starts the program. It closes inherited descriptors itself, because uvloop
# ignores close_fds. It also leaves a watchdog reading a pipe whose other end only the service holds. If the service
# dies in any way, that read ends, and the watchdog kills the process group once the program has had time to clean up.
_LAUNCHER = """
ulimit -c 0; ulimit -d "$1"; ulimit -f "$2"; lifeline=$3; passed=$4; kept=" 0 1 2 $3 $4 "; shift 4
for fd in /dev/fd/*; do fd=${fd##*/}; [[ $kept == *" $fd "* ]] || eval "exec $fd>&-"; done
( { trap '' HUP INT TERM; for fd in $passed; do eval "exec $fd>&-"; done
    read -r _ <&"$lifeline"; sleep 1; kill -KILL 0; } </dev/null >/dev/null 2>&1 & )
eval "exec $lifeline<&-"
read -r _ && exec "$@"
"""


@dataclass(frozen=True, slots=True)
class LocalProcess:
    """A program on this machine, whose processes the service can watch."""

    stdin: asyncio.StreamWriter | None
    stdout: asyncio.StreamReader | None
    stderr: asyncio.StreamReader | None
    wait: Callable[[], Awaitable[int]]
    tree: ProcessTree


@asynccontextmanager
async def local_process(
    command: Sequence[str],
    cwd: Path,
    environment: Mapping[str, str],
    limits: SandboxLimits,
    descriptors: Sequence[int] = (),
) -> AsyncIterator[LocalProcess]:
    """Run a command until the block ends. It inherits `descriptors`, and no other open file."""
    lifeline, held_end = os.pipe()
    with os.fdopen(held_end, "wb"):
        with os.fdopen(lifeline, "rb"):
            process = await asyncio.create_subprocess_exec(
                *("bash", "--norc", "-c", _LAUNCHER, "launcher", str(limits.memory_mb * 1024)),
                *(str(limits.file_mb * 1024), str(lifeline), " ".join(map(str, descriptors))),
                *with_original_file_limit(command),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                cwd=cwd,
                env=environment,
                start_new_session=True,
                pass_fds=(lifeline, *descriptors),
                limit=_LINE_BYTES,
            )
        assert process.stdin
        tree = ProcessTree(process.pid, limits, _choose_cores(limits.cpus))
        try:
            # The launcher waits for this line, so that everything it starts inherits the cores and the priority.
            tree.restrain()
            process.stdin.write(b"\n")
            yield LocalProcess(process.stdin, process.stdout, process.stderr, process.wait, tree)
        finally:
            if process.returncode is None:
                tree.kill()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _EXIT_SECONDS)


def usable_cores() -> list[int]:
    """Return the cores that the service may use. The list is empty on macOS, which cannot tie a process to cores."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def _choose_cores(count: int) -> set[int]:
    # A random choice spreads the sandboxes of all the service's processes, which do not know of each other's.
    cores = usable_cores()
    return set(random.sample(cores, min(count, len(cores))))
