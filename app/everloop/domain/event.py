"""The events in a session's stream, and the cursor that marks a subscriber's position in it."""

import re
import zlib
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from everloop.domain.errors import BadRequest
from everloop.domain.jsontext import Json
from everloop.domain.message import Message
from everloop.domain.send import Send
from everloop.domain.session import Session

Channel = Literal["reasoning", "text"]
"""The two kinds of text that a draft streams."""

STREAM_ENDING_EVENTS = frozenset({"send.waiting", "send.completed", "send.failed", "send.aborted"})
"""The types of event that close a send's stream, because the send has ended or is waiting."""


@dataclass(slots=True)
class Event:
    """One stored event. Events are numbered from 1 within their session."""

    number: int
    attempt: int
    """The value of `Session.attempt` after this event."""
    type: str
    send_index: int
    data: Json = field(default_factory=dict)
    message: Message | None = None
    send: Send | None = None
    """A copy of the send as it was when the event happened, for `send.*` events."""
    quiet: bool = False
    """Whether the event is a send's that was quiet at the time. `domain.silence` explains that."""


class Cursor(NamedTuple):
    """A subscriber's position in a session's stream.

    The subscriber has received all stored events up to number `event`. Of the draft numbered `attempt`, it has received
    `reasoning` characters of reasoning and `text` characters of text.
    """

    event: int = 0
    attempt: int = 0
    reasoning: int = 0
    text: int = 0

    @classmethod
    def at_end(cls, session: Session) -> "Cursor":
        """Return the position after the session's last stored event."""
        return cls(session.last_event, session.attempt)

    @classmethod
    def parse(cls, text: str, session: Session) -> "Cursor":
        """Read a cursor from an event id. Raise `BadRequest` if the id is not from this session."""
        if found := re.fullmatch(cursor_tag(session) + "-([0-9]{1,10})" * len(cls._fields), text):
            cursor = cls(*map(int, found.groups()))
            if cursor.event <= session.last_event and cursor.attempt <= session.attempt:
                return cursor
        raise BadRequest(
            "invalid_cursor",
            f"{text[:80]!r} is not a cursor of this session. Use the id of one of its events, `now`, or none at all.",
        )

    def offset(self, channel: Channel) -> int:
        """Return how many characters of the draft's channel the subscriber has received."""
        return self.text if channel == "text" else self.reasoning

    def with_offset(self, channel: Channel, length: int) -> "Cursor":
        """Return a copy of the cursor with the channel's offset set to `length`."""
        event, attempt, reasoning, text = self
        return Cursor(event, attempt, reasoning, length) if channel == "text" else Cursor(event, attempt, length, text)

    def id(self, tag: str) -> str:
        """Format the cursor as an SSE event id. `tag` comes from `cursor_tag`."""
        return f"{tag}-{self.event}-{self.attempt}-{self.reasoning}-{self.text}"


def cursor_tag(session: Session) -> str:
    """Return the prefix of this session's event ids, so that another session's cursor cannot be used by mistake."""
    return f"{zlib.crc32(f'{session.id} {session.public_id}'.encode()):08x}"
