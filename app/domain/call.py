"""A tool call on its way to a result."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, Literal

from pydantic import Field, model_validator
from pydantic_core import to_jsonable_python

from app.domain.clock import now
from app.domain.fields import Shape
from app.domain.text import clean

PendingKind = Literal["approval", "client_tool", "question", "interrupted"]

# planned ─▶ ready ─▶ started ─▶ done
#   ▲  └──▶ pending ◀────┘
#   └──────────┘ (answered)
CallState = Literal["planned", "ready", "pending", "started", "done"]

_jsonable = partial(to_jsonable_python, fallback=str)

UNKNOWN_OUTCOME = "The outcome is unknown: the call may or may not have taken effect. Check before you repeat it."


@dataclass(frozen=True, slots=True)
class Result:
    text: str
    is_error: bool = False
    ends_send: bool = False

    @classmethod
    def of(cls, output: Any, is_error: bool = False) -> "Result":
        """Never fails: a tool that did its work must not be reported as failed."""
        if not isinstance(output, str):
            try:
                output = json.dumps(output, ensure_ascii=False, separators=(",", ":"), default=_jsonable)
            except (TypeError, ValueError, RecursionError):
                output = repr(output)
        return cls(clean(output), is_error)

    @classmethod
    def error(cls, text: str) -> "Result":
        return cls.of(text, is_error=True)

    @classmethod
    def cut_short(cls, cause: str, read_only: bool) -> "Result":
        """The call began and we never heard how it ended."""
        return cls.error(cause if read_only else f"{cause} {UNKNOWN_OUTCOME}")


@dataclass(slots=True)
class Call:
    id: str
    send_index: int
    position: int
    name: str
    arguments: str
    """What will run. Emptied when the call is done, since its message has them."""
    state: CallState = "planned"
    kind: PendingKind | None = None
    read_only: bool = False
    attempts: int = 0
    approved_by: str | None = None
    answer: Result | None = None
    created_at: datetime = field(default_factory=now)

    def fate(self) -> str:
        """What the model is told when the call is closed with no result."""
        if not self.attempts and self.kind not in ("client_tool", "question"):
            return "The call did not run."
        return "No result came." if self.read_only else UNKNOWN_OUTCOME


@dataclass(frozen=True, slots=True)
class Pending:
    tool_call_id: str
    kind: PendingKind
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class PendingInSession(Pending):
    session_id: str
    send_index: int
    created_at: datetime


class Answer(Shape):
    tool_call_id: str
    approve: bool | None = Field(None, description="For an approval. For an interrupted call, whether to run it again.")
    reason: str | None = Field(None, description="Shown to the model with a refusal.")
    output: Any = Field(None, description="The result of a client tool, a question or an interrupted call.")
    is_error: bool = False

    @model_validator(mode="after")
    def _one_way(self) -> "Answer":
        if self.approve is None and "output" not in self.model_fields_set:
            raise ValueError("give either approve or output")
        if self.approve is not None and self.output is not None:
            raise ValueError("give either approve or output, not both")
        return self
