"""Messages, which are the rows of a session's log."""

import secrets
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from everloop.domain.arrival import Arrival
from everloop.domain.call_outcome import Outcome, outcome_by_text
from everloop.domain.clock import now
from everloop.domain.content import text_of, text_parts
from everloop.domain.edit import Edit
from everloop.domain.jsontext import Json
from everloop.domain.reminder import Reminder
from everloop.domain.reply_files import ReplyFile

Role = Literal["user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Origin:
    """The id and other data that a provider attached to a call or a message. `opaque` is sent back only to it."""

    provider: str
    id: str | None = None
    opaque: Json | None = None


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool call as the model requested it."""

    name: str
    arguments: str
    """The arguments exactly as the model wrote them, which may not be valid JSON."""
    origin: Origin | None = None
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(12)}")
    private: bool = False
    public: bool = False
    """Whether end users may see the call and its result."""
    for_user: bool = False
    """Whether the tool's calls are put to the end user, who may therefore see this one's name and arguments."""


@dataclass(slots=True)
class Message:
    """One message in a session's log. It does not change once it is stored."""

    role: Role
    source: str
    """What produced the message, such as `user`, `model`, `tool` or `timer`."""
    text: str
    parts: list[Json] | None = None
    """The content parts, or None if `text` is the whole content."""
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    reasoning: str | None = None
    origin: Origin | None = None
    is_error: bool = False
    partial: bool = False
    """Whether this is a reply that was interrupted while it was streaming."""
    seq: int = 0
    """The message's position in the log, which is set when it is appended."""
    send_index: int = 0
    round: int = 0
    created_at: datetime = field(default_factory=now)
    superseded: bool = False
    """Whether an edit removed the message's send from the conversation."""
    quiet: bool = False
    """Whether the message's send is quiet or silent. Like `superseded`, only some queries fill it in."""
    private: bool = False
    """Whether this is the result of a private tool."""
    public: bool = False
    """Whether end users may see this result of a tool or a background task, or this reply's reasoning."""
    reminders: list[Reminder] | None = None
    """The reminders that the model was shown just before this reply."""
    edit: Edit | None = None
    """For a tool's result, how an approver changed the call's arguments."""
    outcome: Outcome | None = None
    """For a tool's result, how its call ended."""
    files: list[ReplyFile] | None = None
    """For a reply, the files that were attached since its send's last reply."""
    arrival: Arrival | None = None
    """For an input, when it arrived. It is None if the model is not told that."""
    undated: bool = False
    """Whether the message was imported with no time, so that `created_at` says only when that was."""

    def __post_init__(self) -> None:
        if self.role == "tool" and self.outcome is None:
            self.outcome = outcome_by_text(self.text, self.is_error)

    @classmethod
    def of_input(cls, content: list[Json], source: str) -> "Message":
        """Make the user-role message for an input."""
        text = text_of(content)
        return cls("user", source, text, parts=None if content == text_parts(text) else content)

    @property
    def has_attachments(self) -> bool:
        return self.parts is not None and any(part["type"] != "text" for part in self.parts)

    @property
    def only_carries_files(self) -> bool:
        """Whether the service added this message, because a send with files ended without a reply."""
        return bool(self.files) and not self.text

    @property
    def is_from_tool(self) -> bool:
        """Whether the message holds a tool's result, either directly or from a background task."""
        return self.source in ("tool", "task")

    @property
    def content(self) -> list[Json]:
        return self.parts or text_parts(self.text)
