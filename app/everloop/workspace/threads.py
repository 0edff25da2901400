"""The threads in which workspaces are worked on. They are separate, so that a slow disk delays nothing else."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import TypeVar
from weakref import WeakValueDictionary

from everloop.domain.errors import Conflict
from everloop.domain.log import log
from everloop.domain.party import current_party

T = TypeVar("T")

THREADS, PER_TENANT, PER_WORKSPACE = 32, 8, 2


class Threads:
    """Shares out the threads. Work may wait long for a workspace's lock, so what is over a share waits without one."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(THREADS, "workspace")
        self._shares: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    async def run(self, work: Callable[[], T]) -> T:
        """Run brief work that takes no workspace's lock. Raise Conflict if the disk fails."""
        return await _result(self._pool.submit(work))

    async def run_in(self, workspace: str, work: Callable[[], T]) -> T:
        """Like `run`, but for any work on the workspace of this name."""
        shares = {("workspace", workspace): PER_WORKSPACE, ("tenant", current_party().tenant_id): PER_TENANT}
        with ExitStack() as taken:
            for key, size in shares.items():
                share = self._shares.setdefault(key, asyncio.Semaphore(size))
                await share.acquire()
                taken.callback(share.release)
            future, loop, held = self._pool.submit(work), asyncio.get_running_loop(), taken.pop_all()

        def release(_: Future[T]) -> None:
            # The loop may have closed by now.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(held.close)

        # Cancelling a call does not stop its thread, so the shares are held until the work itself ends.
        future.add_done_callback(release)
        return await _result(future)


async def _result(future: Future[T]) -> T:
    try:
        return await asyncio.wrap_future(future)
    except OSError as error:
        log.warning("a workspace's disk failed", cause=str(error))
        raise Conflict("workspace_unusable", f"The workspace's disk refused: {error.strerror}.") from None
