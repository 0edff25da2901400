"""A background task, as the API shows it."""

from dataclasses import dataclass

from everloop.domain.call import Result
from everloop.domain.call_outcome import Outcome
from everloop.domain.message import Message, ToolCall
from everloop.domain.send import Send
from everloop.domain.session import Session


@dataclass(frozen=True, slots=True)
class Task:
    """A background child session, with its last send."""

    session: Session
    send: Send
    outcome: Outcome | None
    """How the work ended, or None if it has not."""
    result: Result | None
    call: ToolCall | None = None
    """For a task that runs one tool, its call."""
    answer: Message | None = None
    """The message that holds that call's result, once there is one. It is public if all of `result` is."""
