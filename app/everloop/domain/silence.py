"""The rules for wake-ups that leave no trace.

A timer's or an event's send is *quiet* from when it is accepted until it says or does something: it streams or stores
text, starts a call that is not read-only, attaches a file, takes another input, waits for someone, or ends in any way
but by passing. One that passes while it is quiet is *silent*. It stays in the log for operators, and all else leaves it
out.
"""

from everloop.domain.message import Message
from everloop.domain.send import Send, Source

QUIET_SOURCES: tuple[Source, ...] = ("timer", "event")
"""The wake-ups that begin quiet. A task's does not, since its input is a result that the model was told to expect."""


def is_broken_by(message: Message, send: Send) -> bool:
    """Return whether this message of a quiet send is something that a later prompt or the user needs."""
    if message.role == "assistant":
        return bool(message.text.strip())
    return message.role == "user" and message.source != "hook" and message.seq != send.first_seq
