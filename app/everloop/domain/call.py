"""A tool call and its states, from the model's request to the result."""

import json
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any, Literal

from pydantic import Field, model_validator

from everloop.domain.call_outcome import DENIED, NO_RESULT, NOT_APPROVED_IN_TIME, NOT_RUN, UNKNOWN_OUTCOME, Outcome
from everloop.domain.clock import now
from everloop.domain.edit import Edit
from everloop.domain.fields import StrictModel
from everloop.domain.jsontext import Json
from everloop.domain.permissions import Ask, Remember
from everloop.domain.plain_values import plain
from everloop.domain.reply_files import ReplyFile
from everloop.domain.text import clean

PendingKind = Literal["approval", "client_tool", "question", "interrupted", "timer"]
"""What a pending call is waiting for. An `interrupted` call may have taken effect. A `timer` ends by itself."""

# A call usually goes from planned to ready to started to done.
#
# planned    Hooks have yet to see the call, or an answer to it has yet to enter the log.
# ready      The call may run.
# started    The call is running, or was when its process died.
# done       Its result is in the log.
# pending    It waits for a person or a client. An answer makes it planned, or ready if it is to run again.
# awaiting   It waits for a child session. The child's result makes it planned.
CallState = Literal["planned", "ready", "pending", "awaiting", "started", "done"]

_to_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


@dataclass(frozen=True, slots=True)
class Result:
    """The result of a tool call, as the model will see it."""

    text: str
    is_error: bool = False
    ends_send: bool = False
    """Whether the send should complete as `passed`, without another model call."""
    parts: list[Json] | None = None
    """The images that go with the text, as content parts. The text has a label for each."""
    outcome_unknown: bool = False
    """Whether the call may have changed something without saying so. Only `interrupted` sets this."""
    public: bool | None = None
    """Whether end users may see the result. By default they see it if it is a public tool's, and is no error."""
    is_text: bool = False
    """Whether the result is known to be a string, so that a workflow keeps it one even if it reads as JSON."""
    outcome: Outcome | None = None
    """How the call ended, if the fields above do not say. A hook that rewrites the result does not change it."""
    files: list[ReplyFile] | None = None
    """The files to attach to the reply. Their labels join the text only after the hooks, as it enters the log."""
    files_refused: str | None = None
    """Why the files must not be attached, if there is a reason."""

    @property
    def shown_outcome(self) -> Outcome:
        return "unknown" if self.outcome_unknown else self.outcome or ("failed" if self.is_error else "done")

    @classmethod
    def of(cls, output: Any, is_error: bool = False) -> "Result":
        """Make a result from any value. This never fails, so a tool that did its work is not reported as failed."""
        if not isinstance(output, str):
            try:
                output = _to_json(output)
            except (TypeError, ValueError, RecursionError):
                output = _to_json(plain(output))
        return cls(clean(output), is_error)

    @classmethod
    def of_value(cls, value: Any, is_error: bool = False) -> "Result":
        """Like `of`, for a source that tells a string from JSON, such as a Python function or an answer."""
        return replace(cls.of(value, is_error), is_text=isinstance(value, str))

    @classmethod
    def error(cls, text: str, outcome: Outcome | None = None) -> "Result":
        return cls(clean(text), is_error=True, outcome=outcome)

    @classmethod
    def denied(cls, reason: str | None) -> "Result":
        return cls.error(f"{DENIED} Reason: {reason}" if reason else DENIED, "denied")

    @classmethod
    def interrupted(cls, cause: str, read_only: bool) -> "Result":
        """Make the error for a call that started but never reported back. Warn if it may have had an effect."""
        if read_only:
            return cls.error(cause)
        return cls(clean(f"{cause} {UNKNOWN_OUTCOME}"), is_error=True, outcome_unknown=True)


EXPIRED_RESULTS: dict[PendingKind, Result] = {
    "approval": Result.error(NOT_APPROVED_IN_TIME, "expired"),
    "question": Result.error("Nobody answered in time.", "expired"),
    "timer": Result.of(None),
}
"""The kinds of pending call that can expire, each with the result that it then gets."""


@dataclass(frozen=True, slots=True)
class Pending:
    """A tool call that is waiting for a person or a client."""

    tool_call_id: str
    kind: PendingKind
    name: str
    arguments: str
    ask: Ask | None = None
    """For an approval or an interrupted call, what the person is asked."""
    child_id: str | None = None
    """The id of the descendant session that made the call, or None if the session made it itself."""
    private: bool = False
    public: bool = False

    @property
    def is_for_user(self) -> bool:
        """Whether the session's end user may answer the call."""
        if self.kind == "approval":
            return bool(self.ask and self.ask.by == "user")
        return self.kind in ("question", "client_tool") and not self.private

    @classmethod
    def from_event_data(cls, data: Json) -> "Pending":
        """Read back what `as_event_data` returned."""
        ask = Ask(**{name: data[name] for name in Ask.__slots__ if name in data}) if data["by"] else None
        return cls(**{name: data[name] for name in Pending.__slots__ if name in data}, ask=ask)

    @property
    def interruption(self) -> int:
        """The number of an interrupted call's interruption. A call that 0.2.0 stored is at its first."""
        return (self.ask and self.ask.interruption) or 1

    def as_event_data(self) -> Json:
        """Return the call as events show it, with the fields of `ask` at the top level."""
        ask_fields = asdict(self.ask) if self.ask else dict.fromkeys(Ask.__slots__)
        return {name: getattr(self, name) for name in Pending.__slots__ if name != "ask"} | ask_fields


@dataclass(frozen=True, slots=True, kw_only=True)
class PendingInSession(Pending):
    """A pending call with its session and send, for lists that span sessions."""

    session_id: str
    send_index: int
    created_at: datetime


@dataclass(slots=True)
class Call:
    """The stored progress of one tool call."""

    id: str
    send_index: int
    position: int
    """The call's index among the calls of its reply."""
    name: str
    arguments: str
    """The arguments to run with. They are cleared when the call is done, since its message also has them."""
    state: CallState = "planned"
    kind: PendingKind | None = None
    """What the call is waiting for, while its state is `pending`."""
    read_only: bool = False
    attempts: int = 0
    """How many times the call has been started."""
    approved_by: str | None = None
    answer: Result | None = None
    """A result that came from a person, a client or a child, and is not in the log yet."""
    ask: Ask | None = None
    private: bool = False
    """Whether the arguments and the result are hidden from end users."""
    public: bool = False
    delegate: str | None = None
    """The kind of child session that does the work, or None if this session runs the tool itself."""
    relayed: dict[str, list[Pending]] = field(default_factory=dict)
    """The pending calls of the children that this call waits for, by child id."""
    created_at: datetime = field(default_factory=now)
    fingerprint: str | None = None
    """Identifies a changing call by its tool and the model's arguments. A done call keeps it only with an `outcome`."""
    key: str | None = None
    """The idempotency key. It is set when the call starts, or earlier if it repeats a call and takes that one's key."""
    outcome: Literal["unknown", "known"] | None = None
    """`unknown` once the call is interrupted, and `known` if it then, or as a repeat, got a result for its key."""
    edit: Edit | None = None

    @property
    def unchecked_edit(self) -> Edit | None:
        """An edit that hooks have yet to see. Until then, `arguments` is unchanged and the call is not approved."""
        return self.edit if self.state == "planned" and not (self.approved_by or self.answer) else None

    def without_unchecked_edit(self) -> "Call":
        """Return the call as it was before such an edit."""
        if not (edit := self.unchecked_edit):
            return self
        return replace(self, edit=None if edit.before == self.arguments else replace(edit, after=self.arguments))

    @property
    def has_run_here(self) -> bool:
        """Whether this session has started the call's tool, and not a child or a client."""
        return self.attempts > 0 and self.state != "awaiting" and not self.delegate

    def shows(self, result: Result) -> bool:
        """Return whether end users may see this result of the call."""
        by_default = self.public and not result.is_error
        return not self.private and (by_default if result.public is None else result.public)

    def missing_result(self, label: str) -> Result:
        """Return the error, starting with `label`, that the model is given when the call is closed without a result."""
        if not self.attempts and self.kind not in ("client_tool", "question"):
            return Result.error(f"{label} {NOT_RUN}", "cancelled")
        if self.read_only:
            return Result.error(f"{label} {NO_RESULT}", "cancelled")
        return Result.interrupted(label, read_only=False)


@dataclass(frozen=True, slots=True)
class CallDecision:
    """The decision about a planned call after its hooks have run: what it runs with, and whether it must wait."""

    arguments: str
    read_only: bool
    pending_kind: PendingKind | None
    """What the call must wait for, or None if it is ready to run."""
    ask: Ask | None = None
    approved_by: str | None = None
    delegate: str | None = None
    fingerprint: str | None = None
    key: str | None = None
    edit: Edit | None = None


class Answer(StrictModel):
    """An answer to a pending call: a decision in `approve` or `rerun`, or a result in `output`."""

    tool_call_id: str
    approve: bool | None = Field(None, description="Whether the call is approved. It never runs an interrupted call.")
    arguments: Json | None = Field(
        None, description="With `approve: true`, the arguments to run with, in place of all the pending ones."
    )
    if_arguments: str | None = Field(
        None, description="The pending call's `arguments`, as they were shown. If it has others now, this is a 409."
    )
    rerun: bool | None = Field(None, description="Whether an interrupted call runs again.")
    interruption: int | None = Field(
        None, ge=1, description="The `interruption` of the pending call. Without it, `rerun` answers only the first."
    )
    reason: str | None = Field(None, description="The reason for a refusal, which the model is shown.")
    output: Any = Field(None, description="The result of a client tool, a question or an interrupted call.")
    is_error: bool = False
    remember: Remember = Field(
        False,
        description="Keeps the approval for the rest of the session, if the pending call's `remember` allows it. "
        "`true` covers every call of the tool, and `arguments` covers calls with the same arguments.",
    )

    @property
    def is_decision(self) -> bool:
        """Whether the answer says yes or no, instead of giving a result."""
        return self.approve is not None or self.rerun is not None

    @model_validator(mode="after")
    def _require_one_answer(self) -> "Answer":
        if not self.is_decision and "output" not in self.model_fields_set:
            raise ValueError("give either approve or output, or rerun for an interrupted call")
        if sum(given is not None for given in (self.approve, self.rerun, self.output)) > 1:
            raise ValueError("give only one of approve, rerun and output")
        if self.remember and not self.approve:
            raise ValueError("only approve: true can be remembered")
        if self.arguments is not None and not self.approve:
            raise ValueError("only approve: true can change the arguments")
        return self
