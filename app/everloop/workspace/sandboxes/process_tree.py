"""Measures and restrains a process with its descendants, through /proc. Without /proc, only the first is known."""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from everloop.workspace.sandboxes.backend import SandboxLimits

NICENESS = 5
"""On a busy core, this gives the service three times the share of a sandbox."""

_RESIDENT_KB = re.compile(rb"Rss(?:Anon|Shmem):\s*(\d+)")


class ProcessTree:
    """The processes of one sandbox."""

    def __init__(self, pid: int, limits: SandboxLimits, cores: set[int]) -> None:
        self._pid = pid
        self._limits = limits
        self._cores = cores
        self._niceness = min(os.getpriority(os.PRIO_PROCESS, 0) + NICENESS, 19)
        self._run_times: list[tuple[int | bytes, ...]] = []
        self.has_run: bool | None = None
        """Whether a process ran between the last two checks, or None if that is unknown."""

    def restrain(self) -> None:
        """Give the first process its cores and its low priority."""
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self._pid, self._niceness)
            self._keep_on_cores(self._pid)
            self._lower_group(self._pid)

    def check(self) -> str | None:
        """Put back any process that has left its cores. Return a clause for the model if the tree is over a limit."""
        tasks, kilobytes = 0, 0
        run_times: list[tuple[int | bytes, ...]] = []
        for pid, threads in self._walk():
            tasks += len(threads)
            if tasks >= self._limits.processes:
                limit = self._limits.processes
                return f"it reached the limit of {limit} processes and threads (EVERLOOP_WORKSPACE_PROCESSES)"
            with suppress(OSError):
                kilobytes += sum(map(int, _RESIDENT_KB.findall(Path(f"/proc/{pid}/status").read_bytes())))
                # These fields are the page faults and the CPU time of the process and of its ended children.
                run_times.append((pid, *Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[7:15]))
                for thread in threads:
                    self._keep_on_cores(thread)
                self._lower_group(pid)
        self.has_run, self._run_times = run_times != self._run_times if run_times else None, run_times
        if kilobytes > self._limits.memory_mb * 1024:
            return f"it used over {self._limits.memory_mb} MB of memory (EVERLOOP_WORKSPACE_MEMORY_MB)"
        return None

    def kill(self) -> None:
        """Kill every process, including those that have left the first one's process group."""
        for pid in [pid for pid, _ in self._walk()]:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)

    def _walk(self) -> Iterator[tuple[int, list[int]]]:
        """Yield the id of each process, and the ids of its threads."""
        waiting = [self._pid]
        while waiting:
            pid, threads = waiting.pop(), []
            with suppress(OSError):
                threads = [int(thread.name) for thread in Path(f"/proc/{pid}/task").iterdir()]
            for thread in threads:
                with suppress(OSError):
                    waiting += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_bytes().split())
            yield pid, threads

    def _keep_on_cores(self, thread: int) -> None:
        # Any process may widen its own set of cores, so setting it once is not enough.
        if self._cores and not os.sched_getaffinity(thread) <= self._cores:
            os.sched_setaffinity(thread, self._cores)

    def _lower_group(self, pid: int) -> None:
        # Where Linux schedules each session as a group, a process's niceness counts only inside its own session.
        group = Path(f"/proc/{pid}/autogroup")
        if (fields := group.read_text().split()) and int(fields[-1]) < self._niceness:
            group.write_text(str(self._niceness))
