"""The loop."""

from app.domain.errors import SendFailed
from app.domain.state import SessionState
from app.loop import calls, lifecycle, model
from app.loop.run import Interrupted, Run
from app.loop.step import (
    Abort,
    CallModel,
    Deliver,
    Finish,
    Prepare,
    Recover,
    Release,
    RunTools,
    StartSend,
    Wait,
    next_step,
)


async def advance(run: Run) -> None:
    """Drive a claimed session until it has nothing to do, has to wait, or is handed over."""
    while run.holds_session:
        try:
            await run.open_send()
            await lifecycle.note_round_end(run)
            await take_step(run)
        except Interrupted:
            await run.refresh()
        except SendFailed as failure:
            await lifecycle.fail(run, failure)


async def take_step(run: Run) -> None:
    match step := next_step(run.state):
        case Abort():
            await lifecycle.abort(run)
        case Wait():
            run.stage_step(step, SessionState.park)
        case Release():
            run.stage_step(step, SessionState.release)
            await run.commit()
        case _ if run.out_of_time or (run.leaving and isinstance(step, StartSend | CallModel | RunTools | Recover)):
            await lifecycle.hand_over(run)
        case StartSend():
            await lifecycle.start_next(run)
        case Deliver():
            await lifecycle.deliver(run)
        case CallModel() if run.has_staged:
            # The commit may turn up a steer, which belongs in this round's prompt.
            await run.commit()
        case CallModel():
            await model.call_model(run)
        case Prepare(call_id):
            await calls.prepare(run, call_id)
        case RunTools(call_ids):
            await calls.run_tools(run, call_ids)
        case Recover(call_id):
            calls.recover(run, call_id)
        case Finish():
            await lifecycle.finish(run)
