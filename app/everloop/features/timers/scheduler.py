"""Firing the timers that are due.

A firing queues its send in the transaction that reschedules the timer, so it happens once. Any `timer.fire` hooks run
before that transaction.
"""

import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from everloop.domain.errors import DatabaseUnavailable, TooLarge, TooManyRequests
from everloop.domain.log import log
from everloop.domain.session import Session
from everloop.domain.set_aside import Item
from everloop.domain.timer import Timer
from everloop.features.timers import queries
from everloop.features.timers.firing import FireDecision, apply_decision, run_fire_hooks
from everloop.hooks.points import TimerFirePoint
from everloop.loop.agent import Agent
from everloop.loop.committer import Lock, NoSession
from everloop.services.session_writer import LockedSession, SessionWriter
from everloop.services.set_aside import SetAsideService
from everloop.services.turns import TenantTurns
from everloop.store import state as stored

_EVER = datetime.min.replace(tzinfo=UTC)
# A timer with no delay is past its slot by the time that it is committed.
_TIME_TO_COMMIT = timedelta(seconds=1)
_PAUSE_PER_SCAN_SECOND, _LONGEST_SCAN_PAUSE_SECONDS = 20, 10
_SHORTEST_QUOTA_WAIT_SECONDS, _LONGEST_QUOTA_WAIT_SECONDS = 5, 60


class TimerScheduler:
    """The background job that fires timers. Hooks run in tasks of their own, so a slow one delays no other timer."""

    def __init__(self, writer: SessionWriter, set_aside: SetAsideService) -> None:
        self._writer = writer
        self.worklist = set_aside.worklist(queries.JOB)
        self._hooks = set_aside.worklist(queries.HOOKS_JOB)
        self._turns = TenantTurns()
        self._scanned_until = _EVER
        self._next_full_scan_at = 0.0

    async def fire_timers(self) -> bool:
        """Fire a batch of due timers, in which tenants take turns. Return True if more may be due."""
        await self._find_due_tenants()
        due = await self._turns.next_batch(partial(queries.due, self._writer.db, self.worklist.skip))
        return await self.worklist.work_through(due, self._fire) and self._turns.has_waiting

    async def _find_due_tenants(self) -> None:
        """Queue the tenants whose timers have come due since the last look.

        Only a scan of all due timers finds one that was held or unpaused. Under a backlog that scan is slow, so it is
        made seldom enough to take a twentieth of the time.
        """
        started_at = time.monotonic()
        is_full = started_at >= self._next_full_scan_at
        found, scanned_at = await queries.due_tenants(self._writer.db, _EVER if is_full else self._scanned_until)
        self._turns.join(found)
        self._scanned_until = scanned_at - _TIME_TO_COMMIT
        if is_full:
            # A scan that finds nothing was slow for another reason, such as a busy pool.
            seconds = time.monotonic() - started_at if found else 0
            self._next_full_scan_at = started_at + min(seconds * _PAUSE_PER_SCAN_SECOND, _LONGEST_SCAN_PAUSE_SECONDS)

    async def _fire(self, due: Item) -> None:
        async with self._firing(due, partial(stored.lock_if_free, session_id=due.session_id)) as (locked, tickets):
            # Another replica may have fired it since we looked.
            if (found := await queries.lock(locked.tx, due.session_id, due.name)) and found.is_due:
                await self._keep_while_over_budget(locked, found)
                agent = await locked.agent()
                if agent.hooks.has_any(TimerFirePoint):
                    await self._start_hooks(due, locked, agent, found.timer)
                else:
                    await apply_decision(locked, found, FireDecision(found.timer.input), tickets)

    async def _keep_while_over_budget(self, locked: LockedSession, found: queries.LockedTimer) -> None:
        """Raise `TooManyRequests` for a timer's last firing while its user's budget is spent. It would be lost."""
        if found.timer.next_time_after(found.time):
            return
        try:
            await self._writer.require_budget(locked.tx, locked.session)
        except TooManyRequests:
            if not found.was_held:
                log.warning(
                    "a timer waits for its user's budget", session=locked.session.public_id, timer=found.timer.id
                )
            raise

    @asynccontextmanager
    async def _firing(self, due: Item, lock: Lock) -> AsyncIterator[tuple[LockedSession, ExitStack]]:
        """Wrap the transaction of a firing. If a tenant's limit or a user's budget refuses it, the timer waits."""
        try:
            with ExitStack() as tickets:
                async with self._writer.lock_by(lock) as locked:
                    yield locked, tickets
        except (TooManyRequests, TooLarge) as refusal:
            wait = refusal.retry_after if isinstance(refusal, TooManyRequests) else _LONGEST_QUOTA_WAIT_SECONDS
            seconds = min(max(wait, _SHORTEST_QUOTA_WAIT_SECONDS), _LONGEST_QUOTA_WAIT_SECONDS)
            await queries.hold(self._writer.db, due.session_id, due.name, seconds)

    async def _start_hooks(self, due: Item, locked: LockedSession, agent: Agent, timer: Timer) -> None:
        # If this process dies while the hooks run, the timer is due again once the hooks' time is up.
        timeouts = (hook.timeout_seconds for hook in agent.spec.hooks if hook.point in (None, TimerFirePoint.name))
        await queries.hold(locked.tx, locked.session.id, timer.id, (seconds := sum(timeouts)) + 2)
        work = partial(self._run_hooks_and_fire, locked.session, agent, timer)

        def start_hooks() -> None:
            self._hooks.start(due, work, seconds)

        locked.tx.after_commit.append(start_hooks)

    async def _run_hooks_and_fire(self, session: Session, agent: Agent, timer: Timer, due: Item) -> None:
        decision = await run_fire_hooks(session, agent, timer)
        with suppress(NoSession, DatabaseUnavailable):
            async with self._firing(due, partial(stored.lock, session_id=session.id)) as (locked, tickets):
                found = await queries.lock(locked.tx, session.id, timer.id)
                # If the timer was changed meanwhile, the hooks are asked again once it is due.
                is_same = found and (found.timer.next_at, found.timer.input) == (timer.next_at, timer.input)
                if found and is_same and not found.timer.paused:
                    await apply_decision(locked, found, decision, tickets)
