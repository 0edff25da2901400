"""The events that users' hooks receive, one class for each hook point, and the actions that a hook can return.

A plugin's hook gets an event as an object, and an HTTP hook gets its fields as JSON. A hook may change any field
that is not declared `_frozen()`. Every field has a default, so that a test gives only those that matter to it.

`import everloop` loads this module. The events are dataclasses because pydantic takes several times as long to import
as all of the plugin API. `event_validation.py` checks their values.
"""

from dataclasses import MISSING, dataclass, field, fields
from datetime import datetime
from typing import Any, ClassVar, dataclass_transform

from everloop.domain.clock import now
from everloop.domain.usage import Usage

Content = str | list[dict[str, Any]]
"""A message's content: a string, or a list of OpenAI content parts if there is more than text."""


@dataclass(frozen=True, slots=True)
class Stop:
    """Complete the send now, closing any open calls. At `timer.fire`, cancel the timer."""


@dataclass(frozen=True, slots=True)
class Skip:
    """Skip the step that the event announces. If the step is a tool call, `output` becomes its result."""

    output: Any = "The call was skipped."
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Respond:
    """Use `content` as the reply, and do not call the model."""

    content: str


Action = Stop | Skip | Respond


def _frozen(*, default: Any = MISSING, default_factory: Any = MISSING) -> Any:
    """Declare a field of an event that a hook may read and may not change."""
    return field(default=default, default_factory=default_factory, metadata={"frozen": True})


@dataclass_transform(kw_only_default=True, field_specifiers=(field, _frozen))
@dataclass(kw_only=True)
class Event:
    """The fields that every event has. Each subclass is made a dataclass too."""

    point: ClassVar[str]
    """The name of the hook point, such as `tool.before`."""
    _can_change: ClassVar[dict[str, bool]]
    """Maps the name of each field to whether a hook may change it."""

    delivery_id: str = _frozen(default="hook_test")
    """An id that stays the same if this event is delivered again, as it may be after a crash."""
    tenant: str = _frozen(default="default")
    """The session's tenant. The ids of users and sessions are unique only within a tenant."""
    session_id: str = _frozen(default="test")
    user: str | None = _frozen(default=None)
    metadata: dict[str, Any] = _frozen(default_factory=dict)  # noqa: RUF009 - the call declares a field
    """The session's metadata."""
    agent: str | None = _frozen(default=None)
    send_index: int | None = _frozen(default=1)
    round: int | None = _frozen(default=1)

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True)(cls)
        cls._can_change = {each.name: not each.metadata.get("frozen") for each in fields(cls)}

    def __setattr__(self, name: str, value: Any) -> None:
        # A hook that assigns to a misspelt or read-only field must fail, and not seem to work.
        if name not in self._can_change:
            raise AttributeError(f"{type(self).__name__} has no field {name}")
        if name in vars(self) and not self._can_change[name]:
            raise AttributeError(f"a hook cannot change {type(self).__name__}.{name}")
        super().__setattr__(name, value)

    @classmethod
    def changeable(cls) -> list[str]:
        """Return the names of the fields that a hook may change."""
        return [name for name, can_change in cls._can_change.items() if can_change]


class SendStart(Event):
    """A send is starting, and its input has not entered the log yet."""

    point = "send.start"
    source: str = _frozen(default="user")
    """Where the input comes from: `user`, `timer`, `task`, `event` or `parent`. A user's own timer is `user`."""
    input: Content = ""


class RoundStart(Event):
    """A round is starting. A round is one model call and the tool calls that it asks for."""

    point = "round.start"
    input: Content | None = None
    """The input that enters the log in this round, or None if there is none."""


@dataclass(kw_only=True, slots=True)
class Inject:
    """Text that is added to one model request and is not stored in the log."""

    name: str
    """A label of 1 to 100 characters, which identifies the text in the hook audit."""
    content: str


class ModelBefore(Event):
    """The model is about to be called."""

    point = "model.before"
    input: str = _frozen(default="")
    """The text of the send's latest input."""
    model: str = ""
    instructions: str | None = None
    tools: list[str] = field(default_factory=list)
    """The names of the tools that the model is offered. A hook can remove names and cannot add any."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The model settings of this call, such as `max_tokens`."""
    inject: list[Inject] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class ToolCall:
    """A tool call in the model's reply."""

    name: str
    arguments: str
    """The arguments as JSON text."""
    id: str | None = None
    """The id of the call. Leave it out in a call that a hook adds."""


class ModelAfter(Event):
    """The model has replied, and the reply has not been stored yet."""

    point = "model.after"
    content: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)


class ToolEvent(Event):
    """The fields of every event that is about one tool call."""

    tool_call_id: str = _frozen(default="call_test")
    name: str = _frozen(default="")
    """The name of the tool."""


class ToolBefore(ToolEvent):
    """A tool is about to be called."""

    point = "tool.before"
    read_only: bool = _frozen(default=False)
    """Whether the tool is declared to change nothing."""
    arguments: dict[str, Any] = field(default_factory=dict)
    ask_approval: bool = False
    """Set this to make the call wait for a person's approval. A hook cannot turn it off."""


class ToolResult(ToolEvent):
    """The fields of the events that carry a tool call's result."""

    arguments: dict[str, Any] = _frozen(default_factory=dict)
    attempt: int = _frozen(default=1)
    """How many times the tool has run for this call. It is 0 if the tool never ran, as when a call is rejected."""
    files: list[dict[str, Any]] = _frozen(default_factory=list)
    """The `filename`, `media_type` and `size` of each file that the call attached. Changing the result drops them."""
    output: Any = ""
    """The result's text. If a hook assigns any other value, that value is written as JSON."""
    is_error: bool = False
    retry: bool = False
    """Set this to run the call once more. It has an effect only after the first attempt."""


class ToolAfter(ToolResult):
    """A tool call has succeeded."""

    point = "tool.after"


class ToolError(ToolResult):
    """A tool call has failed."""

    point = "tool.error"
    is_error: bool = True


class MessageAppend(Event):
    """A message is about to be stored in the log."""

    point = "message.append"
    role: str = _frozen(default="user")
    content: Content = ""


class MemoryRecalled(Event):
    """Memories have been recalled for a send, and are about to be shown to the model."""

    point = "memory.recalled"
    items: list[str] = field(default_factory=list)


class FoldBefore(Event):
    """Old sends are about to be folded, which replaces them in the prompt with a summary."""

    point = "fold.before"
    through_send: int = _frozen(default=1)
    """The index of the last send that the fold covers."""
    required: bool = _frozen(default=False)
    """Whether the prompt cannot fit without a fold. If so, `Skip` only keeps a model from writing the summary."""


class FoldAfter(Event):
    """A fold has been stored."""

    point = "fold.after"
    through_send: int = _frozen(default=1)
    """The index of the last send that the fold covers."""
    strategy: str = _frozen(default="summary")
    text: str = _frozen(default="")
    """The summary that replaces those sends."""


class RoundEnd(Event):
    """A round's model call and tool calls have finished."""

    point = "round.end"
    usage: Usage = _frozen(default_factory=Usage)
    """The usage of the whole send so far."""


class SendFinishing(Event):
    """A send is about to complete."""

    point = "send.finishing"
    stop_reason: str = _frozen(default="end_turn")
    output_text: str = _frozen(default="")
    feedback: str | None = None
    """If a hook sets this and `stop_reason` is `end_turn` or `passed`, the model is told it and the send continues."""


class SendEnd(Event):
    """A send has ended, with any status."""

    point = "send.end"
    status: str = _frozen(default="completed")
    stop_reason: str | None = _frozen(default="end_turn")
    silent: bool = _frozen(default=False)
    error: dict[str, Any] | None = _frozen(default=None)
    output_text: str = _frozen(default="")
    usage: Usage = _frozen(default_factory=Usage)
    ended_at: datetime = _frozen(default_factory=now)


class TimerFire(Event):
    """A timer is due, and is about to start a send."""

    point = "timer.fire"
    timer_id: str = _frozen(default="timer_test")
    timer_name: str | None = _frozen(default=None)
    due_at: datetime = _frozen(default_factory=now)
    input: Content = ""
    postpone_seconds: float | None = None
    """Set this to make the timer fire that many seconds later."""


_EVENT_TYPES: list[type[Event]] = [*Event.__subclasses__(), ToolBefore, ToolAfter, ToolError]
BY_POINT = {event_type.point: event_type for event_type in _EVENT_TYPES if event_type is not ToolEvent}
"""The event class of each hook point, by the point's name."""
