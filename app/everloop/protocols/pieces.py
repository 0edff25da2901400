"""The pieces that a reply is made of, in no protocol's format. Each adapter encodes these."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from everloop.domain import jsontext
from everloop.domain.call import PendingKind
from everloop.domain.call_outcome import Outcome
from everloop.domain.event import Channel
from everloop.domain.jsontext import Json
from everloop.domain.reply_files import ReplyFile
from everloop.domain.send import Notice, Send

Waits = PendingKind | Literal["operator"]
"""What a call waits for. To an end user, a call that they may not answer waits for an `operator`."""

_DETACHED = Notice(
    "detached", "The service is stopping, or the session was deleted. A send outlives a restart: join it again."
)


@dataclass(frozen=True, slots=True)
class RoundStarted:
    """A round begins."""

    round: int


@dataclass(frozen=True, slots=True)
class Text:
    """A piece of the reply's text or reasoning."""

    channel: Channel
    text: str


@dataclass(frozen=True, slots=True)
class TextRetracted:
    """The round's text and reasoning so far are withdrawn, because the model call was retried."""

    was_reasoning: bool = False
    """Whether there was no retry, and the text only turned out to begin with reasoning."""


@dataclass(frozen=True, slots=True)
class TextFinished:
    """The round's text and reasoning are complete."""


@dataclass(frozen=True, slots=True)
class ToolCalled:
    """A tool call. `waits` says who must answer it, and is None if the service runs it."""

    id: str
    name: str
    arguments: str
    waits: Waits | None = None

    @property
    def for_client(self) -> bool:
        """True if the client must supply the call's result."""
        return self.waits in ("client_tool", "question")

    @property
    def input(self) -> Any:
        """The arguments, parsed if they are a JSON object or list."""
        return _structured(self.arguments)

    @property
    def question(self) -> str:
        """The question and its options as text, for a call that asks the user."""
        asked = self.input if isinstance(self.input, dict) else {}
        options = "".join(f"\n- {option}" for option in asked.get("options", ()))
        return f"{asked.get('question', self.name)}{options}"


@dataclass(frozen=True, slots=True)
class ToolReturned:
    """The result of a tool call."""

    call_id: str
    text: str
    is_error: bool
    outcome: Outcome | None

    @property
    def output(self) -> Any:
        """The result, parsed if it is a JSON object or list."""
        return _structured(self.text)


@dataclass(frozen=True, slots=True)
class FilesAttached:
    """Files for the user. They come after the text of the reply that carries them, and before it is finished."""

    files: list[ReplyFile]


@dataclass(frozen=True, slots=True)
class SideEvent:
    """An event that a UI may show, and that is not part of the reply."""

    type: str
    data: Json


@dataclass(frozen=True, slots=True)
class ReplyEnded:
    """The last piece of every reply. `waiting` has the calls that the send still waits for."""

    send: Send
    """The send as it was last seen. It is still running if the stream ended first."""
    waiting: list[ToolCalled]
    detached_by: Notice = _DETACHED
    """Why the stream ended, if it ended before the send."""

    @property
    def fault(self) -> Notice | None:
        """The error to report to the client, if there is one."""
        if self.send.status in ("queued", "running"):
            return self.detached_by
        if names := ", ".join(call.name for call in self.waiting if call.waits == "interrupted"):
            path = f"/v1/sessions/{self.send.public_session_id}"
            return Notice("interrupted", f"{names} may have taken effect. POST {path}/resume or {path}/abort.")
        return self.send.error


Piece = (
    RoundStarted
    | Text
    | TextRetracted
    | TextFinished
    | ToolCalled
    | ToolReturned
    | FilesAttached
    | SideEvent
    | ReplyEnded
)


def _structured(text: str) -> Any:
    """Parse text that is a JSON object or list. Return any other text as it is."""
    with suppress(ValueError):
        if isinstance(value := jsontext.parse(text), dict | list):
            return value
    return text
