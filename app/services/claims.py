"""Taking the sessions that need a worker, and keeping hold of them."""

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
# Bounds both the wait for other sends to end and the time that new ones are held back.
_ALONE_SECONDS = 15
_CRASH_LOOP = Notice("crash_loop", "Each process that ran this send died before it made progress. Check its tools.")


class Claims:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._runner = desk.runner

    async def take_due(self) -> bool:
        """Queued sends, handovers and expired leases. Whether more may be due."""
        limit = min(self._runner.room, _BATCH)
        due = await leases.due(self._desk.db, limit, besides=list(self._runner.runs)) if limit else []
        for session in due:
            if session.worker and session.takeovers == TAKEOVERS_BEFORE_LAST_TRY:
                await self._try_alone(session.id)
            else:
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
                elif self._runner.room:
                    if session.worker:
                        log.info("taking over", session=session.public_id, previous=session.worker)
                    self._runner.claim(change.slot, change.state)

    async def _try_alone(self, session_id: int) -> None:
        """So that a send which only shared a process with the culprit is not blamed for it."""
        runner = self._runner
        runner.held_back = True
        try:
            await runner.wait(_ALONE_SECONDS)
            await self._take(session_id)
            if run := runner.runs.get(session_id):
                await runner.wait(_ALONE_SECONDS, until=lambda: not run.state.session.takeovers)
        finally:
            runner.held_back = False
