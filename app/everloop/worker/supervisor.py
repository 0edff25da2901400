"""Keeps a process's background tasks running, and reports those that keep failing or have stopped turning."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from prometheus_client import Counter

from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.log import log
from everloop.observe.health import Health
from everloop.worker.jobs import Job

STALL_SECONDS = 60
"""A job whose batch takes longer has stopped turning. It is restarted after twice this time."""

_CHORE_STALL_SECONDS = 1800
_FAILURES_IN_A_ROW = 3
_RECOVERED_SECONDS = 10
# The longest pause leaves time to renew a lease.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 4


class _Supervised:
    """The recent record of one task. Times are the monotonic clock's."""

    def __init__(self, name: str, stall_seconds: float | None) -> None:
        self.name = name
        self.stall_seconds = stall_seconds
        """Set for a job. A job has recovered once a batch succeeds, and any other task once it has run for a while."""
        self.failures = 0
        self.last_error = ""
        self.running_since: float | None = None
        """When the task began, or for a job its current batch."""
        self.has_stalled = False

    def fault(self) -> str | None:
        running_for = time.monotonic() - self.running_since if self.running_since else 0
        if self.stall_seconds and (self.has_stalled or running_for > self.stall_seconds):
            return "it has stopped turning"
        if self.failures >= _FAILURES_IN_A_ROW and not self.has_outlived_failures():
            return f"it keeps failing with {self.last_error}"
        return None

    def has_outlived_failures(self) -> bool:
        since = None if self.stall_seconds else self.running_since
        return since is not None and time.monotonic() - since > _RECOVERED_SECONDS


class Supervisor:
    """Starts the long-lived tasks of a process, and restarts each with back-off if it fails."""

    def __init__(self, health: Health, failures: Counter, stall_seconds: float = STALL_SECONDS) -> None:
        self.health = health
        self._failures = failures
        self._stall_seconds = stall_seconds
        self._tasks: list[asyncio.Task[None]] = []

    def keep_running(self, name: str, run: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run a task that ends only when it is cancelled. The process needs it to do its work."""
        self._start(_Supervised(name, stall_seconds=None), run, essential=True)

    def repeat(self, *jobs: Job) -> None:
        """Run each job again and again. Its name is that of its function."""
        for job in jobs:
            task = _Supervised(job.work.__name__, _CHORE_STALL_SECONDS if job.is_chore else self._stall_seconds)
            self._start(task, partial(_repeat, job, task), essential=not job.is_chore)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)

    def _start(self, task: _Supervised, run: Callable[[], Coroutine[Any, Any, None]], essential: bool) -> None:
        self.health.watch(task.name, task.fault, essential)
        self._tasks.append(asyncio.create_task(self._restart_forever(task, run), name=task.name))

    async def _restart_forever(self, task: _Supervised, run: Callable[[], Coroutine[Any, Any, None]]) -> None:
        while True:
            task.running_since = time.monotonic()
            error = await _run_to_failure(run)
            task.failures = 1 if task.has_outlived_failures() else task.failures + 1
            task.last_error, task.running_since = type(error).__name__, None
            self._failures.labels(task.name).inc()
            # Only the 1st, 2nd, 4th, 8th and so on are logged.
            if task.failures.bit_count() == 1:
                log.error("a task failed and is restarted", task=task.name, in_a_row=task.failures, exc_info=error)
            await asyncio.sleep(min(_FIRST_PAUSE_SECONDS * 2 ** min(task.failures - 1, 10), _LONGEST_PAUSE_SECONDS))


async def _run_to_failure(run: Callable[[], Awaitable[None]]) -> BaseException:
    """Return why `run` ended. It gets a task of its own, so that its cancellation can be told from ours."""
    (error,) = await asyncio.gather(run(), return_exceptions=True)
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error or RuntimeError("The task returned.")


async def _repeat(job: Job, task: _Supervised) -> None:
    """Run a job's batches until one raises. An outage of the database is no failure of the job."""
    assert task.stall_seconds
    database_was_up = True
    while True:
        job.wake.clear()
        more, task.running_since, timeout = None, time.monotonic(), asyncio.timeout(2 * task.stall_seconds)
        try:
            async with timeout:
                more, database_was_up = await job.work(), True
            task.failures = 0
        except DatabaseUnavailable as outage:
            if database_was_up:
                log.warning("waiting for the database", job=task.name, cause=outage.cause)
            database_was_up = False
        finally:
            task.running_since, task.has_stalled = None, timeout.expired()
        if not more:
            with suppress(TimeoutError):
                async with asyncio.timeout(job.every_seconds):
                    await job.wake.wait()
