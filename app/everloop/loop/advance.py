"""The main loop: ask `next_step` what the stored state calls for, do it, and repeat."""

from functools import partial

from everloop.domain.answers import expire_approvals
from everloop.domain.errors import ProviderOutage, SendFailed
from everloop.domain.send import Notice
from everloop.domain.state import SessionState
from everloop.domain.step import (
    Abort,
    CallModel,
    Defer,
    Delegate,
    DeliverInput,
    ExpireApprovals,
    Finish,
    GiveUp,
    PrepareCall,
    RecoverCall,
    Release,
    RunEndHooks,
    RunTools,
    StartSend,
    Wait,
    next_step,
)
from everloop.loop import calls, judge, lifecycle, model, parking
from everloop.loop.run import Interrupted, Run


async def advance(run: Run) -> None:
    """Drive a claimed session until it has nothing to do, has to wait, or is handed over."""
    while run.holds_session:
        try:
            await run.open_send()
            await lifecycle.end_round_if_due(run)
            await take_step(run)
        except Interrupted:
            await run.refresh()
        except ProviderOutage as outage:
            await parking.park_or_give_up(run, outage)
        except SendFailed as failure:
            await lifecycle.fail(run, Notice.of(failure))


async def take_step(run: Run) -> None:
    """Carry out the session's next step. A run that is shutting down hands the session over instead."""
    match step := next_step(run.state):
        case Abort():
            await lifecycle.abort(run)
        case Wait():
            run.stage_step(step, SessionState.wait_for_answers)
        case ExpireApprovals():
            run.stage_step(step, expire_approvals)
        case Release():
            run.stage_step(step, SessionState.release)
            await run.commit()
        case _ if run.must_stop or (
            run.draining and isinstance(step, StartSend | CallModel | RunTools | RecoverCall | RunEndHooks)
        ):
            await lifecycle.hand_over(run)
        case StartSend():
            await lifecycle.start_next_send(run)
        case DeliverInput():
            await lifecycle.deliver_input(run)
        case CallModel() if run.has_staged:
            # The commit may reveal a new steer, which belongs in this round's prompt.
            await run.commit()
        case CallModel():
            await model.call_model(run)
        case PrepareCall(call_id):
            await calls.prepare(run, call_id)
        case RunTools(call_ids):
            await calls.run_tools(run, call_ids)
        case RecoverCall(call_id):
            calls.recover(run, call_id)
        case Delegate(call_ids):
            await run.commit()
            await run.refresh(partial(run.runtime.delegate, run, call_ids))
        case Defer():
            await run.commit()
            await run.refresh(partial(run.runtime.defer, run))
        case Finish():
            await lifecycle.finish(run, judge.judge_work)
        case GiveUp(error):
            await parking.give_up(run, error)
        case RunEndHooks(send_index):
            await lifecycle.run_end_hooks(run, send_index)
