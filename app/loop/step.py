"""The next step is a function of stored state: starting, resuming and recovering are one path."""

from dataclasses import dataclass
from itertools import takewhile

from app.domain.call import CallState
from app.domain.state import SessionState


@dataclass(frozen=True)
class StartSend:
    pass


@dataclass(frozen=True)
class Deliver:
    pass


@dataclass(frozen=True)
class CallModel:
    pass


@dataclass(frozen=True)
class Prepare:
    call_id: str


@dataclass(frozen=True)
class RunTools:
    call_ids: tuple[str, ...]


@dataclass(frozen=True)
class Recover:
    call_id: str


@dataclass(frozen=True)
class Wait:
    pass


@dataclass(frozen=True)
class Finish:
    pass


@dataclass(frozen=True)
class Abort:
    pass


@dataclass(frozen=True)
class Release:
    pass


Step = StartSend | Deliver | CallModel | Prepare | RunTools | Recover | Wait | Finish | Abort | Release


def next_step(state: SessionState) -> Step:
    send = state.send
    if send is None:
        return StartSend() if state.session.queued else Release()
    if send.status == "waiting":
        return Release()
    if send.abort_reason:
        return Abort()
    # A call that this run starts has its result before the step ends, so a started one is another run's.
    if call_id := _first(state, "started"):
        return Recover(call_id)
    if call_id := _first(state, "planned"):
        return Prepare(call_id)
    if state.calls:
        return RunTools(batch) if (batch := _next_batch(state)) else Wait()
    if send.inbox and send.ending in (None, "end_turn"):
        return Deliver()
    return Finish() if send.ending else CallModel()


def _first(state: SessionState, wanted: CallState) -> str | None:
    return next((call.id for call in state.calls.values() if call.state == wanted), None)


def _next_batch(state: SessionState) -> tuple[str, ...]:
    """Read-only neighbours run together. Nothing overtakes a changing call, even one that waits for a person."""
    calls = [call for call in state.calls.values() if call.state == "ready" or not call.read_only]
    if reads := tuple(call.id for call in takewhile(lambda call: call.read_only, calls)):
        return reads
    return (calls[0].id,) if calls and calls[0].state == "ready" else ()
