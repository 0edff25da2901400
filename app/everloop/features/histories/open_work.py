"""Keeps a copy's unfinished calls from acting by themselves. The original may have run them since it was copied."""

from dataclasses import replace

from everloop.domain.archive import ArchivedSend
from everloop.domain.call import Call
from everloop.domain.permissions import Ask


def calls_for_copy(open_calls: list[Call], last_started: ArchivedSend | None) -> list[Call]:
    """Return a copy's open calls, changed so that none has an effect without a person's new decision."""
    is_waiting = last_started is not None and last_started.status == "waiting"
    stays_open = is_waiting and not any(call.state == "awaiting" for call in open_calls)
    return [_for_copy(call.without_unchecked_edit(), stays_open) for call in open_calls]


def _for_copy(call: Call, stays_open: bool) -> Call:
    # An approval that expired would resume the send with nobody there.
    call = replace(call, ask=call.ask and replace(call.ask, expires_at=None))
    if call.answer or call.read_only or call.state in ("pending", "awaiting"):
        return call
    if not stays_open:
        # The send is aborted. A call that counts as started is closed as of unknown outcome, so a repeat of it waits.
        return replace(call, attempts=call.attempts or 1)
    if call.state == "planned":
        return replace(call, state="pending", kind="approval", approved_by=None, ask=call.ask or Ask())
    before = call.ask or Ask()
    ask = Ask(preview=before.preview, interruption=(before.interruption or 0) + 1)
    return replace(call, state="pending", kind="interrupted", ask=ask, attempts=call.attempts or 1)
