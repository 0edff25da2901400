"""The rules for wake-ups that leave no trace.

A timer's or an event's send is *quiet* from when it is accepted until it says or does something: it streams or stores
text, starts a call that is not read-only, attaches a file, takes another input, waits for someone, keeps others
waiting through an outage, or ends in any way but by passing. One that passes while it is quiet is *silent*. It stays in
the log for operators, and all else leaves it out. A silent send keeps its `quiet`, so that one flag hides both it and a
wake-up whose end is not known yet.
"""

from collections.abc import Container
from dataclasses import replace

from everloop.domain.clock import now
from everloop.domain.event import Cursor, Event
from everloop.domain.message import Message
from everloop.domain.send import Send, Source
from everloop.domain.session import BeforeWakeUp, Session

QUIET_SOURCES: tuple[Source, ...] = ("timer", "event")
"""The wake-ups that begin quiet. A task's does not, since its input is a result that the model was told to expect."""

# Any other event that comes during a quiet send is about something else, such as a background task.
_OWN_EVENTS = ("message.", "tool.", "draft.", "model.", "memory.", "context.")
# A fold cannot be taken back, and what a provider said of its window or of a file holds for later sends too.
_UNDONE_IN_HORIZON = ("projected", "shrunk", "rounds_folded", "record_chars", "requested", "withdrawn", "token_ratio")


def begin(session: Session, send: Send) -> None:
    """Note how the session stands, if the send that is about to start is quiet."""
    if send.quiet:
        session.before_wake_up = BeforeWakeUp(session.last_event, session.last_seq, session.horizon)


def is_broken_by(message: Message, send: Send) -> bool:
    """Return whether this message of a quiet send is something that a later prompt or the user needs."""
    if send.files:
        return True
    if message.role == "assistant":
        return bool(message.text.strip())
    return message.role == "user" and message.source != "hook" and message.seq != send.first_seq


def keeps_others_waiting(session: Session, send: Send) -> bool:
    """Return whether a quiet send is parked in front of a person's send, or of events that are not its own.

    A user's stream holds those back until the send is decided, and an outage can last for hours.
    """
    if not (send.parked and (before := session.before_wake_up)):
        return False
    return bool(session.awaited_sends) or session.quiet_after is None or session.quiet_after > before.last_event


def set_title(session: Session, title: str | None) -> None:
    """Give the session its first title. A quiet send's takes effect only if that send says or does something."""
    if before := session.before_wake_up:
        session.before_wake_up = replace(before, title=before.title or title)
    else:
        session.title = title


def end_quiet(session: Session, send: Send) -> None:
    """Make a quiet send an ordinary one."""
    send.quiet, session.active_at = False, now()
    if send.started_at and (before := session.before_wake_up):
        session.title = before.title if session.title is None else session.title
        session.before_wake_up = None


def settle(session: Session, send: Send) -> None:
    """Decide whether a quiet send that has just ended or begun to wait is silent."""
    if send.stop_reason != "passed":
        return end_quiet(session, send)
    send.silent, send.silent_after = True, session.quiet_after
    if before := session.before_wake_up:
        # The history may have been shortened to make room for results that no later prompt will hold.
        undone = {name: getattr(before.horizon, name) for name in _UNDONE_IN_HORIZON}
        session.horizon, session.before_wake_up = replace(session.horizon, **undone), None


def mark(session: Session, event: Event, current: Send | None, open_calls: Container[str]) -> None:
    """Set `quiet` on the session's newest event if it is a quiet send's, and track where the run of those began."""
    if event.send:
        event.quiet = event.send.quiet
    elif current and current.quiet and event.type.startswith(_OWN_EVENTS):
        event.quiet = "tool_call_id" not in event.data or event.data["tool_call_id"] in open_calls
    if not event.quiet:
        session.quiet_after = None
    elif session.quiet_after is None:
        session.quiet_after = event.number - 1


def end_of_history(session: Session) -> tuple[int, Cursor]:
    """Return the last `seq` and the cursor of a history that leaves out the quiet send that may be running.

    A stream from that cursor has all of that send, should it say something after all.
    """
    if before := session.before_wake_up:
        return before.last_seq, Cursor(before.last_event)
    return session.last_seq, Cursor.at_end(session)
