"""Starts, counts and stops the runs of this process. Each run is one asyncio task."""

import asyncio
import os
import secrets
import socket
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context

import structlog

from everloop.bus.local import ALL_WORK
from everloop.domain.errors import describe_error
from everloop.domain.log import log
from everloop.domain.party import Party, working_for
from everloop.domain.priority import LANES, Lane, Lanes, lane_of
from everloop.domain.send import Notice
from everloop.domain.session import Session
from everloop.domain.state import SessionState
from everloop.domain.text import clean
from everloop.loop.advance import advance
from everloop.loop.run import Fenced, Run, Runtime

# Interrupting a model call loses only tokens, so it gets less time than a tool.
_MODEL_DRAIN_SECONDS = 5
_HANDOVER_SECONDS = 3
# With this ratio, a single busy tenant can fill about three quarters of a process.
_MAX_RUNS_PER_FREE_SLOT = 3


class Slot:
    """The sessions that one transaction has claimed. They reserve capacity until that transaction has ended."""

    def __init__(self) -> None:
        self.claimed: list[tuple[SessionState, Lane]] = []


class Runner:
    """Holds this process's runs, keeps them within its capacity, and shares that capacity among lanes and tenants."""

    def __init__(self, runtime: Runtime, capacity: int) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        """The worker name that is stored on each session that this process claims."""
        self.runs: dict[int, Run] = {}
        """The current run of each claimed session, by session id."""
        self.has_several_tenants = False
        """Whether the service has more than one tenant."""
        self.lanes = Lanes(capacity)
        """The capacity. A run counts in the lane that it was claimed in."""
        self._runs_by_tenant = {lane: Counter[str]() for lane in LANES}
        self.pools = runtime.pools
        self._runtime = runtime
        self.is_draining = False
        self._is_paused = False
        self._tasks: dict[Run, asyncio.Task[None]] = {}
        self._reserved = 0
        self._context = copy_context()
        runtime.committer.bus.on_abort = self.abort

    @property
    def run_count(self) -> int:
        """The number of runs, including those that are claimed but not yet started."""
        return len(self._tasks) + self._reserved

    def room(self, lane: Lane = "live") -> int:
        """Return the number of further sessions that this process may claim in a lane."""
        return 0 if self.is_draining or self._is_paused else self.lanes.room(lane)

    def has_room_for(self, tenant_id: str, lane: Lane) -> bool:
        """Return whether the tenant may start another run in this lane.

        With several tenants, none may take all the capacity: the less is free, the fewer runs a tenant may hold. Each
        lane is counted apart, or its own timers could keep its people out.
        """
        room, held = self.room(lane), self._runs_by_tenant[lane][tenant_id]
        if not (room and self.has_several_tenants):
            return room > 0
        # The last place is kept for other tenants, unless a person needs it.
        takes_last = self.room() == 1 and self._runs_by_tenant["live"][tenant_id]
        return held <= _MAX_RUNS_PER_FREE_SLOT * (room - 1) and not takes_last

    def may_skip_queue(self, tenant_id: str, lane: Lane) -> bool:
        """Return whether a run may start without a look at who else waits. Background work could overtake a person."""
        return self.has_room_for(tenant_id, lane) and (lane == "live" or not self.lanes.is_crowded)

    def can_claim(self, session: Session) -> bool:
        """Return whether the session is unclaimed, is in one of this process's pools, and may start here at once."""
        is_free = not session.worker and session.pool in self.pools
        return is_free and self.may_skip_queue(session.tenant_id, lane_of(session))

    def full_tenants(self, lane: Lane) -> list[str]:
        """Return the tenants that have runs here and may start no more in this lane."""
        running = {tenant_id for runs in self._runs_by_tenant.values() for tenant_id in runs}
        return [tenant_id for tenant_id in running if not self.has_room_for(tenant_id, lane)]

    @property
    def is_limiting(self) -> bool:
        """Whether some work may be waiting for room here."""
        return self.lanes.is_crowded or any(self.full_tenants(lane) for lane in LANES)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Claim no session until the block has ended without an error."""
        self._is_paused = True
        yield
        self._is_paused = False
        self._runtime.committer.bus.work_available.set()

    @contextmanager
    def slot(self) -> Iterator[Slot]:
        """Wrap a transaction that may claim sessions. If the block ends without an error, their runs start."""
        slot = Slot()
        try:
            yield slot
            while slot.claimed:
                self._launch(*slot.claimed[0])
                self._reserved -= 1
                del slot.claimed[0]
        finally:
            self._reserved -= len(slot.claimed)
            for state, lane in slot.claimed:
                self._give_back(state.session.tenant_id, lane)

    def claim(self, slot: Slot, state: SessionState) -> None:
        """Claim a locked session for this process, and reserve capacity for its run."""
        state.claim(self.name)
        slot.claimed.append((state, lane := lane_of(state.session)))
        self._reserved += 1
        self.lanes.take(lane)
        self._runs_by_tenant[lane][state.session.tenant_id] += 1

    def abort(self, session_id: int, send_index: int) -> None:
        """Interrupt that send if this process is running it."""
        if (run := self.runs.get(session_id)) and send_index == ALL_WORK:
            run.stop_now()
        elif run:
            run.abort(send_index)

    def fence(self, run: Run) -> None:
        """Cancel a run that has lost its session. It could no longer commit, but its tools would keep running."""
        if (task := self._tasks.get(run)) and run.holds_session:
            task.cancel()

    async def drain(self, seconds: float) -> None:
        """At shutdown, give the runs this long to finish their current steps, and then hand their sessions over."""
        self.is_draining = True
        for run in self._tasks:
            run.draining = True
        await self._wait_until_idle(first := min(seconds, _MODEL_DRAIN_SECONDS))
        for run in self._tasks:
            if not run.state.calls:
                run.stop_now()
        await self._wait_until_idle(seconds - first)
        self.stop_all_now()
        await self._wait_until_idle(_HANDOVER_SECONDS)
        for task in self._tasks.values():
            task.cancel()

    def abandon_all(self) -> None:
        """Cancel every run and start no more, as a crash would. Their sessions are taken over when the leases end."""
        self.is_draining = True
        for task in self._tasks.values():
            task.cancel()

    def stop_all_now(self) -> None:
        """Interrupt every run, so that each hands its session over at once."""
        for run in self._tasks:
            run.stop_now()

    async def _wait_until_idle(self, seconds: float) -> None:
        """Wait until no run is left, or for at most this long."""
        deadline = time.monotonic() + seconds
        while self.run_count and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def _launch(self, state: SessionState, lane: Lane) -> None:
        run = Run(self._runtime, state)
        run.draining = self.is_draining
        if earlier := self.runs.get(run.session_id):
            self.fence(earlier)
        self.runs[run.session_id] = run
        # The request that starts a run may be someone else's, and a host may keep its login in a context variable.
        context = self._context.copy()
        context.run(structlog.contextvars.bind_contextvars, **structlog.contextvars.get_contextvars())
        task = self._tasks[run] = asyncio.create_task(self._drive(run), context=context)
        task.add_done_callback(lambda _: self._on_run_done(run, lane))

    def _on_run_done(self, run: Run, lane: Lane) -> None:
        run.store_remaining_charges()
        if self.is_limiting:
            self._runtime.committer.bus.work_available.set()
        self._give_back(run.state.session.tenant_id, lane)
        del self._tasks[run]
        if self.runs.get(run.session_id) is run:
            del self.runs[run.session_id]

    def _give_back(self, tenant_id: str, lane: Lane) -> None:
        self.lanes.give_back(lane)
        (runs := self._runs_by_tenant[lane])[tenant_id] -= 1
        if not runs[tenant_id]:
            del runs[tenant_id]

    async def _drive(self, run: Run) -> None:
        session = run.state.session.public_id
        structlog.contextvars.bind_contextvars(session=session)
        try:
            with working_for(Party(run.state.session.tenant_id)):
                await _advance_or_fail(run)
        except Fenced:
            log.info("the session went to another owner", session=session)
        except Exception:
            log.exception("the run failed; a worker takes the session over when its lease expires", session=session)


async def _advance_or_fail(run: Run) -> None:
    """Run the loop. If it raises an unexpected error, fail the send so that the session is not stuck."""
    try:
        await advance(run)
    except Fenced:
        raise
    except Exception as error:
        log.exception("the loop failed", session=run.state.session.public_id)
        await run.discard_and_fail(Notice("internal", clean(f"The service failed: {describe_error(error)[:300]}")))
