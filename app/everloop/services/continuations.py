"""Continuing a user's failed send that is not the last one to have started.

A send's messages are consecutive, so it cannot go on once a timer or a task has started another. Neither may take the
user's request away, so it is continued in a new send. So is a send that failed before it started.
"""

from dataclasses import replace

from everloop.domain.content import text_parts
from everloop.domain.hold import refuse_if_held
from everloop.domain.send import InboxItem, OnOutage, Send
from everloop.services.session_writer import LockedSession
from everloop.services.unparking import try_now
from everloop.store import sends

_CARRY_ON = (
    "An error cut off your work on the user's last message. "
    "Carry on with that message from what is done, and answer it."
)


async def passed_send(locked: LockedSession, index: int | None) -> Send | None:
    """Return the user's failed send if only sends of other sources have started since, and it is the one named."""
    session, current = locked.session, locked.state.send
    if not index and current and (current.parked or current.pending):
        return None
    send = await sends.get(locked.tx, session.id, index) if index else await sends.last_from_user(locked.tx, session.id)
    if not send or (send.status, send.source) != ("failed", "user") or send.index == session.last_started:
        return None
    return None if send.superseded or await sends.has_later_from_user(locked.tx, session.id, send) else send


async def continue_in_new_send(locked: LockedSession, failed: Send, on_outage: OnOutage) -> Send:
    """Queue a send with the failed one's options, which does what that one left undone."""
    refuse_if_held(locked.session.hold)
    # An edit took effect when the failed send started.
    after_send = None if failed.started_at else failed.options.after_send
    restore_files = failed.options.restore_files and after_send is not None
    options = replace(failed.options, after_send=after_send, restore_files=restore_files, on_outage=on_outage)
    first_input = failed.inbox[0] if failed.inbox else InboxItem(text_parts(_CARRY_ON), "hook")
    locked.state.queue(send := locked.state.accept(first_input, "user", options))
    await try_now(locked)
    return send
