"""Functions that make the answer to a pending call, for `resume` or for a handler to return."""

from collections.abc import Mapping
from typing import Any, Literal

from everloop_client.types import Answer, Pending, PendingInSession

PendingCall = Pending | PendingInSession


def approve(
    call: PendingCall | str,
    *,
    arguments: Mapping[str, Any] | None = None,
    remember: bool | Literal["arguments"] = False,
) -> Answer:
    """Let a call run. `arguments` replaces all its arguments, and `remember` also approves later calls."""
    approval = Answer(tool_call_id=_id_of(call), approve=True, remember=remember)
    if arguments is not None:
        approval["arguments"] = dict(arguments)
    return approval


def deny(call: PendingCall | str, reason: str | None = None) -> Answer:
    """Refuse a call, or decline a question. The model is shown the reason."""
    return Answer(tool_call_id=_id_of(call), approve=False, reason=reason)


def answer(call: PendingCall | str, output: Any, *, is_error: bool = False) -> Answer:
    """Give the result of a client tool or of an interrupted call, or the answer to a question."""
    return Answer(tool_call_id=_id_of(call), output=output, is_error=is_error)


def rerun(call: PendingCall) -> Answer:
    """Run an interrupted call again, although it may have taken effect."""
    return Answer(tool_call_id=call["tool_call_id"], rerun=True, interruption=call["interruption"])


def _id_of(call: PendingCall | str) -> str:
    return call if isinstance(call, str) else call["tool_call_id"]
