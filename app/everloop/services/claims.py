"""Claiming the sessions that need a worker, and renewing the leases of those that this process runs."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.log import log
from everloop.domain.party import Party, working_for
from everloop.domain.priority import LANES, Lane, lane_of
from everloop.domain.send import Notice
from everloop.domain.set_aside import Item
from everloop.loop.run import Run
from everloop.services.session_writer import SessionWriter
from everloop.services.set_aside import SetAsideService
from everloop.store import leases, pool_routing, stuck_connections
from everloop.store import state as stored
from everloop.store.database import MAX_STALL_FRACTION

TAKEOVERS_BEFORE_LAST_TRY = 3
_CLAIMS_PER_POLL = 100
# A session that was taken over may be what killed its last process. It is a suspect until it has run this long.
_SUSPECT_SECONDS = 15
# Takeovers wait for suspects at most this long, because in a series of crashes there may always be one.
_MAX_HOLD_BACK_SECONDS = 2 * _SUSPECT_SECONDS
_CRASH_LOOP = Notice("crash_loop", "Each process that ran this send died before it made progress. Check its tools.")


class PollResult(NamedTuple):
    """What one poll for due sessions found."""

    has_more: bool
    """True if more sessions may be due."""
    is_clear: bool
    """True if no session was due, and none was left out for lack of room."""


class ClaimService:
    """Makes this process the owner of sessions that need a worker, and keeps its leases on them.

    A session whose process died is a suspect, because it may have caused the crash. One that keeps losing its process
    gets a last try apart from other suspects, and then its send fails with `crash_loop`.
    """

    def __init__(self, writer: SessionWriter, set_aside: SetAsideService) -> None:
        self._writer = writer
        self._worklist = set_aside.worklist(leases.CLAIMS_JOB, wake=writer.bus.work_available)
        self.db = writer.db
        self.runner = writer.runner
        self.pools = writer.runner.pools
        self._pool_order = deque(self.pools)
        self._no_suspects_at = time.monotonic()
        self._blocked_renewals: dict[Run, asyncio.Task[None]] = {}

    @property
    def room(self) -> int:
        """How many more sessions this process can run."""
        return self.runner.room()

    async def claim_due(self, for_seconds: float = 0) -> bool:
        """Claim the sessions that have needed a worker for at least `for_seconds`.

        Return True if more may be waiting.
        """
        return (await self.poll(for_seconds)).has_more

    async def reroute_queued_sends(self) -> None:
        """Move queued sends to their agent's current pool.

        The old pool may have no worker left to notice the change.
        """
        await pool_routing.reroute(self.db)

    async def close_stuck_connections(self) -> None:
        """Close a frozen process's database connections, whose row locks keep its sessions from being claimed."""
        max_stall_seconds = self._writer.committer.lease_seconds * MAX_STALL_FRACTION
        if ended := await stuck_connections.terminate(self.db.for_leases, max_stall_seconds):
            log.warning("closed the connections of a process that stopped in mid-statement", connections=ended)

    async def renew_leases(self) -> None:
        """Renew this process's leases.

        This is also how a run learns that it has lost its session, or of an abort whose notification was lost, or
        that a person has begun to wait for it.
        """
        if not self._most_takeovers_of_suspects():
            self._no_suspects_at = time.monotonic()
        if runs := list(self.runner.runs.values()):
            epochs = {run.session_id: run.epoch for run in runs}
            held = await leases.renew(self.db.for_leases, epochs, self._writer.committer.lease_seconds)
            self._writer.models.promote({owned.id for owned in held.values() if owned.is_live})
            for run in runs:
                if not (owned := held.get(run.session_id)):
                    self.runner.fence(run)
                    continue
                if owned.aborted_send:
                    run.abort(owned.aborted_send)
                if owned.is_renewal_blocked and run not in self._blocked_renewals:
                    self._blocked_renewals[run] = asyncio.create_task(self._renew_under_lock(run))

    async def _renew_under_lock(self, run: Run) -> None:
        """Wait for a session's lock to renew its lease. Requests that take turns may never leave it free."""
        try:
            with suppress(DatabaseUnavailable), working_for(Party(run.state.session.tenant_id)):
                async with self.db.locking(partial(stored.lock, session_id=run.session_id)) as (tx, _):
                    await leases.renew(tx, {run.session_id: run.epoch}, self._writer.committer.lease_seconds)
        finally:
            del self._blocked_renewals[run]

    async def poll(self, for_seconds: float = 0) -> PollResult:
        """Claim the sessions with a queued send, a handover or an expired lease, in the order of their lanes."""
        runner = self.runner
        # A tenant whose claims are slow is left out for a moment, and its background work must not lose its turn.
        sees_all = not (for_seconds or self._worklist.stalled_tenants)
        leaves_out = any(not runner.room(lane) or self._tenants_left_out(lane) for lane in LANES)
        due: dict[Lane, deque[leases.DueSession]] = {"background": await self._due_in("background", for_seconds)}
        # Background work that is overdue must not overtake a person's send that is not.
        due["live"] = await self._due_in("live", 0 if due["background"] else for_seconds)
        is_clear = not (any(due.values()) or leaves_out)
        more = any(len(sessions) >= _CLAIMS_PER_POLL for sessions in due.values())
        claimed_live = 0
        if runner.room("background") and sees_all and not due["background"]:
            runner.lanes.note_no_background_waits()
        while lane := next((each for each in runner.lanes.order if due[each] and runner.room(each)), None):
            if lane == "background" and claimed_live >= _CLAIMS_PER_POLL:
                # More live sessions may be due than one poll reads.
                break
            session = due[lane].popleft()
            if not runner.has_room_for(session.tenant_id, lane) or session.tenant_id in self._worklist.stalled_tenants:
                # The next poll leaves this tenant out, and may find others behind its backlog.
                more = True
            elif await self.claim(session.id, session.tenant_id):
                claimed_live += lane == "live"
                self._pool_order.remove(session.pool)
                self._pool_order.append(session.pool)
        return PollResult(more, is_clear)

    async def _due_in(self, lane: Lane, for_seconds: float) -> deque[leases.DueSession]:
        """Return as many of a lane's due sessions as there may be room for, from each pool in turn."""
        found: deque[leases.DueSession] = deque()
        # One query for each pool, since the index is in order of time only within a pool.
        for pool in list(self._pool_order):
            if (limit := min(self.runner.room(lane) - len(found), _CLAIMS_PER_POLL)) > 0:
                running, full = list(self.runner.runs), self._tenants_left_out(lane)
                due = await leases.due_sessions(
                    self.db,
                    limit,
                    running,
                    self._takeover_counts_held_back(),
                    pool,
                    lane,
                    full,
                    self._worklist.skip,
                    for_seconds,
                )
                # The sessions of dead processes go first, since a tenant's share may not last to the end of the batch.
                found += sorted(due, key=lambda due: (not (due.worker or due.takeovers), due.takeovers))
        return found

    def _tenants_left_out(self, lane: Lane) -> list[str]:
        return self.runner.full_tenants(lane) + self._worklist.stalled_tenants

    async def claim(self, session_id: int, tenant_id: str | None = None) -> bool:
        """Claim one session if it is still due and there is room. Return True if it now runs here."""
        return bool(await self._worklist.attempt(Item(session_id, tenant_id=tenant_id), self._claim))

    async def _claim(self, due: Item) -> bool:
        async with self._writer.lock_by(partial(stored.lock_if_due, session_id=due.session_id)) as locked:
            session = locked.session
            if session.pool not in self.pools:
                return False
            if session.worker and session.takeovers in self._takeover_counts_held_back():
                return False
            if session.worker and session.takeovers > TAKEOVERS_BEFORE_LAST_TRY:
                log.error("a send keeps killing its process", session=session.public_id)
                locked.state.evict_and_fail(_CRASH_LOOP)
            elif self.runner.has_room_for(session.tenant_id, lane_of(session)):
                if session.worker:
                    log.info("taking over", session=session.public_id, previous=session.worker)
                self.runner.claim(locked.slot, locked.state)
                return True
        return False

    def _takeover_counts_held_back(self) -> list[int]:
        """Return the takeover counts at which a session must not be taken over right now.

        A send's last try runs apart from every other send whose process died, so that a send which only shared a
        process with the culprit is not blamed. New sends are never held back.

        Leases also run out during an outage of the database, so after one their owners get time to renew them.
        """
        if self.db.has_just_recovered:
            return list(range(TAKEOVERS_BEFORE_LAST_TRY + 2))
        most = self._most_takeovers_of_suspects()
        if not most or time.monotonic() - self._no_suspects_at > _MAX_HOLD_BACK_SECONDS:
            return []
        is_last_try = most > TAKEOVERS_BEFORE_LAST_TRY
        return list(range(TAKEOVERS_BEFORE_LAST_TRY + 1)) if is_last_try else [TAKEOVERS_BEFORE_LAST_TRY]

    def _most_takeovers_of_suspects(self) -> int:
        """Return the highest takeover count among the runs here that began recently and have made no progress."""
        recent = (run for run in self.runner.runs.values() if time.monotonic() - run.started_at < _SUSPECT_SECONDS)
        return max((run.state.session.takeovers for run in recent), default=0)
