"""Validates and applies a person's answers to the tool calls that a send is waiting on."""

from collections.abc import Sequence
from dataclasses import replace

from everloop.domain.call import EXPIRED_RESULTS, Answer, Call, Pending, Result
from everloop.domain.caller import USER_PREFIX
from everloop.domain.clock import now
from everloop.domain.edit import Edit
from everloop.domain.errors import Conflict, Invalid
from everloop.domain.jsontext import Json, dump
from everloop.domain.permissions import Ask
from everloop.domain.state import SessionState


def match_answers(
    pending: Sequence[Pending], answers: Sequence[Answer], send_index: int
) -> list[tuple[Pending, Answer]]:
    """Pair each answer with its pending call. Raise `Invalid` or `Conflict` if an answer cannot be used."""
    if not answers:
        detail = f"Send {send_index} waits for answers. Give them in `answers`, or abort it."
        raise Conflict("nothing_to_resume", detail, pending=[call.as_event_data() for call in pending])
    unanswered, pairs = {call.tool_call_id: call for call in pending}, []
    for position, call_answer in enumerate(answers):
        if (call := unanswered.pop(call_answer.tool_call_id, None)) is None:
            waiting = ", ".join(unanswered)
            raise Invalid((f"answers.{position}.tool_call_id", f"that call is not pending; these are: {waiting}"))
        if _is_stale(call, call_answer):
            raise Conflict(
                "stale_answer",
                f"This answer was written before {call.name} was interrupted, and the call may have taken effect. "
                f'To run it again, an operator answers with "rerun": true and "interruption": {call.interruption}.',
            )
        if error := _validation_error(call, call_answer):
            raise Invalid((f"answers.{position}", error))
        if _has_expired(call):
            raise Conflict("approval_expired", f"The {call.kind} for {call.name} has expired, and takes no answer.")
        pairs.append((call, call_answer))
    return pairs


def apply_answers(state: SessionState, answers: Sequence[Answer], by: str) -> None:
    """Apply answers to the session's own pending calls. `by` names the caller, and is recorded on approvals."""
    own_calls = [call for call in state.pending if not call.child_id]
    for call, call_answer in match_answers(own_calls, answers, state.current.index):
        if call.kind == "interrupted":
            _answer_interruption(state, call, call_answer)
        else:
            _apply_answer(state, state.calls[call.tool_call_id], call_answer, by)
    resume_if_answered(state)


def expire_approvals(state: SessionState) -> None:
    """Give each of the session's own pending calls that has expired its result."""
    for call in state.pending:
        if _has_expired(call) and not call.child_id:
            state.answer_call(call.tool_call_id, EXPIRED_RESULTS[call.kind])
    resume_if_answered(state)


def resume_if_answered(state: SessionState) -> None:
    """Resume the send if no call is still pending. Otherwise leave it waiting."""
    if state.pending:
        state.keep_waiting()
    else:
        state.resume(state.current)


def _has_expired(call: Pending) -> bool:
    return bool(call.kind in EXPIRED_RESULTS and call.ask and call.ask.expires_at and call.ask.expires_at <= now())


def _is_stale(call: Pending, answer: Answer) -> bool:
    """Return whether the answer was written for an earlier wait of this call, which had the same id."""
    if call.kind != "interrupted":
        return False
    meant = answer.interruption or (1 if answer.rerun else call.interruption)
    return bool(answer.approve) or meant != call.interruption


def _validation_error(call: Pending, answer: Answer) -> str | None:
    """Return why the answer does not suit this kind of call, or None if it does."""
    if call.kind != "interrupted" and (answer.rerun is not None or answer.interruption):
        return "only an interrupted call is answered with rerun or interruption"
    if call.kind == "approval" and answer.approve is None:
        return "an approval is answered with approve, not output"
    if answer.remember and call.kind != "approval":
        return "only an approval can be remembered"
    if answer.remember and (allowed := call.ask and call.ask.remember) not in (True, answer.remember):
        how = 'only with remember: "arguments"' if allowed else "only for this call, without remember"
        return f"this tool can be approved {how}"
    if call.kind in ("client_tool", "question", "timer") and answer.approve:
        return f"a {call.kind} is answered with output, or declined with approve: false"
    return None


def _apply_answer(state: SessionState, call: Call, answer: Answer, by: str) -> None:
    if answer.arguments is not None:
        state.set_call_state(call.id, "planned").edit = _edit(call, answer.arguments, by)
    elif answer.approve:
        call.approved_by = by
        state.set_call_state(call.id, "planned")
    else:
        result = Result.denied(answer.reason) if answer.is_decision else Result.of_value(answer.output, answer.is_error)
        # An end user may read back their own answer, and not one that an operator gave.
        state.answer_call(call.id, replace(result, public=True) if by.startswith(USER_PREFIX) else result)


def _edit(call: Call, arguments: Json, by: str) -> Edit:
    if call.key:
        why = "it repeats a call that may have taken effect, and runs under that call's idempotency key"
        raise Invalid(("answers", f"{call.id} cannot be edited, because {why}; approve it as it is, or deny it"))
    is_public = not call.private and (call.public or bool(call.ask and call.ask.by == "user"))
    return Edit(by, call.edit.before if call.edit else call.arguments, dump(arguments), is_public)


def _answer_interruption(state: SessionState, pending: Pending, answer: Answer) -> None:
    call = state.calls[pending.tool_call_id]
    if answer.rerun:
        state.set_call_state(call.id, "ready").ask = replace(call.ask or Ask(), interruption=pending.interruption)
    elif not answer.is_decision:
        # The person has found out what happened, even if it was a failure.
        state.note_outcome(call.id, Result.of(answer.output))
        state.answer_call(call.id, Result.of_value(answer.output, answer.is_error))
    elif call.attempts:
        result = Result.interrupted(f"The call was interrupted, and not run again.{_reason(answer)}", call.read_only)
        state.note_outcome(call.id, result)
        state.answer_call(call.id, result)
    else:
        state.answer_call(call.id, Result.denied(answer.reason))


def _reason(answer: Answer) -> str:
    return f" Reason: {answer.reason}" if answer.reason else ""
