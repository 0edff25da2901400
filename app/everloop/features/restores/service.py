"""What an operator does with restored work: declaring a restore, and listing, releasing or dropping what is held."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from everloop.features.restores import queries
from everloop.features.restores.queries import HeldSession, HeldWork, Marker, Selection
from everloop.features.timers import queries as timers
from everloop.loop.committer import NoSession
from everloop.services.session_writer import LockedSession, SessionWriter
from everloop.store import state as stored

_SESSIONS_PER_BATCH = 500
_DROPPED = "dropped after a restore"


@dataclass(frozen=True, slots=True)
class RestoreStatus:
    marker: Marker
    held: HeldWork


class RestoreService:
    """Acts on held work in all tenants. Each method can be called again if it was cut short."""

    def __init__(self, writer: SessionWriter) -> None:
        self._writer = writer
        self._db = writer.db

    async def declare(self) -> None:
        """Hold all unfinished work, after a restore that left no evidence."""
        async with self._db.transaction() as tx:
            await queries.hold_all(tx, "an operator declared it")

    async def status(self, tenant_id: str | None, session: str | None) -> RestoreStatus:
        held = await queries.count_held(self._db, Selection(tenant_id, session))
        return RestoreStatus(await queries.get_marker(self._db), held)

    async def sessions(self, tenant_id: str | None, session: str | None) -> AsyncIterator[HeldSession]:
        """Yield the held sessions, each parent before its children."""
        selection, after = Selection(tenant_id, session), 0
        while batch := await queries.held_sessions(self._db, selection, after, _SESSIONS_PER_BATCH):
            for held in batch:
                yield held
            after = batch[-1].id

    async def release(self, tenant_id: str | None, session: str | None) -> None:
        """Let the held work go on, as it would after a crash."""
        await self._change_each(tenant_id, session, _release)
        await queries.release_timers(self._db, selection := Selection(tenant_id, session))
        await queries.release_deliveries(self._db, selection)

    async def drop(self, tenant_id: str | None, session: str | None) -> None:
        """End the held work without running it. Timers keep only the times that came after the restore."""
        selection = Selection(tenant_id, session)
        await queries.drop_deliveries(self._db, selection, f"It was {_DROPPED}.")
        await self._skip_missed_times(selection)
        await self._change_each(tenant_id, session, _abort_all)
        await queries.release_timers(self._db, selection)

    async def _change_each(
        self, tenant_id: str | None, session: str | None, change: Callable[[LockedSession], Awaitable[None]]
    ) -> None:
        """Lift the hold of each session and apply `change` to it, in one transaction."""
        async for held in self.sessions(tenant_id, session):
            with suppress(NoSession):
                async with self._writer.lock_by(partial(stored.lock, session_id=held.id)) as locked:
                    if locked.session.hold:
                        locked.session.restored_at = None
                        await change(locked)

    async def _skip_missed_times(self, selection: Selection) -> None:
        restored_at = (await queries.get_marker(self._db)).restored_at
        while restored_at:
            async with self._db.transaction() as tx:
                if not (overdue := await queries.lock_overdue_timers(tx, selection, restored_at)):
                    return
                for session_id, timer in overdue:
                    await timers.rearm(tx, session_id, timer, timer.next_time_after(restored_at))


async def _release(locked: LockedSession) -> None:
    if (send := locked.state.send) and send.status == "running":
        # Subscribers may have read a draft that the backup lacks.
        locked.state.evict_owner("takeover")


async def _abort_all(locked: LockedSession) -> None:
    """Abort every send of a session, and keep what had ended before the backup from starting anything."""
    # The hooks of a send that had ended may have run. Those of the sends that are aborted here have not.
    locked.session.loose_ends = []
    if locked.state.send:
        locked.abort_current(_DROPPED)
    for queued in await locked.queued_sends():
        locked.state.abort_queued(queued, _DROPPED)
    # A task's report is still delivered for its usage, but an aborted task does not wake its parent.
    for signal_id, report in await queries.reports_to(locked.tx, locked.session.id):
        if report.lineage.background and report.news and report.news.has_ended:
            news = replace(report.news, status="aborted", abort_reason=_DROPPED)
            await queries.replace_report(locked.tx, locked.session.id, signal_id, replace(report, news=news))
