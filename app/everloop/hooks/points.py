"""The hook points: one class for each place in the loop where hooks run.

A hook is given an instance. It may change the fields after `context`, and may return one of the point's `actions`.
These classes are internal: users' hooks get the public copies in `events.py`, by way of `bridge.py`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from everloop.domain.agent import AgentSpec
from everloop.domain.call import Call, Result
from everloop.domain.context import Fold
from everloop.domain.entry import Entry
from everloop.domain.hook import AuditAction, HookEvent, PointName
from everloop.domain.jsontext import Json
from everloop.domain.message import Message, Role, ToolCall
from everloop.domain.permissions import Ask
from everloop.domain.prompt import Injection, ModelReply
from everloop.domain.reminder import Briefing, Reminder
from everloop.domain.send import Send, StopReason
from everloop.domain.session import Session
from everloop.domain.state import StateChange
from everloop.domain.timer import Timer
from everloop.tools.tool import Invocation, Tool


@dataclass(frozen=True, slots=True)
class StopAction:
    """Complete the send now, closing any open calls."""

    name: ClassVar[AuditAction] = "stop"
    reason: StopReason = "hook"


@dataclass(frozen=True, slots=True)
class SkipAction:
    """Skip what the point announces. If that is a tool call, or a reply's calls, `result` is used as the result."""

    name: ClassVar[AuditAction] = "skip"
    result: Result


@dataclass(frozen=True, slots=True)
class RespondAction:
    """Do not call the model, and use this text and these tool calls as its reply."""

    name: ClassVar[AuditAction] = "respond"
    text: str
    calls: tuple[ToolCall, ...] = ()


PointAction = StopAction | SkipAction | RespondAction


@dataclass(slots=True)
class HookContext:
    """The session and the agent for which a hook runs."""

    session: Session
    agent: AgentSpec
    stage: Callable[[StateChange], None]
    """Stages a change to the session, which is committed together with the outcome of the point."""

    def report(self, type_: str, data: Json) -> None:
        """Emit an event to the session's subscribers."""
        self.stage(lambda state: state.emit_event(type_, data))


@dataclass(slots=True)
class SendContext(HookContext):
    """The context of a hook that runs within a send."""

    send: Send
    tools: dict[str, Tool]
    """The tools that the send may call in this round, by name."""
    log: Callable[[], Awaitable[list[Message]]]
    """Returns the send's messages so far."""
    scratch: dict[str, Any]
    """A place to cache values. It lasts for as long as this process runs this send."""


@dataclass
class Point:
    """The base class of all hook points."""

    name: ClassVar[PointName]
    """The point's name in specs and in the audit log."""
    actions: ClassVar[tuple[type[PointAction], ...]] = ()
    """The actions that a hook may return at this point."""
    context: HookContext

    @property
    def place(self) -> tuple[int | None, int | None]:
        """The index of the send and the number of the round in which the point occurs, if any."""
        return None, None

    @property
    def tool_name(self) -> str | None:
        """The name of the tool that the point concerns, if any."""
        return None

    def audit(self, action: AuditAction, hook: str, detail: str | None = None) -> None:
        """Record what a hook did in the session's audit log, unless the agent has turned auditing off."""
        if self.context.agent.hook_audit != "off":
            call_id = getattr(self, "call_id", None)
            event = HookEvent(self.name, action, *self.place, hook, tool_call_id=call_id, detail=detail)
            self.context.stage(lambda state: state.record_hook_event(event))


@dataclass
class SendPoint(Point):
    """The base class of the points that occur within a send."""

    precedes_reply: ClassVar[bool] = False
    """Whether the point comes before the round's reply is recorded, so that `send.rounds` does not count it yet."""
    context: SendContext

    @property
    def place(self) -> tuple[int | None, int | None]:
        return self.context.send.index, self.context.send.rounds + self.precedes_reply


@dataclass
class SendStartPoint(SendPoint):
    """A send's first input is about to enter the log."""

    name, actions, precedes_reply = "send.start", (StopAction,), True
    content: list[Json]


@dataclass
class RoundStartPoint(SendPoint):
    """A round is about to start. `content` is the input that enters the log for it, if there is any."""

    name, actions, precedes_reply = "round.start", (StopAction,), True
    content: list[Json] | None


@dataclass
class ModelBeforePoint(SendPoint):
    """The model is about to be called. The fields are the request, which hooks may change."""

    name, actions, precedes_reply = "model.before", (RespondAction, StopAction), True
    model: str
    instructions: str | None
    tools: dict[str, Tool]
    settings: Json
    inject: list[Injection] = field(default_factory=list)
    """Text to add at the end of this one prompt. It does not enter the log."""
    reminders: list[Reminder] = field(default_factory=list)
    """Text that the model must be shown. Each reminder is added unless the prompt already shows it."""
    briefings: list[Briefing] = field(default_factory=list)
    """More reminders, from tool sets, which are cut to suit the model's window."""
    entries: dict[str, Entry] = field(default_factory=dict)
    """The entries that reminders may quote, by id, each at the fidelity that it has in this prompt."""
    output_schema: Json | None = None
    closing: StopReason | None = None
    """If set, this is the send's last round: no tool call runs, and the send completes with this reason."""
    deadline: float | None = None
    """The time, on the event loop's clock, at which the reply is cut off."""

    def remind(self, name: str, text: str) -> None:
        """Add a reminder that applies to this send only. The model is shown it once."""
        self.reminders.append(Reminder(name, f"send {self.context.send.index}", text))


@dataclass
class ModelRetryPoint(SendPoint):
    """A retry or a judge is about to make a further model call. Only the service's own limits use this point."""

    name, actions, precedes_reply = "model.before", (StopAction,), True


@dataclass
class MemoryRecalledPoint(SendPoint):
    """Memories have been recalled for a send, and are about to be added to its prompt."""

    name, actions, precedes_reply = "memory.recalled", (SkipAction,), True
    items: list[str]


@dataclass
class ModelAfterPoint(SendPoint):
    """The model has replied, and the reply is about to be recorded."""

    name, actions, precedes_reply = "model.after", (SkipAction, StopAction), True
    reply: ModelReply


@dataclass
class ToolBeforePoint(SendPoint):
    """A tool call has valid arguments, and is about to be run or submitted for approval."""

    name, actions = "tool.before", (SkipAction, StopAction)
    tool: Tool
    call_id: str
    earlier: list[Call]
    """The calls of the same round that come before this one and have not finished."""
    arguments: Json
    ask_approval: bool = False
    """A hook sets this to require approval for the call."""
    ask: Ask | None = None
    """The approval that the call has to wait for. The approvals policy sets it."""
    approved_by: str | None = None
    """Who approved the call, either directly or by an approval that the session remembers."""
    in_background: bool = False
    """Whether the approval is awaited in a background task, while the send goes on."""

    @property
    def tool_name(self) -> str:
        return self.tool.name

    @property
    def invocation(self) -> Invocation:
        """The call as its tool would receive it, for a preview or a review."""
        return Invocation(self.context.session, self.context.send.index, self.call_id, self.arguments, None)


@dataclass
class ToolAfterPoint(SendPoint):
    """A tool call has a result, which is about to enter the log."""

    name: ClassVar[PointName] = "tool.after"
    actions = (StopAction,)
    call: Call
    result: Result
    retry: bool = False
    """A hook sets this to run the call once more. It is honoured only after the first attempt."""

    @property
    def call_id(self) -> str:
        return self.call.id

    @property
    def tool_name(self) -> str:
        return self.call.name


@dataclass
class ToolErrorPoint(ToolAfterPoint):
    """A tool call has an error result, which is about to enter the log."""

    name = "tool.error"


@dataclass
class MessageAppendPoint(SendPoint):
    """A message of any role is about to enter the log."""

    name = "message.append"
    role: Role
    content: list[Json]
    call_id: str | None = None

    @property
    def place(self) -> tuple[int | None, int | None]:
        return self.context.send.index, self.context.send.rounds + (self.role != "tool")


@dataclass
class RoundEndPoint(SendPoint):
    """A round's reply and all its tool results have been recorded."""

    name = "round.end"


@dataclass
class SendFinishingPoint(SendPoint):
    """A send is about to complete."""

    name = "send.finishing"
    feedback: str | None = None
    """A message for the model. Unless the send was cut short, it enters the log and the send goes on."""
    corrects_output: bool = False
    """Whether the feedback asks the model to correct its structured output. Such corrections are limited."""
    output: Any = None
    """The send's structured output."""
    needs_judge: bool = False
    """Whether a model must judge the work by the agent's rubric, unless a hook gives feedback first."""


@dataclass
class SendStoppingPoint(SendPoint):
    """A running send is about to fail or to be aborted. Only the service's own hooks use this point.

    They cannot be interrupted, and must not raise.
    """

    name = "send.end"


@dataclass
class SendEndPoint(SendPoint):
    """A send has completed, failed or been aborted."""

    name = "send.end"


@dataclass
class FoldBeforePoint(Point):
    """The sends up to `through_send` are about to be folded. `required` means that a prompt cannot fit otherwise."""

    name, actions = "fold.before", (SkipAction,)
    through_send: int
    required: bool


@dataclass
class FoldAfterPoint(Point):
    """A fold has been stored."""

    name = "fold.after"
    fold: Fold


@dataclass
class TimerFirePoint(Point):
    """A timer is due, and is about to start a send with `content` as its input."""

    name, actions = "timer.fire", (SkipAction, StopAction)
    timer: Timer
    content: list[Json]
    postpone_seconds: float | None = None


RESULT_POINTS = ToolAfterPoint, ToolErrorPoint, MessageAppendPoint
"""The points at which a hook can change a tool's result."""

_POINT_CLASSES: list[type[Point]] = [
    *SendPoint.__subclasses__(),
    ToolErrorPoint,
    FoldBeforePoint,
    FoldAfterPoint,
    TimerFirePoint,
]
BY_NAME = {kind.name: kind for kind in _POINT_CLASSES if kind not in (ModelRetryPoint, SendStoppingPoint)}
"""The points that a user's hook may name in a spec."""
