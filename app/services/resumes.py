"""Continuing a send that waits or has failed."""

from collections.abc import Sequence

from app.domain.answers import answer
from app.domain.call import Answer
from app.domain.caller import Caller
from app.domain.errors import Conflict
from app.domain.event import Cursor
from app.domain.send import Send
from app.services.desk import Change, Desk
from app.services.sends import Receipt
from app.services.stream import Stream
from app.store import sends


class Resumes:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def resume(self, caller: Caller, public_id: str, answers: Sequence[Answer], index: int | None) -> Receipt:
        async with self._desk.change(caller, public_id) as change:
            send = await _latest(change, index)
            stream = Stream(self._desk.db, self._desk.bus, change.session, Cursor.at_end(change.session), send.index)
            if send.status == "waiting":
                answer(change.state, answers, caller.name)
            elif send.status == "failed" and not answers:
                change.state.resume(send)
            else:
                raise _nothing(f"Send {send.index} is {send.status}, and waits for no answer.")
            if not send.settled_event:
                change.claim_if_room()
        return Receipt(send, stream)

    async def resume_failed(self, caller: Caller, public_id: str, index: int, delay: float, dry_run: bool) -> None:
        """A worker takes it after `delay` seconds."""
        async with self._desk.change(caller, public_id) as change:
            send = await _latest(change, index)
            if send.status != "failed":
                raise _nothing(f"Send {send.index} is {send.status}.")
            if not dry_run:
                change.state.resume(send)
                change.state.writes.delay_seconds = delay


async def _latest(change: Change, index: int | None) -> Send:
    """The send that started last: no other can be resumed."""
    session = change.session
    if index and index != session.last_started:
        named = await sends.get(change.tx, session.id, index)
        if named and named.started_at:
            raise Conflict("send_superseded", f"Send {session.last_started} has started since send {index}. Send anew.")
        raise _nothing(f"Send {index} has not started.")
    if send := change.state.send or await sends.get(change.tx, session.id, session.last_started):
        return send
    raise _nothing("No send has started in this session.")


def _nothing(why: str) -> Conflict:
    return Conflict("nothing_to_resume", f"{why} Only a waiting send, or a failed last one, can be resumed.")
