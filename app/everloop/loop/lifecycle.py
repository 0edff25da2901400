"""The steps that start a send, move its input into the log, and end it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from everloop.domain.content import text_parts
from everloop.domain.errors import SendFailed
from everloop.domain.jsontext import Json
from everloop.domain.log import log
from everloop.domain.message import Message, Role
from everloop.domain.send import NORMAL_ENDINGS, InboxItem, Notice, Send, SendMarks
from everloop.domain.session import Session
from everloop.domain.state import SessionState
from everloop.domain.step import Finish
from everloop.domain.text import clean
from everloop.hooks.points import (
    RESULT_POINTS,
    MessageAppendPoint,
    PointAction,
    RoundEndPoint,
    RoundStartPoint,
    SendContext,
    SendEndPoint,
    SendFinishingPoint,
    SendStartPoint,
    SendStoppingPoint,
    StopAction,
)
from everloop.loop.agent import Agent
from everloop.loop.policies.limits import over_budget
from everloop.loop.run import Run
from everloop.store import messages, sends, windows
from everloop.store.database import Transaction, retry_on_outage


async def start(tx: Transaction, state: SessionState, send: Send, agent: Agent) -> None:
    """Make the send the session's current one, and pin it to this agent version."""
    if (after := send.options.after_send) is not None:
        await _supersede(tx, state, after)
    state.session.pool = agent.pool
    state.start(send, agent.version, agent.warnings, with_hook_marks(SendMarks(), agent))
    # If no hook has to see the input first, it enters the log in the same commit.
    if not agent.hooks.has_any(SendStartPoint, RoundStartPoint, MessageAppendPoint):
        state.deliver_input(send.inbox[0].content, with_time=agent.spec.context.timestamps)


def move_to_version(send: Send, session: Session, agent: Agent) -> None:
    """Move a failed send to another version of the session's agent, before it is resumed."""
    send.agent_id, send.agent, send.agent_version = agent.id, session.agent, agent.version
    send.marks, send.warnings = with_hook_marks(send.marks, agent), agent.warnings


def with_hook_marks(marks: SendMarks, agent: Agent) -> SendMarks:
    """Return the marks with the kinds of hook that the agent has, so that ending the send need not load the agent."""
    return replace(
        marks,
        follows_up=agent.hooks.has_any(SendEndPoint),
        screens_results=agent.hooks.has_any(*RESULT_POINTS),
        writes_titles=agent.spec.titles is not None,
    )


async def _supersede(tx: Transaction, state: SessionState, after: int) -> None:
    """Take the user's sends after index `after` out of the conversation, with the folds that cover them."""
    session = state.session
    first_superseded, deferred = await sends.supersede(tx, session, after)
    # Had such a send still been waiting, the edit would have aborted it.
    for index in deferred:
        state.stop_children("its parent was superseded", background=True, of_send=index)
    if first_superseded:
        fold = await windows.discard_from(tx, session.id, first_superseded)
        state.update_horizon(fold=fold, last_fold=session.horizon.last_fold + 1)
    # This transaction may have ended some sends, whose rows have not been written yet.
    for other in state.writes.sends.values():
        if other.index > after and other.has_ended and not (other.superseded or other.is_wake_up):
            other.superseded_at = session.last_seq
    session.unread = len(await sends.unread_replies(tx, session, state.writes.sends.values()))


async def start_next_send(run: Run) -> None:
    """Start the next queued send. If its agent runs in a pool that this process does not serve, release the session."""

    async def start_from_queue(tx: Transaction, state: SessionState) -> None:
        send = None if state.send else await sends.next_queued(tx, run.session_id)
        if send and (agent := await run.runtime.agents.for_next_send_unless_paused(tx, state)):
            state.session.pool = agent.pool
            if agent.pool in run.runtime.pools:
                await start(tx, state, send, agent)
            else:
                state.release()

    await run.commit()
    await run.refresh(start_from_queue)


async def deliver_input(run: Run) -> None:
    """Pass the oldest input in the send's inbox through the hooks, and append it to the log."""
    next_input = run.state.current.inbox[0]
    if next_input.steer and over_budget(run.context):
        return run.stage(lambda state: state.requeue_steers(state.current))
    point = SendStartPoint(run.context, next_input.content)
    action = await run.fire(point) if not run.state.current.rounds and not next_input.steer else None
    round_start = RoundStartPoint(run.context, point.content)
    action = action or await start_round(run, round_start)
    content = await run_message_hooks(run, "user", round_start.content or [])
    is_stopped, with_time = isinstance(action, StopAction), run.agent.spec.context.timestamps
    deliver = partial(SessionState.deliver_input, content=content, is_stopped=is_stopped, with_time=with_time)
    # A request may have taken a steer out of the inbox in the meantime, to abort it or to queue it.
    run.stage(lambda state: deliver(state) if state.current.inbox[:1] == [next_input] else None)
    if isinstance(action, StopAction):
        run.stage(lambda state: state.stop(action.reason))


async def start_round(run: Run, point: RoundStartPoint) -> PointAction | None:
    """Run the `round.start` hooks: once for each round, and again for each further input that the round takes."""
    number = run.state.current.rounds + 1
    action = await run.fire(point) if point.content or run.active.started_rounds < number else None
    run.active.started_rounds = number
    return action


async def run_message_hooks(run: Run, role: Role, content: list[Json]) -> list[Json]:
    """Run the `message.append` hooks on a message's content, and return the content as they left it."""
    if not run.agent.hooks.has_any(MessageAppendPoint):
        return content
    await run.fire(point := MessageAppendPoint(run.context, role, content))
    return point.content


async def end_round_if_due(run: Run) -> None:
    """Run the `round.end` hooks if a round has just ended."""
    send = run.state.send
    if send and not send.abort_reason and not run.state.calls and send.rounds > run.active.ended_rounds:
        run.active.ended_rounds = send.rounds
        await run.fire(RoundEndPoint(run.context))


async def finish(run: Run, last_check: Callable[[Run, SendFinishingPoint], Awaitable[None]]) -> None:
    """Run the `send.finishing` hooks and `last_check`. Complete the send, unless they give the model feedback."""
    await run.fire(point := SendFinishingPoint(run.context))
    await last_check(run, point)
    if point.feedback and run.state.current.ending in NORMAL_ENDINGS:
        feedback = InboxItem(text_parts(clean(point.feedback)), "hook")
        return run.stage(lambda state: state.add_feedback(feedback, point.corrects_output))
    send = run.state.current
    run.stage_step(Finish(), lambda state: state.complete(point.output))
    if not send.silent:
        await _start_fold_if_due(run)


async def abort(run: Run) -> None:
    """End the send as aborted. Any text that was already streamed is kept as a partial message."""
    await run.agent.hooks.fire(SendStoppingPoint(run.context))
    draft = run.take_draft()
    run.stage(lambda state: state.abort(draft))
    await _start_fold_if_due(run)


async def fail(run: Run, error: Notice) -> None:
    """End the send as failed, or as aborted if an abort was requested in the meantime."""
    log.warning("send failed", session=run.state.session.public_id, code=error.code, cause=error.message)
    await run.agent.hooks.fire(SendStoppingPoint(run.context))
    draft = run.take_draft()

    def end(state: SessionState) -> None:
        if state.current.abort_reason:
            return state.abort(draft)
        if draft:
            state.reset_draft("failed")
        return state.fail(error)

    run.stage(end)
    await _start_fold_if_due(run)


async def hand_over(run: Run) -> None:
    """Release the session, so that another process can claim it at once."""
    if draft := run.take_draft():
        run.stage(lambda state: state.reset_draft("handover", draft))
    run.stage(SessionState.release)
    await run.commit()


async def run_end_hooks(run: Run, index: int) -> None:
    """Run the `send.end` hooks of an ended send. If the process stops first, another run repeats them."""
    db, session = run.runtime.committer.db, run.state.session
    async with run.effect():
        send = await retry_on_outage(partial(sends.get, db, session.id, index))
        if send and send.has_ended and send.agent_version:
            agent = await retry_on_outage(
                partial(run.runtime.agents.version, db, session, send.agent_id, send.agent_version)
            )

            async def read_log() -> list[Message]:
                return await messages.between(db, session.id, (send.first_seq or 1) - 1, send.last_seq or 0)

            try:
                await agent.hooks.fire(
                    SendEndPoint(SendContext(session, agent.spec, run.stage, send, {}, read_log, {}))
                )
            except SendFailed as failure:
                log.warning("a hook failed after its send ended", session=session.public_id, cause=failure.message)
    run.stage(lambda state: state.record_end_hooks_done(index))


async def _start_fold_if_due(run: Run) -> None:
    """Start a background fold if planning one of the send's prompts showed that one will soon be needed."""
    if budget := run.active.window_cache.due_fold_budget:
        await run.commit()
        run.runtime.compactor.fold_in_background(run.session_id, run.agent, budget)
