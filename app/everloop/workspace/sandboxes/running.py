"""A sandbox that is running, which the service stops when it passes a cap."""

import asyncio
from contextlib import AsyncExitStack, suppress

from everloop.workspace.disk import DiskWatch
from everloop.workspace.sandboxes.backend import SandboxProcess, SandboxSpec
from everloop.workspace.sandboxes.local import LocalProcess
from everloop.workspace.sandboxes.protected_files import ProtectedFiles
from everloop.workspace.sandboxes.proxy import Proxy

_BUSY_POLL_SECONDS = 0.2
_IDLE_POLL_SECONDS = 1
_KEPT_ERROR_BYTES = 1000
_ERROR_SECONDS = 2


class RunningSandbox:
    """The pipes of a program in a sandbox. Once `stdout` ends, `why_ended` gives the cause. Always call `stop`."""

    def __init__(
        self,
        spec: SandboxSpec,
        process: SandboxProcess,
        exits: AsyncExitStack,
        files: ProtectedFiles,
        disk: DiskWatch | None,
    ) -> None:
        """Closing `exits` stops the program. `disk` is None if the program can write nothing that lasts."""
        assert process.stdin and process.stdout
        self.spec = spec
        self.stdin = process.stdin
        self.stdout = process.stdout
        self.stop_reason: str | None = None
        """Why the service stopped the sandbox, as a clause for the model, such as "it used over 200 MB of memory"."""
        self._tree = process.tree if isinstance(process, LocalProcess) else None
        self._files = files
        self._disk = disk
        self.has_run: bool | None = None
        """Whether a process ran between the last two checks, or None if that is unknown."""
        self._errors = b""
        self._checking = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._error_reader = asyncio.create_task(self._keep_errors(process.stderr))
        self._life = asyncio.create_task(self._live(exits))

    async def stop(self) -> None:
        """Stop the program and everything that it started. This may be called again, and outlasts a cancellation."""
        self._stopping.set()
        await asyncio.shield(self._life)

    async def check(self) -> str | None:
        """Check the caps now, and return `stop_reason`. Call this around a command, which may end before a poll."""
        await self._check(eagerly=True)
        outdated = await asyncio.to_thread(self._files.outdated)
        self.stop_reason = self.stop_reason or outdated
        if self.stop_reason:
            await self.stop()
        return self.stop_reason

    def take_notices(self) -> list[str]:
        """Return a sentence for each host that was refused since the last call."""
        return self.spec.proxy.take_notices() if isinstance(self.spec.proxy, Proxy) else []

    async def why_ended(self) -> str:
        """Stop the sandbox, and return the cap that it passed, or else the last of what it wrote to stderr."""
        await asyncio.wait([self._error_reader], timeout=_ERROR_SECONDS)
        await self.stop()
        return self.stop_reason or self._errors.decode(errors="replace").strip() or "its program ended"

    async def _live(self, exits: AsyncExitStack) -> None:
        async with exits:
            seconds = _BUSY_POLL_SECONDS
            while not self._stopping.is_set():
                try:
                    await asyncio.wait_for(self._stopping.wait(), seconds)
                except TimeoutError:
                    await self._check()
                    seconds = _IDLE_POLL_SECONDS if self.has_run is False else _BUSY_POLL_SECONDS
            # A check that is under way still uses what `exits` closes.
            await self._check()
        self._error_reader.cancel()

    async def _check(self, eagerly: bool = False) -> None:
        async with self._checking:
            if not self._stopping.is_set() and (reason := await asyncio.to_thread(self._find_reason, eagerly)):
                self.stop_reason = reason
                self._stopping.set()

    def _find_reason(self, eagerly: bool) -> str | None:
        if path := self._files.replaced():
            return f"{path}, which is hidden or read-only, was replaced from outside the sandbox"
        if self._tree:
            if reason := self._tree.check():
                return reason
            self.has_run = self._tree.has_run
        return self._disk.check(self.has_run, eagerly) if self._disk else None

    async def _keep_errors(self, stderr: asyncio.StreamReader | None) -> None:
        with suppress(OSError):
            while stderr and (data := await stderr.read(2**16)):
                self._errors = (self._errors + data)[-_KEPT_ERROR_BYTES:]
