"""The `data` of each SSE frame. To add an event, write its class and list it in `EVENTS`."""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict, Field

from everloop.api.schemas.views import MessageView, PendingView, SendView, SessionSummaryView, View
from everloop.domain.event import Event
from everloop.domain.jsontext import Json
from everloop.domain.session import Session


class EventView(View):
    """The fields that every event has."""

    send_index: int


class SendEvent(EventView):
    """A send changed its status. Its own stream closes once it waits, completes, fails or is aborted."""

    type: Literal[
        "send.queued", "send.started", "send.resumed", "send.waiting", "send.completed", "send.failed", "send.aborted"
    ]
    send: SendView


class SendParkedEvent(EventView):
    """A send waits for a provider that is out, or no longer does. It has not ended, and its stream stays open."""

    type: Literal["send.parked", "send.unparked"]
    send: SendView


class DeltaEvent(EventView):
    """Append `text` to the draft."""

    type: Literal["text.delta", "reasoning.delta"]
    round: int
    text: str


class DraftResetEvent(EventView):
    """Drop the deltas since the last `message.created`."""

    type: Literal["draft.reset"]
    reason: str


class MessageCreatedEvent(EventView):
    """A message was stored. An assistant's message replaces the draft."""

    type: Literal["message.created"]
    message: MessageView


class ToolStartedEvent(EventView):
    """A tool call began to run."""

    type: Literal["tool.started"]
    tool_call_id: str
    name: str
    public: bool = Field(False, description="Whether end users are shown the call and its result.")


class ToolProgressEvent(EventView):
    """A running tool said how far it has come. This replaces the call's earlier progress."""

    type: Literal["tool.progress"]
    tool_call_id: str
    name: str
    text: str = Field(description="What the tool yielded, as text or as JSON. A long one is truncated.")
    data: Any = Field(description="What the tool yielded, unless that was text or is truncated.")
    public: bool = Field(description="Whether end users are shown the call and its progress.")
    private: bool = Field(description="Whether the call is hidden from end users and sinks, even if it is public.")


class CallAnsweredEvent(EventView):
    """One of many pending calls was answered or has expired, and the others still wait."""

    type: Literal["call.answered"]
    tool_call_id: str


class ModelRetryingEvent(EventView):
    """A model call failed, and is tried again after `delay_seconds`."""

    type: Literal["model.retrying"]
    reason: str = Field(description="The error code of the attempt that failed.")
    model: str
    delay_seconds: float


class ContextFoldedEvent(EventView):
    """Earlier sends were summarised. Later prompts hold the summary in their place."""

    type: Literal["context.folded"]
    through_send: int
    strategy: str


class MemoryFailedEvent(EventView):
    """A call to the agent's memory provider failed."""

    type: Literal["memory.failed"]
    operation: str
    reason: str


class ChildEvent(EventView):
    """An event about a descendant at any depth: a sub-agent, a task, a workflow run or one of its leaves."""

    child_id: str


class ChildStartedEvent(ChildEvent):
    """A child session started."""

    type: Literal["child.started"]
    kind: str
    node: str | None
    title: str | None
    background: bool
    tool_call_id: str


class ChildProgressEvent(ChildEvent):
    """A child session started a tool call."""

    type: Literal["child.progress"]
    name: str = Field(description="The name of the tool that the child started.")


class ChildWaitingEvent(ChildEvent):
    """A child session waits for answers to its pending calls."""

    type: Literal["child.waiting"]
    kind: str
    node: str | None
    pending: list[PendingView]


class ChildParkedEvent(ChildEvent):
    """A child session waits for a provider that is out."""

    type: Literal["child.parked"]
    kind: str
    node: str | None
    reason: str = Field(description="The error code of the attempt that failed.")


class ChildEndedEvent(ChildEvent):
    """A child session's send ended."""

    type: Literal["child.ended"]
    kind: str
    node: str | None
    status: str
    stop_reason: str | None


class UnknownEvent(EventView):
    """An event that a later release added. Ignore it."""

    model_config = ConfigDict(extra="allow")

    type: str


EVENTS: tuple[type[EventView], ...] = (
    SendEvent,
    SendParkedEvent,
    DeltaEvent,
    DraftResetEvent,
    MessageCreatedEvent,
    ToolStartedEvent,
    ToolProgressEvent,
    CallAnsweredEvent,
    ModelRetryingEvent,
    ContextFoldedEvent,
    MemoryFailedEvent,
    ChildStartedEvent,
    ChildProgressEvent,
    ChildWaitingEvent,
    ChildParkedEvent,
    ChildEndedEvent,
)


class SessionChangedEvent(View):
    """One of a user's sessions is new, or what a list shows of it has changed."""

    type: Literal["session.created", "session.updated"]
    session_id: str
    session: SessionSummaryView


class SessionDeletedEvent(View):
    """One of a user's sessions was deleted, or has moved to an agent that the token does not name."""

    type: Literal["session.deleted"]
    session_id: str


LIST_EVENTS: tuple[type[View], ...] = (SessionChangedEvent, SessionDeletedEvent)
"""The events that only a user's stream has."""


def event_payload(session: Session, event: Event, time: datetime) -> Json:
    """Format an event for a webhook or a sink: as a stream shows it, plus its tenant, session, user and time."""
    body = {
        "type": event.type,
        "timestamp": time.isoformat().replace("+00:00", "Z"),
        "tenant": session.tenant_id,
        "session_id": session.public_id,
        "parent": session.parent,
        "user": session.user_id,
        "number": event.number,
        "send_index": event.send_index,
        **event.data,
    }
    if event.message:
        body["message"] = MessageView.model_validate(event.message).model_dump(mode="json")
    if event.send:
        body["send"] = SendView.model_validate(event.send).model_dump(mode="json")
    return body
