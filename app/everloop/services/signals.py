"""Delivering signals: the stored messages by which a child reports to its parent, and a parent aborts its child."""

from dataclasses import replace
from functools import partial

from everloop.context.child_report import build_child_report
from everloop.context.digest import head_and_tail
from everloop.domain import attaching
from everloop.domain.answers import resume_if_answered
from everloop.domain.call import Result
from everloop.domain.child_reports import apply_report, result_for_parent
from everloop.domain.content import text_parts
from everloop.domain.lineage import HALT_REASON, ChildReport, ChildSendState
from everloop.domain.reply_files import without_labels
from everloop.domain.send import InboxItem, Options, Send
from everloop.domain.session import Session
from everloop.domain.set_aside import Item
from everloop.domain.state import SessionState
from everloop.domain.step import Release, Wait, next_step
from everloop.domain.usage import Usage
from everloop.loop.children.tasks import copy_images, stored_result
from everloop.loop.committer import Lock, NoSession
from everloop.loop.parking import fail_sends_that_cannot_wait
from everloop.loop.policies.output import find_json_answer
from everloop.loop.reply_files import copy_from_child
from everloop.services.session_writer import LockedSession, SessionWriter
from everloop.services.set_aside import SetAsideService
from everloop.services.turns import TenantTurns
from everloop.store import children, messages, outcomes, sessions, signals, webhook_outbox
from everloop.store import state as stored
from everloop.workflows.engine import WorkflowEngine

_SIGNALS_PER_BATCH = 200
# A task's result becomes an input, which is never shortened later. The model is told how to read the rest.
_MAX_RESULT_CHARS = 8000
# A child with only an input and one reply made no tool call, so its messages need not be read.
_SHORTEST_LOG = 2
_EDITED_AWAY = "(The task was started for a message that has since been edited or replaced.)"


class SignalService:
    """Applies stored signals to the sessions that they are addressed to."""

    def __init__(self, writer: SessionWriter, workflow_engine: WorkflowEngine, set_aside: SetAsideService) -> None:
        self._writer = writer
        self._workflow_engine = workflow_engine
        self._worklist = set_aside.worklist(signals.JOB, wake=writer.bus.signals_available)
        self._turns = TenantTurns()

    async def deliver_signals(self) -> bool:
        """Deliver a batch of signals, in which tenants take turns. Return True if more may be waiting."""
        self._turns.join(await signals.waiting_tenants(self._writer.db))
        targets = await self._turns.next_batch(partial(signals.targets, self._writer.db, self._worklist.skip))
        return await self._worklist.work_through(targets, self._deliver_if_free) and self._turns.has_waiting

    async def deliver_to(self, session_id: int) -> None:
        """Deliver all of one session's signals now, for a request whose response must show their effect."""
        try:
            while await self._deliver(partial(stored.lock, session_id=session_id)):
                pass
        except NoSession:
            return

    async def deliver_up(self, child: Session, top: Session) -> None:
        """Deliver signals to each ancestor of `child` in turn, from its parent up to `top`."""
        current: Session | None = child
        while current and current.id != top.id and current.parent_id:
            await self.deliver_to(current.parent_id)
            current = await sessions.get(self._writer.db, current.parent_id)

    async def _deliver_if_free(self, target: Item) -> None:
        try:
            await self._deliver(partial(stored.lock_if_free, session_id=target.session_id))
        except NoSession:
            await signals.discard_if_orphaned(self._writer.db, target.session_id)
            raise

    async def _deliver(self, lock: Lock) -> bool:
        """Apply one batch of signals to the session that `lock` selects. Return True if more may be waiting."""
        async with self._writer.lock_by(lock) as locked:
            state = locked.state
            taken = await signals.take(locked.tx, state.session.id, _SIGNALS_PER_BATCH)
            for reason in (signal.abort_reason for signal in taken if signal.abort_reason):
                if not (reason == HALT_REASON and _is_step_in_mid_effect(state)):
                    await locked.abort_for_parent(reason)
            reports = [await _with_earlier_text(locked, signal.report) for signal in taken if signal.report]
            for report in reports:
                await _apply_report(locked, report)
            if any(report.lineage.node for report in reports):
                await self._workflow_engine.handle_reports(locked.tx, state, reports, locked.claim_child)
            if any(report.tells_of_parking for report in reports):
                await fail_sends_that_cannot_wait(locked.tx, state)
            if taken:
                _continue_or_wait(locked)
        return len(taken) == _SIGNALS_PER_BATCH


def _is_step_in_mid_effect(state: SessionState) -> bool:
    """Return whether a `tool` node is running a changing call. Stopping it would only make its outcome unknown."""
    is_step = bool(state.session.lineage and state.session.lineage.kind == "tool")
    return is_step and any(call.state == "started" and not call.read_only for call in state.calls.values())


async def _with_earlier_text(locked: LockedSession, report: ChildReport) -> ChildReport:
    """Add to a sub-agent's report the text that it wrote alongside its tool calls.

    The child's messages are read here, and not by its worker, because a child can end with no worker.
    """
    news, lineage = report.news, report.lineage
    if not (news and news.has_ended and lineage.kind == "agent" and news.last_seq > _SHORTEST_LOG):
        return report
    if news.output is not None:
        return report
    log = await messages.between(locked.tx, report.child_key, 0, news.last_seq)
    text = build_child_report(log, news.text, is_data=bool(lineage.node))
    # Later nodes reach into a leaf's JSON, and must not act on what it only mentioned on the way.
    if lineage.node and (find_json_answer(text, {}) or find_json_answer(news.text, {})):
        return report
    return replace(report, news=replace(news, text=text))


async def _apply_report(locked: LockedSession, report: ChildReport) -> None:
    """Count a child's usage in its parent. If the child has ended, give the parent its result."""
    state, lineage = locked.state, report.lineage
    apply_report(state, report)
    origin = await locked.get_send(lineage.send_index) if report.news or report.usage != Usage() else None
    state.add_child_usage(origin, report.usage, report.agent_id != (origin or state.session).agent_id)
    if news := report.news:
        if origin and news.has_ended:
            state.reserve_budget(origin, lineage.grant.borrowed, -1)
        # No wake-up follows cancelled calls, so only this tells a webhook that they no longer wait.
        is_news = report.usage != Usage() or (lineage.deferred and news.status == "aborted")
        if origin and origin.has_ended and news.has_ended and lineage.background and is_news:
            await webhook_outbox.add_child_ending(locked.tx, report.child_key)
        if origin and lineage.background:
            state.count_requests(origin, news.pending)
        call = state.calls.get(lineage.call_id)
        if news.has_ended and lineage.background and news.status != "aborted":
            await _wake_with_result(locked, report, news, origin)
        elif news.has_ended and call and call.state == "awaiting" and not lineage.node:
            files = await copy_from_child(locked.tx, report, state.session.id)
            state.answer_call(call.id, replace(result_for_parent(report, news), files=files or None))
        elif origin and lineage.node:
            attaching.attach(origin, state.writes, await copy_from_child(locked.tx, report, state.session.id), None)
    if report.is_spent and (child := await sessions.get(locked.tx, report.child_key)):
        await _delete_spent(locked, child)


async def _delete_spent(locked: LockedSession, child: Session) -> None:
    # After an abort, the usage of the child's own children comes late. The child reports again when it passes that on.
    if await children.has_reports_to_come(locked.tx, child):
        return
    await children.promote_detached_to_roots(locked.tx, child)
    await outcomes.hand_to_parent(locked.tx, child)
    await sessions.delete(locked.tx, child)


async def _wake_with_result(
    locked: LockedSession, report: ChildReport, news: ChildSendState, origin: Send | None
) -> None:
    """Start a send that tells the model how a background task ended."""
    result, message = result_for_parent(report, news), await stored_result(locked.tx, report)
    is_public = bool(message and message.public and result.public is not False)
    if message and (edit := message.edit):
        result, is_public = Result(edit.note + result.text, result.is_error), is_public and edit.public
    # The title holds the call's name and arguments, which may be hidden even though its result is not.
    title = "" if is_public else f" ({report.title})"
    # An agent that starts no background work itself has no `check_task`.
    reader = f"recall_send {report.lineage.send_index}" if report.lineage.deferred else "check_task"
    # The files get new labels when this input enters the log, because a hook may yet drop them.
    shown = head_and_tail(
        without_labels(result.text, news.files), _MAX_RESULT_CHARS, f"\n… ({reader} reads it all) …\n"
    )
    text = f"Task {report.child_id}{title} has ended{' with an error' * result.is_error}:\n{shown}"
    if origin and origin.superseded:
        text += f"\n{_EDITED_AWAY}"
    earlier = origin.options if origin else Options()
    options = (earlier.continued if report.lineage.deferred else earlier.inherited)(task_id=report.child_id)
    images = await copy_images(locked.tx, message, report.child_key, locked.session.id) if message else []
    # The calls of a deferred send need not all be private, and their task has refused the files of those that are.
    may_be_private = news.files and not report.lineage.deferred
    is_private = may_be_private and await children.is_from_private_call(
        locked.tx, locked.session.id, report.lineage.call_id
    )
    files = [] if is_private else await copy_from_child(locked.tx, report, locked.session.id)
    wake = InboxItem(text_parts(text) + images, "task", public=is_public, files=files or None)
    await locked.submit(locked.state.accept(wake, "task", options))


def _continue_or_wait(locked: LockedSession) -> None:
    """Make the parent wait for a person exactly as long as one of its children does, and run it if it can go on."""
    state, send = locked.state, locked.state.send
    if send and send.status == "waiting" and not send.abort_reason and state.pending != send.pending:
        resume_if_answered(state)
    elif not state.session.worker and next_step(state) == Wait():
        state.wait_for_answers()
    if next_step(state) != Release():
        locked.claim_if_room()
