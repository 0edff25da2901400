"""Turns a `wait` node into a pending call, which holds no worker and ends by an answer or at its expiry."""

from datetime import datetime, timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError

from everloop.domain.call import CallDecision, PendingKind
from everloop.domain.clock import now
from everloop.domain.fields import Seconds, Timestamp
from everloop.domain.jsontext import Json, dump
from everloop.domain.message import Message, ToolCall
from everloop.domain.permissions import Ask
from everloop.domain.state import SessionState
from everloop.domain.text import shorten
from everloop.domain.workflow import WaitNode
from everloop.workflows.failures import NodeFailed
from everloop.workflows.references import as_text

_ASK_TOOL = "ask_user"
"""A question is a call of this tool, so that every client which can answer a model's question can answer it."""

_TIME_FIELDS: dict[str, tuple[TypeAdapter[Any], str]] = {
    "seconds": (TypeAdapter(Seconds), "a number of seconds, from 0 to 100 years"),
    "until": (TypeAdapter(Timestamp), "an RFC 3339 time with an offset, such as 2030-01-31T09:00:00Z"),
}


def end_of_wait(field: str, value: Any) -> datetime:
    """Return when a wait that starts now ends, given its `seconds` or its `until`. May raise `NodeFailed`."""
    adapter, expected = _TIME_FIELDS[field]
    try:
        given = adapter.validate_python(value)
    except ValidationError:
        raise NodeFailed(
            "invalid_reference", f"{field} must be {expected}, and is {shorten(dump(value), 80)}"
        ) from None
    return given if isinstance(given, datetime) else now() + timedelta(seconds=given)


class PendingWait:
    """The call of one wait."""

    def __init__(self, spec: WaitNode, filled: WaitNode) -> None:
        """`filled` is `spec` with its references filled in. Raise `NodeFailed` if that gives no time."""
        self._kind: PendingKind
        if spec.question is None:
            field = "until" if spec.seconds is None else "seconds"
            end = end_of_wait(field, getattr(filled, field))
            self._kind, self._ask = "timer", Ask(expires_at=end)
            self._call = ToolCall("wait", dump({"until": end}))
            self.title = f"Wait until {end:%Y-%m-%d %H:%M:%S} UTC"
        else:
            self.title = as_text(filled.question)
            options: Json = {"options": [as_text(option) for option in filled.options]} if filled.options else {}
            timeout = None if spec.timeout_seconds is None else end_of_wait("seconds", spec.timeout_seconds)
            self._kind, self._ask = "question", Ask("user", expires_at=timeout)
            self._call = ToolCall(_ASK_TOOL, dump({"question": self.title} | options))

    def begin(self, child: SessionState) -> None:
        """Make the child's send, which has just started, wait for the call."""
        call = self._call
        child.deliver_input(child.current.inbox[0].content, with_time=False)
        child.record_reply(Message("assistant", "hook", "", tool_calls=[call]), None, ending="end_turn")
        child.apply_call_decision(call.id, CallDecision(call.arguments, True, self._kind, self._ask))
        if child.pending:
            child.wait_for_answers()
