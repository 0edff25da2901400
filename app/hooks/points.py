"""A hook is given a point. It may change the fields below `turn`, and may return one of the point's actions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from app.domain.agent import AgentSpec
from app.domain.call import Result
from app.domain.jsontext import Json
from app.domain.message import Role
from app.domain.prompt import Injection, Reply
from app.domain.send import Send, StopReason
from app.domain.session import Session
from app.tools.tool import Tool


@dataclass(frozen=True, slots=True)
class Stop:
    """Complete the send now, closing any open calls."""

    reason: StopReason = "hook"


@dataclass(frozen=True, slots=True)
class Skip:
    """Do not run the call, or the reply's calls; this is the result."""

    result: Result


@dataclass(frozen=True, slots=True)
class Respond:
    """Do not call the model; this is the reply."""

    text: str


Action = Stop | Skip | Respond


@dataclass(frozen=True, slots=True)
class Turn:
    session: Session
    send: Send
    agent: AgentSpec
    report: Callable[[str, Json], None]
    """Stages an event."""
    scratch: dict[str, Any]
    """Lasts as long as this process runs this send."""


@dataclass
class Point:
    name: ClassVar[str]
    actions: ClassVar[tuple[type[Action], ...]] = ()

    turn: Turn


@dataclass
class SendStart(Point):
    name, actions = "send.start", (Stop,)

    content: list[Json]


@dataclass
class RoundStart(Point):
    name, actions = "round.start", (Stop,)


@dataclass
class ModelBefore(Point):
    name, actions = "model.before", (Respond, Stop)

    instructions: str | None
    tools: dict[str, Tool]
    settings: Json
    inject: list[Injection] = field(default_factory=list)
    output_schema: Json | None = None
    closing: StopReason | None = None
    """Makes this the send's last call: no tools are offered, and it completes for this reason."""


@dataclass
class ModelAfter(Point):
    name, actions = "model.after", (Skip, Stop)

    reply: Reply


@dataclass
class ToolBefore(Point):
    name, actions = "tool.before", (Skip, Stop)

    tool: Tool
    call_id: str
    arguments: Json
    ask_approval: bool = False


@dataclass
class ToolAfter(Point):
    name, actions = "tool.after", (Stop,)

    tool_name: str
    call_id: str
    result: Result
    retry: bool = False
    """Run the call once more. Heeded after its first attempt only."""


@dataclass
class ToolError(ToolAfter):
    name = "tool.error"


@dataclass
class MessageAppend(Point):
    name = "message.append"

    role: Role
    content: list[Json]


@dataclass
class RoundEnd(Point):
    name = "round.end"


@dataclass
class SendFinishing(Point):
    name = "send.finishing"

    feedback: str | None = None
    """Enters the log and makes the send go on, if it was ending by `end_turn`."""
    output: Any = None


@dataclass
class SendEnd(Point):
    name = "send.end"
