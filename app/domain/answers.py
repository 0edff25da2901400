"""What people's answers do to the calls that wait for them."""

from collections.abc import Sequence

from app.domain.call import Answer, Call, Result
from app.domain.errors import Conflict, Invalid
from app.domain.state import SessionState


def answer(state: SessionState, answers: Sequence[Answer], by: str) -> None:
    """With no answers, run the interrupted calls again. Nothing is ever approved that way."""
    send = state.current
    if not answers:
        answers = [Answer(tool_call_id=p.tool_call_id, approve=True) for p in send.pending if p.kind == "interrupted"]
    if not answers:
        detail = f"Send {send.index} waits for answers. Give them in `answers`, or abort it."
        raise Conflict("nothing_to_resume", detail, pending=send.pending)
    for position, given in enumerate(answers):
        call = state.calls.get(given.tool_call_id)
        if call is None or call.state != "pending":
            waiting = ", ".join(call.id for call in state.calls.values() if call.kind)
            raise Invalid((f"answers.{position}.tool_call_id", f"that call is not pending; these are: {waiting}"))
        if fault := _fault(call, given):
            raise Invalid((f"answers.{position}", fault))
        _apply(state, call, given, by)
    if any(call.state == "pending" for call in state.calls.values()):
        state.park()
    else:
        state.resume(send)


def _fault(call: Call, given: Answer) -> str | None:
    if call.kind == "approval" and given.approve is None:
        return "an approval is answered with approve, not output"
    if call.kind in ("client_tool", "question") and given.approve:
        return f"a {call.kind} is answered with output, or declined with approve: false"
    return None


def _apply(state: SessionState, call: Call, given: Answer, by: str) -> None:
    reason = f" Reason: {given.reason}" if given.reason else ""
    if given.approve is None:
        call.answer = Result.of(given.output, given.is_error)
    elif call.kind == "interrupted":
        if given.approve:
            state.move_call(call.id, "ready")
            return
        call.answer = Result.cut_short(f"The call was interrupted, and not run again.{reason}", call.read_only)
    elif given.approve:
        call.approved_by = by
    else:
        call.answer = Result.error(f"The call was denied and did not run.{reason}")
    state.move_call(call.id, "planned")
