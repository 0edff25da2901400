"""Builds the reports that a child session sends to its parent, and applies them to the parent."""

from collections.abc import Sequence
from dataclasses import replace

from everloop.domain.call import Result
from everloop.domain.clock import now
from everloop.domain.event import STREAM_ENDING_EVENTS, Event
from everloop.domain.jsontext import Json, dump
from everloop.domain.lineage import ChildReport, ChildSendState, Signal
from everloop.domain.send import Parking, Send
from everloop.domain.session import Session
from everloop.domain.state import SessionState
from everloop.domain.usage import Usage

_REPORTED_EVENTS = (*STREAM_ENDING_EVENTS, "send.resumed", "send.parked", "send.unparked")


def signals_for_parent(state: SessionState, events: Sequence[Event]) -> list[Signal]:
    """Return the signal for the parent that should be committed with these events, if there is anything to report.

    This also updates `session.reported_usage`, so that no usage is reported twice.
    """
    session = state.session
    if not (session.parent_id and (lineage := session.lineage)):
        return []
    changed_sends = [e.send for e in events if e.send and e.send.source == "parent" and e.type in _REPORTED_EVENTS]
    forwarded = [(event.type, event.data) for event in events if event.type.startswith("child.")]
    answered = [(event.type, event.data) for event in events if event.type == "call.answered"]
    if answered and not changed_sends and state.send and state.send.source == "parent":
        changed_sends, forwarded = [state.send], forwarded + answered
    if lineage.kind == "agent" and not lineage.node:
        started = (event for event in events if event.type == "tool.started")
        forwarded += [("child.progress", {"child_id": session.public_id, "name": e.data["name"]}) for e in started]
    elif lineage.kind == "task" and not lineage.node:
        as_parents_call = {} if lineage.deferred else {"tool_call_id": lineage.call_id}
        forwarded += [(event.type, event.data | as_parents_call) for event in events if event.type == "tool.progress"]
    is_idle = session.status == "idle"
    can_be_deleted = lineage.lifecycle == "ephemeral" and is_idle and not (session.loose_ends or lineage.background)
    # Usage can still grow after the send has ended, because the child's own children report late after an abort.
    reported = session.reported_usage or Usage()
    if not (changed_sends or forwarded or can_be_deleted or (is_idle and session.usage != reported)):
        return []
    send_state, usage = _child_send_state(session, changed_sends[-1]) if changed_sends else None, Usage()
    # A background child reports its usage only at its end, so that exactly one webhook includes it.
    if is_idle or (send_state and (send_state.has_ended or not lineage.background)):
        usage, session.reported_usage = session.usage - reported, session.usage
    short_lineage = replace(lineage, grant=replace(lineage.grant, tools=None))
    child_fields = session.id, session.public_id, session.agent_id, short_lineage, session.title
    return [Signal(session.parent_id, ChildReport(*child_fields, forwarded, send_state, usage, can_be_deleted))]


def _child_send_state(session: Session, send: Send) -> ChildSendState:
    pending = [replace(call, child_id=call.child_id or session.public_id) for call in send.pending]
    text = send.output_text if send.has_ended else ""
    ending = send.stop_reason, send.error, send.abort_reason
    files = send.files if send.has_ended else []
    return ChildSendState(send.status, pending, *ending, text, send.output, send.last_seq or 0, send.parked, files)


def apply_report(state: SessionState, report: ChildReport) -> None:
    """Emit a child's report as events of the parent, and copy its pending calls to the call that waits for it."""
    for type_, data in report.events:
        state.emit_event(type_, data)
    if not (send_state := report.news):
        return
    child_fields: Json = {"child_id": report.child_id, "kind": report.lineage.kind, "node": report.lineage.node}
    if send_state.has_ended:
        state.emit_event(
            "child.ended", child_fields | {"status": send_state.status, "stop_reason": send_state.stop_reason}
        )
    elif send_state.pending and all(type_ != "call.answered" for type_, _ in report.events):
        state.emit_event(
            "child.waiting", child_fields | {"pending": [call.as_event_data() for call in send_state.pending]}
        )
    if send_state.parked and not send_state.parked.child_id:
        state.emit_event("child.parked", child_fields | {"reason": send_state.parked.error.code})
    if report.lineage.call_id in state.calls and not report.lineage.background:
        _park_with_child(state, report.child_id, send_state.parked)
    if (call := state.calls.get(report.lineage.call_id)) and (send_state.pending or report.child_id in call.relayed):
        others = {child: pending for child, pending in call.relayed.items() if child != report.child_id}
        state.set_call_state(call.id, call.state).relayed = others | (
            {report.child_id: send_state.pending} if send_state.pending else {}
        )


def _park_with_child(state: SessionState, child_id: str, parking: Parking | None) -> None:
    """Keep the current send parked for as long as any child that it waits for is."""
    send = state.current
    others = tuple(other for other in send.marks.parked_children if other != child_id)
    state.update_marks(parked_children=(*others, child_id) if parking else others)
    if not send.marks.parked_children:
        state.unpark()
    elif parking and not (send.parked and send.parked.child_id in others):
        state.park(replace(parking, child_id=child_id), max(0, (parking.retry_at - now()).total_seconds()))


def result_for_parent(report: ChildReport, send_state: ChildSendState) -> Result:
    """Return the tool result that the parent's model gets for a child whose send has ended."""
    if report.lineage.kind == "task" and send_state.output:
        return Result(**send_state.output)
    output = send_state.text if send_state.output is None else send_state.output
    text = output if isinstance(output, str) else dump(output)
    if reason := send_state.incomplete_reason:
        return Result(
            f"<incomplete: {reason}>\n{text}".rstrip(), is_error=send_state.status != "completed", public=False
        )
    # A workflow's output quotes the errors of the steps that it went on without.
    return Result(text or "(It said nothing.)", public=False if report.lineage.kind == "workflow" else None)
