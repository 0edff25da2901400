"""What a search of messages finds."""

from dataclasses import dataclass

from everloop.domain.message import Message
from everloop.domain.session import Session


@dataclass(frozen=True, slots=True)
class Hit:
    """A message that a search found, with its session and its score."""

    session: Session
    message: Message
    score: float
