"""What a run does about a provider's outage: it parks the send, or ends it if its caller cannot wait.

A parked send is still `running`, but no worker holds it. `services/unparking.py` has it tried again.
"""

import asyncio
from contextlib import suppress
from functools import partial

from everloop.domain.clock import now
from everloop.domain.errors import DatabaseUnavailable, ProviderOutage
from everloop.domain.log import log
from everloop.domain.send import Notice
from everloop.domain.state import SessionState
from everloop.domain.step import Release, next_step
from everloop.loop import lifecycle
from everloop.loop.run import Interrupted, Run
from everloop.store import children, outages, sends
from everloop.store.database import Transaction, retry_on_outage

# A child's worker gets this long to act on its abort. One that has died starts nothing more either.
_CHILD_GRACE_SECONDS, _CHILD_POLL_SECONDS = 5, 0.05


async def park_or_give_up(run: Run, outage: ProviderOutage) -> None:
    """Park the current send and release its session. Fail the send instead if it may not wait, or not that long."""
    policy, error = run.runtime.parking, Notice.of(outage)
    if not policy.may_park(run.state.current):
        return await give_up(run, error)

    async def park(tx: Transaction, state: SessionState) -> None:
        if state.current.abort_reason:
            return
        earlier = state.current.parked
        was_in_turn = earlier is not None and earlier.retry_at <= now()
        time = await outages.record_failure(tx, outage.model, 1 / policy.retry_seconds, was_in_turn)
        if not (parking := policy.parking_after(outage, earlier, time)):
            _fail_steers_that_cannot_wait(state, error)
            return state.fail(error)
        state.park(parking, (parking.retry_at - time).total_seconds())
        await fail_sends_that_cannot_wait(tx, state)
        if next_step(state) == Release():
            state.release()

    if not run.state.current.parked:
        log.warning("the provider is out", session=run.state.session.public_id, code=error.code, cause=error.message)
    if draft := run.take_draft():
        run.stage(lambda state: state.reset_draft("retry", draft))
    await run.refresh(park)


async def fail_sends_that_cannot_wait(tx: Transaction, state: SessionState) -> None:
    """Fail the sends that are queued behind a parked one, if their callers cannot wait for it."""
    if (
        state.session.queued
        and state.send
        and (parking := state.send.parked)
        and state.send.options.on_outage == "wait"
    ):
        for stored in await sends.queued(tx, state.session.id):
            send = state.writes.sends.get(stored.index, stored)
            if send.status == "queued" and send.options.on_outage == "fail":
                state.fail_queued(send, parking.error)


async def give_up(run: Run, error: Notice) -> None:
    """Fail a send over an outage. If a caller awaits the outcome, first stop all that the send has started."""
    if run.state.session.has_children and run.state.current.options.on_outage == "fail":
        run.stage(lambda state: state.stop_children("its parent failed", background=True))
        with suppress(Interrupted, TimeoutError):
            async with run.effect(), asyncio.timeout(_CHILD_GRACE_SECONDS):
                await _wait_for_children(run)
    run.stage(partial(_fail_steers_that_cannot_wait, error=error))
    await lifecycle.fail(run, error)


def _fail_steers_that_cannot_wait(state: SessionState, error: Notice) -> None:
    """Keep a failing send's unread steers from running by themselves, since their callers are told of the failure."""
    if not state.current.abort_reason:
        for steer in state.requeue_steers(state.current):
            if steer.options.on_outage == "fail":
                state.fail_queued(steer, error)


async def _wait_for_children(run: Run) -> None:
    read = partial(children.unfinished_descendants, run.runtime.committer.db, run.state.session)
    session_id, index = run.session_id, run.state.current.index
    while True:
        lines = [(each, each.lineage) for each in await retry_on_outage(read) if each.lineage]
        others = {each.public_id for each, line in lines if each.parent_id == session_id and line.send_index != index}
        if all(others.intersection([*line.ancestors, each.public_id]) for each, line in lines):
            return
        await asyncio.sleep(_CHILD_POLL_SECONDS)


async def note_reply(run: Run) -> None:
    """If the send that has just got a reply was parked, let the model's other parked sends go faster."""
    if parking := run.state.current.parked:
        with suppress(DatabaseUnavailable):
            await outages.record_success(run.runtime.committer.db, parking.model)
