"""Following the answers to a deferred send's calls, as far as the send in which the model learns the outcome."""

import asyncio
from contextlib import suppress
from functools import partial

from everloop.domain.event import Cursor
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.loop.committer import NoSession
from everloop.services.session_writer import SessionWriter
from everloop.services.signals import SignalService
from everloop.services.streams import SessionStream
from everloop.store import deferrals, sends, sessions
from everloop.store import state as stored


async def wait_for_report(writer: SessionWriter, signals: SignalService, task: Session) -> tuple[Session, Send] | None:
    """Wait for a task that took over a send's calls. Return its parent, and the wake-up that tells of the outcome.

    Return None if there is no reply to wait for now: the task was aborted, or it or its parent waits for an answer.
    """
    db = writer.db
    if not (task.parent_id and (fresh := await sessions.get(db, task.id))):
        return None
    if (send := await sends.get(db, task.id, fresh.last_started)) and not send.settled_event:
        stream = SessionStream(db, writer.bus, fresh, Cursor.at_end(fresh), send.index)
        await stream.replaying().wait_until_settled_or_parked()
    # A stream is cancelled when its client leaves, which must not cut a transaction short.
    return await asyncio.shield(_deliver_report(writer, signals, task, task.parent_id))


async def _deliver_report(
    writer: SessionWriter, signals: SignalService, task: Session, parent_id: int
) -> tuple[Session, Send] | None:
    await signals.deliver_to(parent_id)
    with suppress(NoSession):
        async with writer.lock_by(partial(stored.lock, session_id=parent_id)) as locked:
            report, current = await deferrals.report(locked.tx, task), locked.state.send
            if report and report.status == "queued":
                locked.state.make_urgent(report)
                if current and current.status == "waiting" and not current.is_wake_up:
                    return None
        return (locked.session, report) if report else None
    return None
