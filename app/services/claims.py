"""Taking the sessions that need a worker, and keeping hold of them."""

import time
from contextlib import suppress
from functools import partial

import structlog

from app.domain.send import Notice
from app.loop.ledger import NoSession
from app.services.desk import Desk
from app.store import leases
from app.store import state as stored

log = structlog.get_logger()

TAKEOVERS_BEFORE_LAST_TRY = 3
_BATCH = 100
# A run that has lasted this long is no longer thought to be about to kill the process.
_ALONE_SECONDS = 15
_CRASH_LOOP = Notice("crash_loop", "Each process that ran this send died before it made progress. Check its tools.")


class Claims:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._runner = desk.runner

    async def take_due(self) -> bool:
        """Queued sends, handovers and expired leases. Whether more may be due."""
        limit = min(self._runner.room, _BATCH)
        due = (
            await leases.due(self._desk.db, limit, list(self._runner.runs), self._not_now(), self._runner.full_tenants)
            if limit
            else []
        )
        for session in sorted(due, key=lambda session: session.takeovers):
            if not session.worker or session.takeovers not in self._not_now():
                await self._take(session.id)
        return len(due) == _BATCH

    async def renew(self) -> None:
        """Also how an owner learns of an abort whose notification was lost, or that it owns the session no more."""
        if runs := list(self._runner.runs.values()):
            epochs = {run.session_id: run.epoch for run in runs}
            held = await leases.renew(self._desk.db, epochs, self._desk.ledger.lease_seconds)
            for run in runs:
                if run.session_id not in held:
                    self._runner.fence(run)
                elif index := held[run.session_id].aborting:
                    run.abort(index)

    async def _take(self, session_id: int) -> None:
        with suppress(NoSession):
            async with self._desk.change_by(partial(stored.lock_if_due, session_id=session_id)) as change:
                session = change.session
                if session.worker and session.takeovers > TAKEOVERS_BEFORE_LAST_TRY:
                    log.error("a send keeps killing its process", session=session.public_id)
                    change.state.give_up(_CRASH_LOOP)
                elif self._runner.has_room_for(session.tenant_id):
                    if session.worker:
                        log.info("taking over", session=session.public_id, previous=session.worker)
                    self._runner.claim(change.slot, change.state)

    def _not_now(self) -> list[int]:
        """Counts of takeovers that must wait.

        A last try runs apart from every other send whose process died, so that one which only shared a process with
        the culprit is not blamed. New sends are not held up.
        """
        recent = (run for run in self._runner.runs.values() if time.monotonic() - run.began < _ALONE_SECONDS)
        unproven = max((run.state.session.takeovers for run in recent), default=0)
        if unproven > TAKEOVERS_BEFORE_LAST_TRY:
            return list(range(TAKEOVERS_BEFORE_LAST_TRY + 1))
        return [TAKEOVERS_BEFORE_LAST_TRY] if unproven else []
