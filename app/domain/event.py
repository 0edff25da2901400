"""What subscribers hear, and where in it they are."""

import re
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from app.domain.errors import BadRequest
from app.domain.jsontext import Json
from app.domain.message import Message
from app.domain.send import Send
from app.domain.session import Session

SETTLING = frozenset({"send.waiting", "send.completed", "send.failed", "send.aborted"})


@dataclass(frozen=True, slots=True)
class Event:
    number: int
    attempt: int
    """The session's attempt once this event has happened."""
    type: str
    send_index: int
    data: Json = field(default_factory=dict)
    message: Message | None = None
    send: Send | None = None
    """As it stood at that moment."""


class Cursor(NamedTuple):
    """All events up to `event` have been heard, and `offset` characters of draft number `attempt`."""

    event: int = 0
    attempt: int = 0
    offset: int = 0

    @classmethod
    def at_end(cls, session: Session) -> "Cursor":
        return cls(session.last_event, session.attempt)

    @classmethod
    def parse(cls, text: str, session: Session) -> "Cursor":
        if found := re.fullmatch(rf"{cursor_tag(session)}-([0-9]{{1,10}})-([0-9]{{1,10}})-([0-9]{{1,10}})", text):
            cursor = cls(*map(int, found.groups()))
            if cursor.event <= session.last_event and cursor.attempt <= session.attempt:
                return cursor
        raise BadRequest(
            "invalid_cursor",
            f"{text[:80]!r} is not a cursor of this session. Use the id of one of its events, `now`, or none at all.",
        )

    def text(self, tag: str) -> str:
        return f"{tag}-{self.event}-{self.attempt}-{self.offset}"


def cursor_tag(session: Session) -> str:
    """Tells one session's cursors from another's, which would silently skip events."""
    return f"{zlib.crc32(f'{session.id} {session.public_id}'.encode()):08x}"
