"""Carries out the step `Defer`: a task takes over the current send's open calls, and the send ends.

It all happens in one transaction under the session's lock, so each call is always open in exactly one session.
"""

from dataclasses import replace

from everloop.domain.call import Call, Result
from everloop.domain.call_outcome import NOT_RUN
from everloop.domain.deferral import take_over
from everloop.domain.instructions import added_by
from everloop.domain.lineage import Grant
from everloop.domain.send import SendMarks
from everloop.domain.state import SessionState
from everloop.domain.step import Defer, next_step
from everloop.domain.text import shorten
from everloop.loop.children.spawner import ChildSpawner, ChildSpec, DelegatedCall
from everloop.loop.children.tasks import receipt
from everloop.loop.policies.limits import remaining_budgets
from everloop.loop.run import Run
from everloop.store import deferrals, files, messages
from everloop.store import state as stored
from everloop.store.database import Transaction
from everloop.tools.builtin import PASS_TURN

MAX_WAITING = 100
"""The most deferred sends of one session whose calls may wait for an answer."""
MAX_WAITING_PER_TIMER = 5
TOO_MANY_WAIT = "too many newer calls wait for an answer"

# A limit of zero would mean that there is none.
_SPENT_BUDGET = 1e-9


async def defer(spawner: ChildSpawner, run: Run, tx: Transaction, state: SessionState) -> None:
    """Defer the current send, unless a change to the session has made that no longer the next step."""
    if next_step(state) != Defer():
        return
    send = state.current
    calls = [call for call in state.calls.values() if call.name != PASS_TURN.name]
    cancelled = await _make_room(spawner, tx, state)
    task = await spawner.spawn(tx, state, _task_spec(DelegatedCall(tx, state, run.agent, {}, calls[0]), calls))
    (reply,) = await messages.by_seqs(tx, state.session.id, [send.output_seq or 0])
    take_over(task, state, reply, calls)
    await spawner.committer.write(tx, task)
    if attached := [file.id for call in calls if call.answer for file in call.answer.files or ()]:
        await files.copy_hidden(tx, state.session.id, task.session.id, attached)
    if awaited := [call.id for call in calls if call.state == "awaiting"]:
        await deferrals.move_children(tx, state.session, send.index, awaited, task.session)

    for number, call in enumerate(calls, 1):
        status = _status(call, number if len(calls) > 1 else None, cancelled)
        state.record_result(call.id, receipt(task.session.public_id, status))
    for call_id in list(state.calls):
        state.record_result(call_id, Result.error(NOT_RUN, "cancelled"))
    state.stop("deferred")
    state.complete()


def _task_spec(first: DelegatedCall, calls: list[Call]) -> ChildSpec:
    session, send = first.parent.session, first.parent.current
    title = shorten("; ".join(f"{call.name} {shorten(call.arguments, 200)}" for call in calls), 1000)
    return ChildSpec(
        "task",
        first.call.id,
        first.binding,
        _grant(first),
        title,
        title,
        instructions=added_by(session, send),
        options=replace(send.options.inherited(), client_tools=send.options.client_tools),
        background=True,
        deferred=True,
    )


def _grant(first: DelegatedCall) -> Grant:
    """Return all that the send may use, since one of its calls may start a sub-agent. Its options narrow the tools."""
    # The task also takes over the record of what is lent to children, which must not be subtracted twice.
    left = remaining_budgets(first.agent.spec.limits, replace(first.parent.current, marks=SendMarks()))
    return replace(first.grant(), tools=None, limits={name: max(rest, _SPENT_BUDGET) for name, rest in left.items()})


def _status(call: Call, number: int | None, cancelled: list[str]) -> str:
    if call.state == "awaiting":
        status = "It goes on in the background"
    else:
        status = "It waits in the background, and has no result yet"
    if number:
        status += f". It is call {number} of that task"
    if cancelled:
        status += f". Too many calls waited, so {', '.join(cancelled)} was cancelled unanswered"
    return status


async def _make_room(spawner: ChildSpawner, tx: Transaction, state: SessionState) -> list[str]:
    """Abort the oldest tasks that nobody has answered, if one more would be too many. Return their ids."""
    waiting = await deferrals.waiting_tasks(tx, state.session)
    timer_id = state.current.options.metadata.get("timer_id")
    of_timer = [key for key, timer in waiting.items() if timer_id and timer == timer_id]
    too_old = of_timer[MAX_WAITING_PER_TIMER - 1 :] or list(waiting)[MAX_WAITING - 1 :]
    cancelled = []
    for key in sorted(too_old):
        if (task := await stored.lock(tx, key)) and task.session.status == "waiting" and not task.session.worker:
            task.request_abort(TOO_MANY_WAIT)
            task.abort()
            await spawner.committer.write(tx, task)
            cancelled.append(task.session.public_id)
    return cancelled
