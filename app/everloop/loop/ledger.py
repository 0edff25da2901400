"""Stores the charges that no run commits: those of a fold, and those of a run that has lost its session."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import Any

from everloop.domain.charge import Charge
from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.log import log
from everloop.loop.committer import Committer, NoSession
from everloop.store import ledger
from everloop.store import state as stored
from everloop.store.database import retry_on_outage

_CLOSE_SECONDS = 2


class Ledger:
    """Writes charges in tasks of their own, because the work that made the model call is often being cancelled.

    In each method, `seen_at` is a monotonic time at which the charges' session still existed.
    """

    def __init__(self, committer: Committer) -> None:
        self._committer = committer
        self._tasks: set[asyncio.Task[None]] = set()

    async def commit(self, session_id: int, charge: Charge, seen_at: float) -> None:
        """Charge a session in a commit of its own. If it cannot be written, only the ledger gets the charge."""

        async def write() -> None:
            try:
                async with self._committer.locked(partial(stored.lock, session_id=session_id)) as (_, state):
                    state.charge(charge)
            except (NoSession, DatabaseUnavailable):
                self.add_alone([charge], seen_at)

        await asyncio.shield(self._start(write()))

    def add_alone(self, charges: Sequence[Charge], seen_at: float) -> None:
        """Store the charges of a session that was deleted or taken over. Any that is already stored is skipped."""
        if charges:
            self._start(retry_on_outage(partial(ledger.add_alone, self._committer.db, charges, seen_at)))

    async def close(self) -> None:
        """Give the remaining writes a moment to finish."""
        deadline = time.monotonic() + _CLOSE_SECONDS
        while self._tasks and (seconds := deadline - time.monotonic()) > 0:
            await asyncio.wait(self._tasks, timeout=seconds)
        for task in self._tasks:
            task.cancel()

    def _start(self, write: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(write))
        task.add_done_callback(self._on_write_done)
        return task

    def _on_write_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if cause := "the process stopped" if task.cancelled() else task.exception():
            log.error("a model call is missing from the ledger", cause=cause)
