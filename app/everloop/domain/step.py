"""Decides what a session does next.

The decision depends only on stored state, so starting a send, resuming it and recovering from a crash all follow the
same code path. `loop.advance` carries out the steps.
"""

from dataclasses import dataclass
from itertools import takewhile

from everloop.domain.call import Call, CallState
from everloop.domain.clock import now
from everloop.domain.deferral import deferral_time
from everloop.domain.send import NORMAL_ENDINGS, Notice
from everloop.domain.state import SessionState


@dataclass(frozen=True)
class StartSend:
    """Start the next send in the queue."""


@dataclass(frozen=True)
class DeliverInput:
    """Move the oldest input from the send's inbox to the log."""


@dataclass(frozen=True)
class CallModel:
    """Build a prompt, call the model and record its reply."""


@dataclass(frozen=True)
class PrepareCall:
    """Validate a planned call and run its hooks, to decide whether it runs, waits or already has a result."""

    call_id: str


@dataclass(frozen=True)
class RunTools:
    """Run these ready calls concurrently."""

    call_ids: tuple[str, ...]


@dataclass(frozen=True)
class RecoverCall:
    """Handle a call that an earlier owner started and did not finish."""

    call_id: str


@dataclass(frozen=True)
class Wait:
    """Make the send wait, because its remaining calls need answers."""


@dataclass(frozen=True)
class Finish:
    """Complete the send, unless a hook makes it continue."""


@dataclass(frozen=True)
class Abort:
    """End the send, because an abort was requested."""


@dataclass(frozen=True)
class GiveUp:
    """Fail the send, because a child that it waits for is parked and its caller cannot wait."""

    error: Notice


@dataclass(frozen=True)
class Release:
    """Give up ownership of the session, because there is nothing to do now."""


@dataclass(frozen=True)
class Delegate:
    """Start a child session for each of these calls."""

    call_ids: tuple[str, ...]


@dataclass(frozen=True)
class ExpireApprovals:
    """End the wait of the pending calls that have expired."""


@dataclass(frozen=True)
class Defer:
    """Move the open calls to a background task and end the send, because it only waits and other work is queued."""


@dataclass(frozen=True)
class RunEndHooks:
    """Run the `send.end` hooks of a send that has ended."""

    send_index: int


CallStep = PrepareCall | RunTools | Delegate | RecoverCall | Wait | Defer | Release
Step = StartSend | DeliverInput | CallModel | CallStep | ExpireApprovals | Finish | Abort | GiveUp | RunEndHooks


def next_step(state: SessionState) -> Step:
    """Return the step that the session's owner should take next."""
    send = state.send
    if send and send.abort_reason:
        return Abort()
    if state.session.hold:
        return Release()
    if state.session.loose_ends:
        return RunEndHooks(state.session.loose_ends[0])
    if send is None:
        return StartSend() if state.session.queued and not state.session.held else Release()
    if send.status == "waiting":
        return ExpireApprovals() if (expiry := state.next_expiry) and expiry <= now() else _defer_or_release(state)
    if send.phase == "parked":
        return Release()
    if send.parked and send.parked.child_id and send.options.on_outage == "fail":
        return GiveUp(send.parked.error)
    if state.calls:
        return _next_call_step(state)
    if send.inbox and send.ending in (None, *NORMAL_ENDINGS):
        return DeliverInput()
    return Finish() if send.ending else CallModel()


def _next_call_step(state: SessionState) -> CallStep:
    # A step that starts a call also records its result, so a call that is still started was left by an earlier owner.
    if call_id := _first_call_in_state(state, "started"):
        return RecoverCall(call_id)
    if call_id := _first_call_in_state(state, "planned"):
        return PrepareCall(call_id)
    return _next_batch(list(state.calls.values())) or (Wait() if state.pending else _defer_or_release(state))


def _defer_or_release(state: SessionState) -> Defer | Release:
    return Defer() if (time := deferral_time(state)) and time <= now() else Release()


def _first_call_in_state(state: SessionState, wanted: CallState) -> str | None:
    return next((call.id for call in state.calls.values() if call.state == wanted), None)


def _next_batch(open_calls: list[Call]) -> RunTools | Delegate | None:
    """Return the next calls that can start together, or None if none can start.

    Consecutive read-only calls run together, and so do consecutive calls that start children. No call starts ahead of
    an earlier call that has side effects, even if that one is waiting.
    """
    calls = [call for call in open_calls if call.state == "ready" or not call.read_only]
    if read_only_ids := tuple(call.id for call in takewhile(lambda call: call.read_only, calls)):
        return RunTools(read_only_ids)
    concurrent = takewhile(lambda call: call.read_only or (call.delegate and call.state != "pending"), calls)
    if delegated_ids := tuple(call.id for call in concurrent if call.delegate and call.state == "ready"):
        return Delegate(delegated_ids)
    return RunTools((calls[0].id,)) if calls and calls[0].state == "ready" else None
