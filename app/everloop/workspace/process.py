"""Runs one of the service's own programs to its end, outside the sandbox, with limits on time, memory and output."""

import asyncio
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from everloop.workspace.sandboxes.backend import SandboxLimits
from everloop.workspace.sandboxes.local import local_process, usable_cores
from everloop.workspace.shells.supervisor import Output


@dataclass(frozen=True, slots=True)
class ProcessLimits:
    """The resources that one run of a program may use."""

    seconds: float
    memory_mb: int
    output_bytes: int
    """How much output is kept. The middle of a longer output is cut."""
    file_mb: int
    """The largest file that the program may write."""


@dataclass(frozen=True, slots=True)
class ProcessResult:
    """The outcome of running a program."""

    output: str
    """Standard output and standard error, interleaved."""
    status: int
    """The exit code, or 128 plus the number of the signal that killed the program."""
    stop_reason: str | None
    """Why the program was killed, as a clause for the model, or None if it exited by itself."""


async def run_process(
    command: Sequence[str], cwd: Path, environment: Mapping[str, str], limits: ProcessLimits
) -> ProcessResult:
    """Run a command until it exits or its time is up."""
    output, stop_reason = Output(limits.output_bytes), None

    async def keep(stream: asyncio.StreamReader | None) -> None:
        while stream and (data := await stream.read(2**16)):
            output.add(data)

    caps = SandboxLimits(len(usable_cores()), limits.memory_mb, processes=1, file_mb=limits.file_mb)
    async with local_process(command, cwd, environment, caps) as process:
        try:
            async with asyncio.timeout(limits.seconds):
                status, *_ = await asyncio.gather(process.wait(), keep(process.stdout), keep(process.stderr))
        except TimeoutError:
            status, stop_reason = -signal.SIGKILL, f"it timed out after {limits.seconds:g} seconds"
    head, cut, tail = output.take()
    text = (head + (f"\n[… {cut} bytes cut …]\n".encode() if cut else b"") + tail).decode(errors="replace")
    return ProcessResult(text, status if status >= 0 else 128 - status, stop_reason)
