"""Decides when a send that only waits gives up its session, and moves its open calls to a task when it does.

A send's messages are consecutive, so nothing else can run until its calls have results. Deferring gives each call a
receipt and ends the send. The calls go on in one background task, with their ids, their order and all that has been
decided about them, and the task's end wakes the session like any other's.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from everloop.domain.call import Call
from everloop.domain.message import Message
from everloop.domain.state import SessionState

PATIENCE_WITH_USER = timedelta(minutes=5)
"""How long a user's own send may wait for an answer before it makes way for a wake-up."""
PATIENCE_WITH_WORK = timedelta(seconds=30)
"""How long a wake-up may wait for a client or a child, which should report soon, before it makes way."""


def deferral_time(state: SessionState) -> datetime | None:
    """Return when the current send makes way for other work if it goes on waiting, or None if it need not."""
    session, send = state.session, state.send
    if not (send and (session.queued or send.inbox) and state.calls) or session.lineage or session.hold or session.held:
        return None
    queued_by_people = sum(index != send.index for index in session.awaited_sends)
    has_person = bool(queued_by_people) or any(item.steer for item in send.inbox)
    has_wake_up = session.queued > queued_by_people
    if send.status != "waiting":
        # Every claim counts as progress of a running send, so its time is taken from when the calls were made.
        made_at = min(call.created_at for call in state.calls.values())
        return made_at + PATIENCE_WITH_WORK if send.is_wake_up and has_person and not send.parked else None
    since = send.last_progress_at or send.created_at
    if not send.is_wake_up:
        return since + PATIENCE_WITH_USER if has_wake_up and send.marks.is_wait_timed else None
    if has_person or (has_wake_up and any(call.kind != "client_tool" for call in send.pending)):
        return send.created_at
    return since + PATIENCE_WITH_WORK if has_wake_up else None


def take_over(task: SessionState, parent: SessionState, reply: Message, calls: Sequence[Call]) -> None:
    """Open copies of the parent's `calls` in a task that has just started. `reply` is the message that made them."""
    ids, send = {call.id for call in calls}, parent.current
    made = [replace(call, origin=None) for call in reply.tool_calls or () if call.id in ids]
    task.record_reply(Message("assistant", "model", "", tool_calls=made), None, ending="end_turn")
    for call in calls:
        task.calls[call.id] = task.writes.calls[call.id] = _as_call_of_task(call, task.current.index)
        task.session.has_unknown_outcomes |= bool(call.outcome)
        task.session.has_children |= call.state == "awaiting"
        # Only the task will learn what an interrupted call did, so only its copy may say that nobody knows.
        call.outcome = None
    marks = send.marks
    task.update_marks(
        withheld=marks.withheld, lent=marks.lent, borrowers=marks.borrowers, parked_children=marks.parked_children
    )
    task.current.parked = send.parked
    if task.pending:
        task.wait_for_answers()


def _as_call_of_task(call: Call, send_index: int) -> Call:
    moved = replace(call, send_index=send_index)
    if call.delegate != "task":
        return moved
    # A task starts no task of its own, so it runs the call itself, and asks for the approval that one would have.
    if call.state == "ready" and call.ask and not call.approved_by:
        moved.state, moved.kind = "pending", "approval"
    return replace(moved, delegate=None)
